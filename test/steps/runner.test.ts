import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { secretKey } from "../../src/core/data.js";
import { ChangeoverError } from "../../src/core/errors.js";
import { call, defineAction } from "../../src/steps/action.js";
import { timingOf } from "../../src/steps/options.js";
import { StepRunner } from "../../src/steps/runner.js";

// Fake timers do not reach this module, so it is rebuilt on the global ones.
vi.mock("node:timers/promises", () => ({
  setTimeout: (milliseconds, value, { signal }) =>
    new Promise((resolve, reject) => {
      setTimeout(resolve, milliseconds, value);
      signal.addEventListener("abort", () => reject(signal.reason));
    }),
}));

let logFolder = "";
let reports = [];
let runner: StepRunner;

beforeEach(() => {
  vi.useFakeTimers({ now: 0 });
  logFolder = mkdtempSync(join(tmpdir(), "step-runner-"));
  reports = [];
  runner = new StepRunner({ logFolder, report: (report) => reports.push(report), mask() {} }, ["known secret"]);
});
afterEach(() => {
  vi.useRealTimers();
  rmSync(logFolder, { recursive: true });
});

function start(phase, work, options = {}, more = {}) {
  const timing = timingOf("the step", phase === "verify" ? "check" : "step", options);
  const step = { subject: "web 1", phase, name: "it", args: null, timing, memory: new Map(), scope: "app/dev" };
  return runner.run({ ...step, kind: call(null, (args, context) => work(context, args)).kind, ...more });
}

/** Moves the clock on until the step ends, which it does `at` a time. */
async function run(...args) {
  const ended = [];
  void start(...args).then((result) => ended.push({ ...result, at: Date.now() }));
  await vi.advanceTimersByTimeAsync(0);
  while (ended.length === 0) await vi.advanceTimersToNextTimerAsync();
  return ended[0];
}

const fail = (message) => {
  throw new Error(message);
};
const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

test("a step gives its result, and reports its start and end", async () => {
  expect(await run("provision", () => ({ answer: 42 }))).toEqual({ result: { answer: 42 }, at: 0 });
  expect(reports.map(({ status }) => status)).toEqual(["started", "passed"]);
});

test.each([0, 2])("%i retries means one try more than that", async (retries) => {
  const { failure, at } = await run("provision", ({ attempt }) => fail(`try ${attempt}`), { retries, interval: "5s" });
  expect([failure.message, at]).toEqual([`try ${retries + 1}`, retries * 5000]);
});

test("a provision step's timeout is for each try", async () => {
  const { failure, at } = await run("provision", untilAborted, { timeout: "10s", retries: 1 });
  expect([failure.message, at]).toEqual(["Timed out after 10s.", 21_000]);
});

test.each([11_000, 3_600_000])("an action that ignores its signal for %i ms does not pass or hang", async (time) => {
  const deaf = () => new Promise((resolve) => setTimeout(resolve, time));
  const { failure, at } = await run("provision", deaf, { timeout: "10s" });
  expect([failure.message, at]).toEqual(["Timed out after 10s.", Math.min(time, 15_000)]);
});

test("a check polls until it passes", async () => {
  expect(await run("verify", ({ attempt }) => attempt === 4)).toEqual({ result: true, at: 3000 });
});

test("a check that never passes says what it last saw, though the last try was cut short", async () => {
  const check = (context) => (context.attempt < 3 ? fail(`status 50${context.attempt}`) : untilAborted(context));
  const { failure, at } = await run("verify", check, { timeout: "30s" });
  expect([failure.message, at]).toEqual(["It did not pass within 30s. Last seen: status 502", 30_000]);
});

test("a failure starts stableFor again", async () => {
  expect((await run("verify", ({ attempt }) => attempt !== 3, { stableFor: "5s" })).at).toBe(8000);
  const { failure } = await run("verify", ({ attempt }) => attempt % 3 > 0, { stableFor: "5s", timeout: "1m" });
  expect(failure.message).toContain("It did not pass for 5s in a row within 1m.");
});

