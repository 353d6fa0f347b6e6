// kill -9 of the whole process tree in each phase, under load. CI runs a spread of the cases.
import { afterAll, beforeAll, expect, test } from "vitest";
import { isRunning } from "../../src/system/processes.js";
import { allCases } from "../support/all-cases.js";
import { treeOf } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";
import { openSite, reaching } from "../support/site.js";

let cloud: Cloud;
let site: Awaited<ReturnType<typeof openSite>>;

beforeAll(async () => {
  cloud = await Cloud.start();
  site = await openSite(cloud);
});
afterAll(() => cloud.stop());

const inCall = (op, type, when, skip?) => () => cloud.faults.pause({ op, type }, { when, skip }).reached;
const inStep = (phase) => () => site.desk.hold(phase);

/** `verified`: the new server had passed its checks, so it is used if the program still describes it. */
const phases = {
  create: { moment: inCall("create", "Server", "after"), leaks: true },
  provision: { moment: inStep("provision") },
  verify: { moment: inStep("verify") },
  activate: { moment: inStep("activate"), verified: true },
  "switch, before the move": { moment: inCall("update", "FloatingIp", "before"), verified: true },
  "switch, after the move": { moment: inCall("update", "FloatingIp", "after"), verified: true },
  confirm: { moment: inStep("confirm"), verified: true },
  retire: { moment: inStep("retire"), verified: true, final: true },
  delete: { moment: inCall("delete", "Server", "after"), verified: true, final: true },
  "rollback, before the move": { moment: inCall("update", "FloatingIp", "before", 1), broken: true },
  "rollback, after the move": { moment: inCall("update", "FloatingIp", "after", 1), broken: true },
};

const spread = [
  ["create", "kept"],
  ["switch, after the move", "reverted"],
];
const all = [
  ...Object.keys(phases).flatMap((phase) => [
    [phase, "kept"],
    [phase, "reverted"],
  ]),
  ["switch, after the move", "changed"],
  ["retire", "changed"],
];

test.each(allCases ? all : spread)("killed in %s, program %s", async (phase, then) => {
  const { moment, leaks, verified, final, broken } = phases[phase];
  const [before, old] = [site.wanted(), cloud.serving().name];
  const release = site.describe(undefined, broken);
  const reached = moment();
  const run = site.app.start("up", "--yes");
  await reaching(run, reached);
  await run.kill();
  await expect.poll(() => cloud.log.filter(({ outcome }) => outcome === "pending")).toEqual([]);
  cloud.faults.clear();
  const candidate = cloud.calls({ op: "create", type: "Server" }).at(-1).name;
  const reports = site.desk.answered.length;

  site.describe({ kept: release, reverted: before, changed: undefined }[then]);
  const { calls, leaked } = await site.converge();

  expect(leaked).toEqual(leaks ? [candidate] : []);
  const reused = then === "kept" ? verified && candidate : then === "reverted" && !final && old;
  expect(calls.filter((call) => call.startsWith("create"))).toHaveLength(reused ? 0 : 1);
  if (reused) expect(cloud.serving().name).toBe(reused);
  if (reused === candidate && !final)
    expect(site.desk.answered.slice(reports)).toContainEqual(
      expect.objectContaining({ phase: "verify", name: reused }),
    );
  expect(site.litter()).toEqual([]);
});

test("when only the command dies, its children stop", async () => {
  const before = site.wanted();
  site.describe();
  const run = site.app.start("up", "--yes");
  await reaching(run, site.desk.hold("provision"));
  const tree = treeOf(run.child.pid);
  expect(tree.length).toBeGreaterThan(3);
  const calls = cloud.log.length;
  run.child.kill("SIGKILL");
  await expect.poll(() => tree.filter(isRunning)).toEqual([]);
  expect(cloud.transcript(calls)).toEqual([]);
  site.describe(before);
});

test("Ctrl-C lets the cloud's call finish, says where things stand, and the next up goes on", async () => {
  const old = cloud.serving().name;
  site.describe();
  const moving = cloud.faults.pause({ op: "update", type: "FloatingIp" }, { when: "after" });
  const run = site.app.start("up", "--yes");
  await reaching(run, moving.reached);
  run.child.kill("SIGINT");
  await expect.poll(() => run.seen.text).toContain("Stopping at the next safe point");
  moving.release();
  const { code, text } = await run.done;
  expect(code).toBe(1);
  expect(text).toMatch(/As recorded[\s\S]*changeover up --stack dev.*goes on from here[\s\S]*Interrupted/);
  expect(cloud.transcript().at(-1)).toBe("update FloatingIp ip");
  expect(site.litter()).toEqual([]);
  expect((await site.converge()).calls).toEqual([`delete Server ${old}`]);
});

test("the command in a leak's warning clears it, and no request has failed", async () => {
  expect((await site.app.run("status")).text).toContain("pulumi refresh --clear-pending-creates");
  expect(await site.app.pulumi("refresh", "--clear-pending-creates", "--yes", "--skip-preview")).toMatchObject({
    code: 0,
  });
  expect((await site.app.json("status")).last.status.leaks).toEqual([]);
  const { requests, failures } = await site.load.stop();
  expect(requests).toBeGreaterThan(100);
  expect(failures).toBe(0);
});
