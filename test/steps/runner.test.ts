import { generateKeyPairSync } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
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

let kinds = 0;
const defined = (work) => ({ kind: defineAction(`own ${++kinds}`, (_, context) => work(context))(null).kind });
const outcomeOf = (phase, work) => start(phase, null, { retries: 0 }, defined(work));

test.each(["provision", "verify", "activate", "retire", "confirm", "health", "trial", "check", "join"])(
  "in a %s step, an action that returns false or an error fails",
  async (phase) => {
    for (const no of [() => false, () => pulumi.secret(false)])
      expect((await outcomeOf(phase, no)).failure.message).toBe("The function returned false.");
    expect((await outcomeOf(phase, () => new Error("down"))).failure.message).toBe("down");
  },
);

test("a check also fails on an answer that is not ok, a list that holds one, and a check that it runs", async () => {
  const isReady = defineAction("is ready", () => false);
  const noes = [
    [() => new Response("", { status: 503 }), /status 503/],
    [() => ({ ok: false }), /ok is false/],
    [() => [true, false], /list that holds false/],
    [async (context) => void (await context.run(isReady(null))), /returned false/],
  ];
  for (const [no, why] of noes) expect((await outcomeOf("verify", no)).failure.message).toMatch(why);
  for (const yes of [undefined, 0, "", [], { ok: true, changed: false }])
    expect((await outcomeOf("verify", () => yes)).failure).toBeUndefined();
  expect(await outcomeOf("provision", async (context) => [await context.run(isReady(null))])).toEqual({
    result: [false],
  });
  expect(await outcomeOf("step", () => false)).toEqual({ result: false });
});

test("a result that does not fit is refused, and the step is not run again", async () => {
  const big = await run("provision", ({ attempt }) => (attempt > 1 ? 1 : "é".repeat(600_000)), { retries: 1 });
  expect(big.failure.message).toBe('The result of step "it" is 1.2 MiB, and at most 1 MiB is stored.');
  expect((await run("provision", () => "x".repeat(1_000_000))).failure).toBeUndefined();
  expect((await run("provision", () => ({ rate: 0 / 0 }))).failure.message).toMatch(/holds NaN/);
});

test("a timeout is as long as it says, also beyond what one timer holds", async () => {
  const ticker = vi.spyOn(globalThis, "setInterval").mockReturnValue(undefined);
  const { at } = await run("provision", untilAborted, { timeout: "60d" });
  ticker.mockRestore();
  expect(at).toBe(60 * 86_400_000);
});

test.each([
  [{ retries: 1.5 }, /retries of the step must be a whole number/],
  [{ secret: "false" }, /secret of the step must be true or false/],
  [{ secret: pulumi.output(true) }, /secret of the step must be true or false/],
  [{ interval: "30d" }, /too long to wait/],
])("the options %# are refused", (options, why) => {
  expect(() => timingOf("the step", "step", options)).toThrow(why);
});

const everything = (...more) =>
  JSON.stringify([
    reports,
    more,
    readdirSync(logFolder).map((name) => [name, readFileSync(join(logFolder, name), "utf8")]),
  ]);

test("a secret step leaves nothing of what it prints or throws, and its result stays secret", async () => {
  const talk = async ({ log, progress }) => {
    log("token-1111\n");
    progress("token-1111");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  };
  const [passing, failing] = [() => "token-2222", () => fail("The script exited with code 3.\ntoken-1111")];
  const passed = await run("provision", (context) => talk(context).then(passing), {}, { secret: true });
  const failed = await run("verify", (context) => talk(context).then(failing), { retries: 1 }, { secret: true });
  await run("provision", ({ log }) => log("got token-2222"));

  expect(passed.result).toEqual({ [secretKey]: "token-2222" });
  expect(failed.failure.message).toBe("It exited with code 3. The step is secret, so no more is shown.");
  expect(everything(failed)).not.toContain("token-");
});

test("a secret in a step's name is in no report and no file's name", async () => {
  const outcome = await run("provision", ({ log }) => fail(log("hello")), {}, { name: "revoke known secret" });
  expect(outcome.failure.step).toBe("revoke [secret]");
  expect(everything(outcome)).not.toContain("known");
});

test("a word of a secret script is masked in each step that is given the script", async () => {
  for (const subject of ["web 1", "web 2"])
    await run("provision", ({ log }) => log("hunter2"), {}, { subject, args: { [secretKey]: "login --key=hunter2" } });
  expect(everything()).not.toContain("hunter2");
});

const newKey = () =>
  generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" });

test.each([
  ["as it is", (key) => key],
  ["with a prefix on each line", (key) => key.replace(/^/gm, "web | ")],
  ["in JSON", (key) => JSON.stringify({ key })],
  ["on one line", (key) => key.replaceAll("\n", " ")],
  ["without its end", (key) => key.slice(0, key.indexOf("-----END"))],
  ["in a kubeconfig", (key) => `client-key-data: ${btoa(key)}\n`],
])("a private key that a step prints %s is masked, in chunks of any size", async (_, print) => {
  for (const size of [1, 7, 1000]) {
    const key = newKey();
    const lines = key.split("\n").slice(1, -2);
    const work = ({ log }) => {
      for (const chunk of `made\n${print(key)}\nall good`.match(new RegExp(`.{1,${size}}`, "gs"))) log(chunk);
      fail(print(key).slice(-90));
    };
    const outcome = await run("provision", work, {}, { name: `size ${size}` });
    expect(outcome.failure.output).toMatch(/^made\n.*\[secret\].*all good$/s);
    for (const piece of [...lines, btoa(key).slice(60, 100)]) expect(everything(outcome)).not.toContain(piece);
  }
});

test("a result that holds a private key is secret, and a certificate is left alone", async () => {
  const key = newKey();
  expect((await run("provision", () => ({ key }))).result).toEqual({ [secretKey]: { key } });
  const certificate = newKey().replaceAll("EC PRIVATE KEY", "CERTIFICATE");
  await run("provision", ({ log }) => log(newKey() + certificate));
  expect(reports.at(-1).output).toContain(certificate.trim());
});

test("a failure is inconclusive only if its last try was", async () => {
  const blind = () => Promise.reject(Object.assign(new Error("The monitor is down."), { inconclusive: true }));
  const tries = async (...each) =>
    (await run("verify", (context) => each[context.attempt - 1](context), { retries: 1 })).failure.inconclusive;
  const down = () => false;
  expect([await tries(down, blind), await tries(blind, down), await tries(blind, untilAborted)]).toEqual([
    true,
    undefined,
    true,
  ]);
});
