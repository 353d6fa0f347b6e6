// The command, the program and the journal together. test/core/workflow.test.ts has the replay's own cases.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

/** A cloud, and programs on it whose `mark(text)` appends to one file and whose `exists(name)` looks for a flag. */
async function setUp() {
  const cloud = await startCloud({ bare: true });
  const file = (name) => join(cloud.folder, name);
  return {
    cloud,
    program: (body) => ({
      "index.js": `
        const fs = require("node:fs");
        const lab = require("@changeover/lab");
        const { Param, StepError, Unit, Workflow, call } = require("changeover");
        const mark = (text) => fs.appendFileSync(${JSON.stringify(file("marks"))}, text + "\\n");
        const exists = (name) => fs.existsSync(${JSON.stringify(file("flag-"))} + name);
        const hang = ({ signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve));
        const level = new Param("level", 1);
        const thing = new lab.Thing("thing", { value: level.value });
        exports.level = thing.value;
        ${body}`,
    }),
    marks: () => (existsSync(file("marks")) ? readFileSync(file("marks"), "utf8").trim().split("\n") : []),
    flag: (name) => writeFileSync(file(`flag-${name}`), ""),
    level: () => cloud.resources("Thing").find(({ name }) => name === "thing").inputs.value,
  };
}

function expectExit(ended, code, text = "") {
  expect(ended.code, ended.text).toBe(code);
  expect(ended.text).toContain(text);
  return ended;
}

test("a killed workflow resumes from another folder and home, repeats no finished step, and keeps its secrets", async () => {
  const { cloud, program, marks, level } = await setUp();
  const source = `
    const web = new Unit("web", {
      inputs: { level: level.value },
      build: (gen) => ({ name: new lab.Server("vm", { name: gen.name }, { parent: gen }).name }),
    });
    const args = { to: { type: "number" }, token: { type: "string", secret: true } };
    new Workflow("raise", { args }, async (wf, { to, token }) => {
      const minted = await wf.step("mint", (context) => {
        const secret = "minted-" + process.pid;
        context.mask(secret);
        mark("mint");
        return secret;
      });
      await Promise.all(["a", "b"].map(async (branch) => {
        for (const turn of [1, 2]) await wf.step("tick", (context) => mark("tick " + context.idempotencyKey));
      }));
      if (level.value === 1) await wf.apply(await wf.plan([level.to(to)]));
      const outputs = await wf.outputs();
      await wf.step("look", call(web.outputs.name, (name, context) => {
        console.log("secrets:", minted, token);
        mark(["look", name, level.value, outputs.level, minted.slice(0, 6), token.length].join(" "));
      }));
      await wf.step("charge", (context) => (mark("charge"), hang(context)), { once: true });
      await wf.approve("go", "Is all well?");
      await wf.step("last", () => mark("last"));
    });`;
  const token = "token-that-is-secret";
  const first = deployment(cloud, program(source), { ...cloud.env, TOKEN: token });
  const pause = cloud.faults.pause({ op: "create", type: "Server" });
  const running = first.start("run", "raise", "--arg", "to=5", "--arg-env", "token=TOKEN", "--yes");
  await pause.reached;
  await running.kill();
  await pause.abandoned;
  const keys = marks().filter((line) => line.startsWith("tick"));
  expect(new Set(keys).size).toBe(4);

  const second = deployment(cloud, program(source.replace('"mint"', '"coin"')), cloud.freshEnv());
  second.write({ "Pulumi.dev.yaml": readFileSync(join(first.folder, "Pulumi.dev.yaml"), "utf8") });
  const calls = cloud.log.length;
  const status = expectExit(await second.run("status"), 0, "raise was interrupted");
  expectExit(await second.run("destroy", "--yes"), 4, 'in the middle of workflow "raise"');
  expectExit(await second.run("resume", "--yes"), 2, 'has step "mint", the code comes to step "coin"');
  expect(cloud.log).toHaveLength(calls);

  second.write(program(source));
  const resumed = second.start("resume", "--yes");
  await expect.poll(() => resumed.child.exitCode ?? marks().at(-1), { timeout: 200_000 }).toBe("charge");
  resumed.child.kill("SIGINT");
  expectExit(await resumed.done, 1, "resume --assume done");
  expect(resumed.seen.text).toContain("secrets: [secret] [secret]");

  expectExit(await second.run("resume", "--assume", "done", "--yes"), 4, "Is all well?");
  const stored = execFileSync("grep", ["-rh", "", join(cloud.folder, "state")], { encoding: "utf8", maxBuffer: 1e9 });
  const approved = expectExit(await second.run("approve", "go", "--yes"), 0);
  expect(marks()).toEqual(["mint", ...keys, `look ${cloud.servers()[0].name} 5 5 minted 20`, "charge", "last"]);
  expect(cloud.servers()).toHaveLength(1);
  for (const text of [stored, status.text, running.seen.text, resumed.seen.text, approved.text])
    expect(text).not.toMatch(/minted-\d|token-that/);

  expect((await second.up()).calls).toEqual([]);
  expect(level()).toBe(5);
}, 480_000);

