import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // A cloud's servers end with the process that started it, so each test file needs a process, not a thread.
    pool: "forks",
    maxWorkers: "100%",
    maxConcurrency: 2,
    testTimeout: 240_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
