import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { http, prometheus } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { generation } from "../support/action-context";
import { freePort, listen } from "../support/action-fixtures";
import { until } from "../support/lab";

const gen = generation();
let url = "";
const query = (text, options) =>
  prometheus.query({ url, query: text, max: 0.05, window: "40ms", interval: "10ms", ...options });
const message = async (text, options) => (await gen.error(query(text, options))).message;

beforeAll(async () => {
  const cwd = mkdtempSync(join(tmpdir(), "prometheus-"));
  const address = `127.0.0.1:${await freePort()}`;
  writeFileSync(join(cwd, "config"), "");
  const flags = ["--config.file=config", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const server = spawn("prometheus", flags, { cwd, stdio: "ignore" });
  await once(server, "spawn");
  url = `http://${address}/`;
  await until("Prometheus", () => gen.run(http.get(`${url}-/ready`)));
  return async () => {
    server.kill("SIGKILL");
    await once(server, "exit");
    rmSync(cwd, { recursive: true });
  };
});

test("samples the whole window, and passes within bounds", async () => {
  const began = performance.now();
  const result = await gen.run(
    query('vector(0.02 + 0.03) or up{job="a&b #c"}', { window: "400ms", interval: "100ms" }),
  );
  expect(result).toEqual({ passed: 5, failed: 0, noData: 0, errors: 0, value: 0.05 });
  expect(performance.now() - began).toBeGreaterThan(390);
  expect(await gen.run(prometheus.query({ url, query: "\uFEFF# saved on Windows\r\n1\r\n", min: 1 }))).toMatchObject({
    passed: 1,
  });
});

test("a value out of bounds fails at once, or once more than maxFailing have", async () => {
  expect(await message("vector(0.2)")).toMatch(/^The query gave 0.2, above 0.05\. Of 1 taken/);
  expect(await message("1 / 0", { maxFailing: 1 })).toMatch(/Infinity, above 0.05\. Of 2 taken/);
  expect(await message("-1", { min: 0 })).toMatch(/below 0/);
});

const several = 'vector(0) or label_replace(vector(0), "a", "b", "", "")';

test.each([
  ["no_such_metric", "no series"],
  ["vector(0) / 0", "NaN"],
  [several, "2 series"],
])("%s is no data, which does not pass", async (text, why) => {
  expect(await message(text)).toMatch(new RegExp(`0 passed, 0 failed, 3 had no data.* no data \\(${why}`));
  expect(await message(text, { noData: "fail" })).toMatch(/Of 1 taken, 0 passed, 1 failed/);
});

test("no data may be allowed to pass, but several series may not", async () => {
  expect(await gen.run(query("no_such_metric", { noData: "pass" }))).toMatchObject({ passed: 5, value: null });
  expect(await message(several, { noData: "pass" })).toMatch(/2 series/);
});

test("errors are never a pass", async () => {
  const down = { url: `http://127.0.0.1:${await freePort()}`, minPassing: 1, noData: "pass" };
  expect(await message("0", down)).toMatch(/^1 of 5 samples must pass.* 5 could not be measured.*Nothing is listening/);
  expect((await gen.error(query("0", down))).inconclusive).toBe(true);
  expect((await gen.error(query("1"))).inconclusive).toBeUndefined();
  expect(await message("0", { url: `${url}elsewhere` })).toMatch(/answered 404/);
});

test.each(["rate(up", "up[5m]"])("the query %s can never pass, and ends the polling", async (text) => {
  expect(ChangeoverError.is(await gen.error(query(text)))).toBe(true);
});

test("a series that ends in mid-window does not pass on the samples that it left", async () => {
  const ending = () => `vector(0) and on() vector(time()) < ${Date.now() / 1000 + 1.7}`;
  const window = { window: "2s", interval: "200ms", minPassing: 1 };
  const messages = await Promise.all(["skip", "pass"].map((noData) => message(ending(), { ...window, noData })));
  for (const each of messages) expect(each).toMatch(/stopped before the window's end.*no series/);
});

/** A store that gives these answers in turn, each on top of a good one. */
async function answering(...answers) {
  const good = { status: "success", data: { resultType: "vector", result: [{ metric: {}, value: [1, "0"] }] } };
  const server = createServer((_, response) => response.end(JSON.stringify({ ...good, ...answers.shift() })));
  return { url: `http://127.0.0.1:${await listen(server)}` };
}

const none = { data: { resultType: "vector", result: [] } };

test.each([
  [[{}, { warnings: ["remote_read: region b is down"] }], /only a partial answer.*region b/],
  [[{ isPartial: true }], /only a partial answer/],
  [[{}, {}, {}, {}, { status: "error", error: "gone" }], /stopped before the window's end.*gone/],
  [Array(5).fill({ data: { resultType: "vector", result: [{ histogram: [1, {}] }] } }), /no plain number/],
])("the answers %j never pass", async (answers, why) => {
  expect(await message("errors", { ...(await answering(...answers)), noData: "pass" })).toMatch(why);
});

test("a hint on style, a late start and a gap do not fail a window", async () => {
  const store = await answering(none, { warnings: ["PromQL info: metric might not be a counter"] }, none);
  expect(await gen.run(query("errors", store))).toMatchObject({ passed: 3, noData: 2 });
});