test.runIf(allCases)(
  "a failed apply is taken back, handlers run in reverse, and one that fails is resumed",
  async () => {
    const { cloud, program, marks, flag, level } = await setUp();
    const app = deployment(
      cloud,
      program(`
      new lab.Thing("fragile", { value: thing.value });
      new Workflow("raise", async (wf) => {
        wf.always("first", () => wf.step("first", () => mark("first")));
        wf.onAbort("second", () => wf.step("second", (context) => {
          mark("second " + context.idempotencyKey);
          if (!exists("mended")) throw new Error("not mended");
        }));
        wf.onAbort("third", () => wf.step("third", () => mark("third")));
        await wf.apply([level.to(2)]);
      });`),
    );
    cloud.faults.fail({ op: "create", name: "fragile" }, "out of stock");
    const { last } = expectExit(await app.json("run", "raise", "--yes"), 4, "out of stock");
    expect(last.result).toMatchObject({ outcome: "halted", status: { workflow: { state: "failed", undoing: true } } });
    expect(cloud.calls({ op: "create", name: "thing" })[0].inputs.value).toBe(2);
    expect(level()).toBe(1);

    flag("mended");
    const { result } = expectExit(await app.json("resume", "--yes"), 1).last;
    expect(result).toMatchObject({
      outcome: "failed",
      failures: [{ message: expect.stringContaining("out of stock") }],
    });
    expect(result.status.workflow).toBeUndefined();
    expect(marks()).toEqual(["third", marks()[1], marks()[1], "first"]);
  },
  480_000,
);

test.runIf(allCases)(
  "plans can be read, go stale with the stack or the program, and after a commit the way is forward",
  async () => {
    const { cloud, program, marks, flag, level } = await setUp();
    const source = (size) => `
    new Unit("web", { inputs: { size: "${size}", level: level.value }, build: () => ({}) });
    new Workflow("raise", async (wf) => {
      const tell = (name, text) => wf.step(name, () => mark(text));
      const refused = (error) => tell("refused", (error instanceof StepError) + " " + error.message);
      wf.onAbort("never", () => tell("never", "never"));
      const [two, three] = await Promise.all([wf.plan([level.to(2)]), wf.plan([level.to(3)])]);
      await tell("read", two.resources.map(({ action, name }) => action + " " + name) + ", " + two.units[0].action);
      await wf.apply(three);
      await wf.apply(two).catch(refused);
      const four = await wf.plan([level.to(4)]);
      await wf.approve("four", "Go to four?");
      await wf.apply(four).catch(refused);
      await wf.step("slow", hang, { timeout: "1s" }).catch((error) => tell("late", "timedOut " + error.timedOut));
      await wf.commit();
      await wf.check("mended", () => exists("mended"), { retries: 0 });
      await tell("end", "end");
    });`;
    const app = deployment(cloud, program(source("small")));
    const stale =
      'true apply "level" failed: The plan is stale: the stack or the program has changed since it was made.';
    expectExit(await app.run("run", "raise", "--yes"), 4, "Go to four?");
    expect(marks()).toEqual(["create thing, create", stale]);

    // The plan would read the same, and build something else.
    app.write(program(source("large")));
    expectExit(await app.run("approve", "--yes"), 4, 'check "mended" failed');
    expectExit(await app.run("abort", "--yes"), 4, "past its point of no return");
    flag("mended");
    expectExit(await app.run("resume", "--yes"), 0);
    expect(marks()).toEqual(["create thing, create", stale, stale, "timedOut true", "end"]);
    expect(level()).toBe(3);
  },
  480_000,
);

test.runIf(allCases)(
  "through the library: arguments are checked, abort undoes, and a workflow whose code is gone can be forgotten",
  async () => {
    const { cloud, program, marks } = await setUp();
    const { run, abort, resume } = createRequire(import.meta.url)("../../dist");
    const app = deployment(
      cloud,
      program(`
      new Workflow("ask", { args: { count: { type: "number", default: 1 } } }, async (wf) => {
        await wf.step("key", (context) => mark(context.idempotencyKey));
        wf.onAbort("undo", () => wf.step("undo", () => mark("undo")));
        await wf.approve("go", "Go?");
      });`),
    );
    const options = { cwd: app.folder, stack: "dev", env: cloud.env };
    await expect(run("ask", { ...options, args: { count: "many" } })).rejects.toThrow('needs a number as "count"');
    expect(await run("ask", options)).toMatchObject({ outcome: "waiting", exitCode: 4 });
    expect(await abort(options)).toMatchObject({ outcome: "aborted", exitCode: 0 });
    await run("ask", options);
    expect(marks()).toEqual([expect.any(String), "undo", expect.not.stringContaining(marks()[0])]);

    app.write(program(""));
    await expect(resume(options)).rejects.toMatchObject({ fix: expect.stringContaining("abort --forget") });
    expect((await abort({ ...options, forget: true })).status.workflow).toBeUndefined();
    expect(marks()).toHaveLength(3);
    expect(cloud.log).toEqual([]);
  },
  480_000,
);
