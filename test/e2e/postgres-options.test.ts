import { createRequire } from "node:module";
import { expect, test, vi } from "vitest";

const { upgradePair } = createRequire(import.meta.url)("changeover/postgres");

const server = { connection: { host: "db" }, service: "postgresql@15-main" };
const valid = { servers: { a: server, b: server }, update() {}, route: () => [] };

test.each([
  [{ forced: true }, 'no option "forced"'],
  [{ servers: { a: server } }, "needs two servers, and has 1"],
  [{ servers: { a: server, b: { ...server, service: "--all" } } }, "no valid service for b"],
  [{ servers: { a: { ...server, port: "5432" }, b: server } }, 'the port "5432" for a'],
  [{ route: undefined }, "no route function"],
  [{ accept: "slot feed" }, 'to accept "slot feed"'],
  [{ maxLag: "16MB" }, 'the maxLag "16MB"'],
])("upgradePair refuses %j before its first step", async (change, message) => {
  const step = vi.fn();
  await expect(upgradePair({ step }, { ...valid, ...change })).rejects.toThrow(message);
  expect(step).not.toHaveBeenCalled();
});
