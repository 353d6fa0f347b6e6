// Stacks that earlier versions stored. If one fails here, mend the product: a fixture is never changed.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment, launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));
const stepsIn = ({ events }) => events.filter(({ type, status }) => type === "step" && status === "passed");
const planIn = ({ events }) => events.find(({ type }) => type === "plan").plan;

/** Puts a fixture's resources in a new cloud, and its two stacks in that cloud's backend. */
async function restore(name) {
  const fixture = join(import.meta.dirname, "../fixtures/stacks", name);
  const cloud = await startCloud({ bare: true });
  const resources = readJson(join(fixture, "cloud.json"));
  // An address is older than the server that it has moved to.
  for (const { id, type, inputs } of resources)
    expect(await cloud.create(type, type === "FloatingIp" ? {} : inputs)).toMatchObject({ id });
  for (const { id, type, inputs } of resources) if (type === "FloatingIp") await cloud.update(id, inputs);
  const app = deployment(cloud, {});
  cpSync(join(fixture, "project"), app.folder, { recursive: true });
  const pulumi = async (...args) => {
    const { code, stdout, stderr } = await launch("pulumi", ["stack", ...args], app.folder, app.env).done;
    expect(code, stderr).toBe(0);
    return stdout;
  };
  for (const stack of ["dev", "dev.changeover"]) {
    await pulumi("init", "--stack", stack);
    await pulumi("import", "--file", join(fixture, `${stack}.json`), "--stack", stack);
  }
  // `stack import` drops the operations that a kill left pending, and the stack had them.
  const { pending_operations } = readJson(join(fixture, "dev.json")).deployment;
  if (pending_operations) {
    const file = join(fileURLToPath(app.env.PULUMI_BACKEND_URL), ".pulumi/stacks/app/dev.json");
    const stored = readJson(file);
    Object.assign(stored.checkpoint.latest, { pending_operations });
    writeFileSync(file, JSON.stringify(stored));
  }
  /** The formats of a stack's records of one type. */
  const formats = async (stack, type) => {
    const { resources } = JSON.parse(await pulumi("export", "--show-secrets", "--stack", stack)).deployment;
    const records = resources.filter((resource) => resource.type === `changeover:index:${type}`);
    return [...new Set(records.map(({ inputs }) => JSON.parse(JSON.parse(inputs.record.plaintext)).format))];
  };
  return { cloud, app, formats, before: cloud.log.length };
}

test("a stack of 0.1.0 opens with nothing rebuilt, and goes back with its stored steps", async () => {
  const { cloud, app, formats, before } = await restore("0.1.0");

  const quiet = await app.json("up", "--yes");
  expect(quiet.code, quiet.text).toBe(0);
  expect(planIn(quiet)).toMatchObject({ hasChanges: false });
  expect([...stepsIn(quiet), ...cloud.transcript(before)]).toEqual([]);
  expect(await app.states()).toEqual({
    "web 2": "live",
    "web 1": "kept",
    "workers[a] 1": "live",
    "workers[b] 1": "live",
  });
  const { history } = (await app.json("history")).last;
  expect(history.flatMap(({ units }) => units.flatMap(({ why }) => why))).toContain("site/index.html changed");
  // Version 0.1.0 refuses either of these.
  expect(await formats("dev", "Ledger")).toEqual([2]);
  expect(await formats("dev.changeover", "Journal")).toEqual([2]);

  // The servers here are only records, so the retire step has no host to reach.
  const back = await app.json("rollback", "web", "--yes", "--skip-retire", "web");
  expect(back.code, back.text).toBe(0);
  expect(stepsIn(back).map(({ output }) => output)).toEqual(["verified 1", "activated 1"]);
  expect(cloud.serving().name).toMatch(/^web-dev-1-/);
});

test("a switch that 0.1.0 was killed in is finished on the server that it built", async () => {
  const { cloud, app, before } = await restore("0.1.0-killed");

  const finished = await app.json("up", "--yes");
  expect(finished.code, finished.text).toBe(0);
  expect(stepsIn(finished).map(({ output }) => output)).toEqual(["confirmed", "retired 1"]);
  expect(cloud.transcript(before)).toEqual([expect.stringMatching(/^delete Server web-dev-1-/)]);
  expect(cloud.serving().name).toMatch(/^web-dev-2-/);
  expect(await app.states()).toEqual({ "web 2": "live" });
});

test("functions that 0.1.0 serialized are refused until the upgrade step, and then change nothing", async () => {
  const { cloud, app, formats, before } = await restore("0.1.0-typescript");

  const refused = await app.run("up", "--yes");
  expect(refused.code, refused.text).toBe(2);
  expect(refused.stderr).toContain('"licence"');
  expect(refused.stderr).toContain('Thing "function"');
  expect(refused.stderr).toMatch(/npm install tsx.*typescript: false.*nodeargs: --import tsx/s);
  expect(await formats("dev", "Ledger")).toEqual([1]);

  const options = "{ typescript: false, nodeargs: --import tsx }";
  app.write({ "Pulumi.yaml": `name: app\nruntime: { name: nodejs, options: ${options} }\n` });
  const quiet = await app.json("up", "--yes");
  expect(quiet.code, quiet.text).toBe(0);
  expect(planIn(quiet)).toMatchObject({ hasChanges: false });
  expect(cloud.transcript(before)).toEqual([]);
  expect(await formats("dev", "Ledger")).toEqual([2]);
  if (!allCases) return;

  // From then on, a change to such a function is an ordinary change.
  app.write({ "Pulumi.yaml": "name: app\nruntime: nodejs\n" });
  const changed = await app.json("preview");
  expect(changed.code, changed.text).toBe(0);
  expect(planIn(changed)).toMatchObject({ hasChanges: true });
});

test("a stack of 0.2.0 opens with nothing rebuilt, and its candidate is promoted", async () => {
  const { cloud, app, before } = await restore("0.2.0");
  const workers = { "workers[a] 1": "live", "workers[b] 1": "live" };
  expect(await app.states()).toEqual({ "web 3": "verified", "web 2": "live", "web 1": "kept", ...workers });

  const promoted = await app.json("promote", "--yes");
  expect(promoted.code, promoted.text).toBe(0);
  expect(stepsIn(promoted).map(({ output }) => output)).toEqual(
    expect.arrayContaining(["verified 3", "stopped 2", "started 3", "confirmed", "retired 1"]),
  );
  expect(cloud.transcript(before).filter((line) => line.includes("Server"))).toEqual([
    expect.stringMatching(/^delete Server web-dev-1-/),
  ]);
  expect(await app.states()).toEqual({ "web 3": "live", "web 2": "kept", ...workers });
});