test("a ChangeoverError ends a check at once, with its fix", async () => {
  const { failure, at } = await run("verify", () => Promise.reject(new ChangeoverError("Wrong.", { fix: "Mend it." })));
  expect([failure.message, failure.fix, at]).toEqual(["Wrong.", "Mend it.", 0]);
});

test("stopping the run ends a step and closes what the steps of each generation shared", async () => {
  const close = vi.fn();
  const share = (context) => context.share("link", async () => Math.random(), close);
  const [first, second] = [await run("provision", share), await run("provision", share)];
  const other = await run("provision", share, {}, { subject: "web 2" });
  expect(second.result).toBe(first.result);

  const running = start("verify", untilAborted);
  await runner.stop();
  expect((await running).failure.message).toBe("The run was stopped.");
  expect(close.mock.calls).toEqual([[first.result], [other.result]]);
});

test("a try that hangs while it opens something shared does not hold up the next, nor the end", async () => {
  const close = vi.fn();
  const share = ({ share, attempt }) => share("link", () => new Promise((open) => attempt > 1 && open(attempt)), close);
  expect((await run("provision", share, { timeout: "1s", retries: 1 })).result).toBe(2);
  await Promise.all([runner.stop(), vi.advanceTimersByTimeAsync(5000)]);
  expect(close.mock.calls).toEqual([[2]]);
});

test("each try that fails goes on with the fallback arguments, and only two final errors end a check", async () => {
  const seen = [];
  const check = ({ attempt }, token) => {
    seen.push(token);
    if (token === "today") throw new ChangeoverError("Refused.");
    return attempt === 2;
  };
  expect((await run("verify", check, {}, { args: "today", fallback: "stored" })).result).toBe(true);
  expect(seen).toEqual(["today", "stored", "today", "stored"]);
  const { failure, at } = await run("verify", check, {}, { args: "today", fallback: "today" });
  expect([failure.message, at]).toEqual(["Refused.", 1000]);
});

test("the idempotency key is that of the step, whatever the try", async () => {
  const keys = [];
  const note = ({ idempotencyKey }) => fail(String(keys.push(idempotencyKey)));
  await run("provision", note, { retries: 1 });
  await run("provision", note);
  for (const other of [{ subject: "web 2" }, { name: "other" }, { scope: "app/prod" }])
    await run("provision", note, {}, other);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 0, 3, 4, 5]);
});

test("secrets are masked in progress, output, log and error", async () => {
  const careless = async (context, { script }) => {
    context.mask("learned later");
    const text = `known secret, learned later, ${script.split("=")[1]}`;
    context.progress(text);
    context.log(text);
    await new Promise((resolve) => setTimeout(resolve, 1000));
    fail(text);
  };
  const { failure } = await run(
    "provision",
    careless,
    {},
    { args: { script: { [secretKey]: "login --key=hunter2" } } },
  );
  const texts = [reports[1].text, failure.output, readFileSync(failure.logFile, "utf8"), failure.message];
  expect(texts).toEqual(Array(4).fill("[secret], [secret], [secret]"));
});

test("a result is secret if an argument was, or if it holds a known secret", async () => {
  for (const secret of ["hunter2", 482_913])
    expect((await run("provision", () => 1, {}, { args: { [secretKey]: secret } })).result).toEqual({ [secretKey]: 1 });
  expect((await run("provision", () => "a known secret")).result).toEqual({ [secretKey]: "a known secret" });
});

test("an action can run another", async () => {
  const double = defineAction("double", (number) => number * 2);
  expect((await run("provision", (context) => context.run(double(21)))).result).toBe(42);
});

test("a stored step whose action is gone says how to go on", async () => {
  const { failure } = await run("retire", () => {}, { retries: 5 }, { kind: "acme.drain" });
  expect(failure.fix).toContain('defineAction("acme.drain"');
});

test("a result that cannot be stored fails the step", async () => {
  expect((await run("provision", () => ({ close() {} }))).failure.message).toMatch(
    /result of step "it" holds a function/,
  );
});
