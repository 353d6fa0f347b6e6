import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // A cloud's servers end with the process that started it, so each test file needs a process, not a thread.
    pool: "forks",
    // Many tests wait for a server or a timeout, so it takes more files than cores to keep the cores busy.
    maxWorkers: availableParallelism() + 1,
    maxConcurrency: 2,
    testTimeout: 900_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 180_000, interval: 100 } },
  },
});
