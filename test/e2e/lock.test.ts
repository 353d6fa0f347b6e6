import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { launch, treeOf } from "../support/changeover.js";
import { startElsewhere } from "../support/elsewhere.js";
import { startCloud } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";

test("a second run is told who holds the stack, and of two that race for a dead run's claim one gets it", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(cloud, notedSite);
  app.set({ release: 1, waiting: "confirm" });
  const owner = app.start("up", "--yes", "--message", "first launch");
  await app.reached("confirm");

  const { text } = await app.up(3);
  expect(text).toContain(`held by ${userInfo().username}@${hostname()} (pid ${owner.child.pid}) since 20`);
  expect(text).toContain("running `changeover up`: first launch");
  expect(await app.run("unlock", "--yes")).toMatchObject({ code: 3, stderr: expect.stringContaining("is alive") });

  await owner.kill();
  app.notes();
  // The winner waits in its confirm step, so the first to end is the loser.
  const rivals = [app.start("up", "--yes"), app.start("up", "--yes")];
  const loser = await Promise.race(rivals.map((rival) => rival.done.then(() => rival)));
  const winner = rivals.find((rival) => rival !== loser);
  expect(await loser.done).toMatchObject({ code: 3, stderr: expect.stringContaining(`(pid ${winner.child.pid})`) });
  app.set({ release: 1 });
  expect(await winner.done).toMatchObject({ code: 0 });
  expect(rivals.map(({ seen }) => seen.text).join("")).toContain("its claim was taken over");
  expect(cloud.transcript()).toEqual(["create Server web-1", "create FloatingIp ip"]);
  expect((await app.json("history")).last.history.map(({ outcome }) => outcome)).toEqual(["done", "killed"]);
});

test.runIf(allCases)(
  "on S3, the claim of a run that died on another machine frees itself, and a fresh runner recovers",
  async () => {
    const cloud = await startCloud({ bare: true });
    const s3 = await cloud.startS3();
    const shared = { ...s3.env, PULUMI_BACKEND_URL: s3.backendUrl(), CHANGEOVER_CLAIM_TIME: "45s" };
    const runner = () => sketch(cloud, notedSite, { ...cloud.freshEnv(), ...shared });
    const first = runner();
    await first.up();

    first.set({ release: 2 });
    const moved = cloud.faults.pause({ op: "update", type: "FloatingIp" }, { when: "after" });
    const remote = startElsewhere(first, "up", "--yes");
    await moved.reached;
    const fresh = runner();
    fresh.set({ release: 2 });
    expect((await fresh.up(3)).text).toMatch(/held by \S+@elsewhere \(pid \d+\) since 20.*\n.*frees itself after 45s/);
    expect(await fresh.run("unlock", "--yes")).toMatchObject({ code: 3, stderr: expect.stringContaining("is alive") });

    await remote.kill();
    expect((await fresh.up(0, "--wait-for-lock", "5m")).calls).toEqual(["delete Server web-1"]);
    expect(fresh.notes()).toEqual(expect.arrayContaining(["verify 2", "confirm", "retire 1"]));
    expect(cloud.serving().name).toBe("web-2");
  },
);

test.runIf(allCases).for(["the command", "the whole machine"])(
  "an owner that is frozen past its claim (%s) changes nothing when it wakes",
  async (frozen) => {
    const cloud = await startCloud({ bare: true });
    const env = { ...cloud.env, CHANGEOVER_CLAIM_TIME: "45s" };
    const [app, rival] = [sketch(cloud, notedSite, env), sketch(cloud, notedSite, env)];
    await app.up();
    app.set({ release: 2, waiting: "provision 2" });
    const owner = startElsewhere(app, "up", "--yes");
    await app.reached("provision 2");
    const pids = frozen === "the command" ? [owner.child.pid] : treeOf(owner.child.pid);
    const signal = (name) => launch("kill", [`-${name}`, ...pids.map(String)], "/", process.env).done;
    await signal("STOP");

    rival.set({ release: 3 });
    await rival.up(0, "--wait-for-lock", "5m");
    const stored = async () => [(await app.pulumi("stack", "export")).stdout, (await app.json("history")).last.history];
    const [before, calls] = [await stored(), cloud.log.length];
    app.notes();
    app.set({ release: 2 });
    await signal("CONT");
    expect(await owner.done).toMatchObject({ code: 1, stderr: expect.stringContaining("could not renew its claim") });
    expect([cloud.transcript(calls), app.notes()]).toEqual([[], []]);
    expect(await stored()).toEqual(before);
    expect(cloud.servers().map(({ name }) => name)).toEqual([cloud.serving().name]);
  },
);

test.runIf(allCases)("a run whose claim is taken from it stops in mid-pass", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(cloud, notedSite);
  app.set({ release: 1, waiting: "provision 1" });
  const owner = app.start("up", "--yes");
  await app.reached("provision 1");
  const remove = () =>
    launch("pulumi", ["stack", "rm", "--force", "--yes", "dev.changeover"], app.folder, app.env).done;
  await expect.poll(async () => (await remove()).code).toBe(0);
  expect(await owner.done).toMatchObject({ code: 3, stderr: expect.stringContaining("has lost its claim") });
  expect(cloud.transcript()).toEqual(["create Server web-1"]);
});

const backends = {
  "the file backend": async () => ({}),
  S3: async (cloud) => {
    const s3 = await cloud.startS3();
    return { ...s3.env, PULUMI_BACKEND_URL: s3.backendUrl() };
  },
  "Pulumi Cloud": async (cloud) => (await cloud.startService()).env,
};

test.runIf(allCases).for(Object.keys(backends))(
  "five runs that wait for the lock on %s succeed in turn",
  async (name) => {
    const cloud = await startCloud({ bare: true });
    const env = { ...cloud.env, ...(await backends[name](cloud)) };
    const apps = [1, 2, 3, 4, 5].map(() => sketch(cloud, notedSite, env));
    await apps[0].pulumi("stack", "init");
    for (const [release, app] of apps.entries()) app.set({ release });
    await Promise.all(apps.map((app) => app.up(0, "--wait-for-lock", "15m")));
    expect(cloud.moves.map(({ to }) => to)).toEqual(["web-1", "web-2", "web-3", "web-4", "web-5"]);
    expect(cloud.peakServers).toBe(2);
    expect(cloud.servers()).toHaveLength(1);
  },
);

test("one Ctrl-C that arrives twice, as under npx, stops the run in order", async () => {
  const app = sketch(await startCloud({ bare: true }), notedSite);
  app.set({ release: 1, waiting: "provision 1" });
  const run = app.start("up", "--yes");
  await app.reached("provision 1");
  run.child.kill("SIGINT");
  run.child.kill("SIGTERM");
  expect((await run.done).text).not.toContain("Stopped at once");
  expect((await app.json("status")).last.status.unfinished).toBeUndefined();
});

test("a full temporary folder or backend is named, and nothing is changed", async () => {
  const cloud = await startCloud({ bare: true });
  const small = join(cloud.folder, "small");
  mkdirSync(small);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=2m", "small", small]);
  try {
    const fill = `try { fs.writeFileSync(${JSON.stringify(join(small, "filler"))}, Buffer.alloc(4e6)); } catch {}`;
    const app = sketch(cloud, fill + notedSite, { ...cloud.env, TMPDIR: small });
    const { code, stderr } = await app.run("up", "--yes");
    expect([code > 0, stderr]).toEqual([true, expect.stringContaining(`The temporary folder ${small} is full`)]);

    execFileSync("rm", [join(small, "filler")]);
    const other = sketch(cloud, fill + notedSite, { ...cloud.env, PULUMI_BACKEND_URL: `file://${small}` });
    expect((await other.up(1)).stderr).toContain(`The disk that holds the backend, ${small}/.pulumi, is full`);
    expect(cloud.transcript()).toEqual([]);
  } finally {
    execFileSync("umount", ["--lazy", small]);
  }
});

/** Some moments last a millisecond or so, too short to aim a kill at, so the tests write what such a kill leaves. */
function locksOf(cloud) {
  const folder = join(cloud.folder, "state/.pulumi/locks/organization/app");
  return {
    leave(stack: string, file: string, text: string) {
      mkdirSync(join(folder, stack), { recursive: true });
      writeFileSync(join(folder, stack, file), text);
    },
    left: () => ["dev", "dev.changeover"].flatMap((stack) => readdirSync(join(folder, stack))),
  };
}
const dead = JSON.stringify({ pid: 2 ** 22 - 1, username: "root", hostname: hostname(), timestamp: new Date(0) });

test.runIf(allCases)(
  "the lock of a run that died after its last write is removed by an up that has nothing to do",
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = sketch(cloud, notedSite);
    const { leave, left } = locksOf(cloud);
    await app.up();
    app.rewrite(
      'fs.appendFileSync("notes", "loading\\n"); module.exports = () => new Promise((go) => setTimeout(go, 60_000));',
    );
    const killed = app.start("up", "--yes");
    await app.reached("loading");
    await killed.kill();
    leave("dev", "a.json", dead);

    app.rewrite(notedSite);
    expect(await app.up()).toMatchObject({ calls: [], text: expect.stringContaining("has no changes") });
    expect(left()).toEqual([]);
    expect(await app.states()).toEqual({ "web 1": "live" });
  },
);

test.runIf(allCases)("a lock that is half written, or whose stack was never made, is taken over", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(cloud, notedSite);
  const { leave, left } = locksOf(cloud);
  leave("dev", "a.json", dead);
  leave("dev.changeover", "b.json.18a0.tmp", "");
  await app.up();
  expect(
    JSON.parse((await launch("pulumi", ["stack", "ls", "--json"], app.folder, app.env).done).stdout),
  ).toMatchObject([{ name: "dev" }, { name: "dev.changeover" }]);

  leave("dev", "c.json.18a0.tmp", "");
  app.set({ release: 2 });
  await app.up();
  expect(cloud.serving().name).toBe("web-2");
  expect(left()).toEqual([]);
});
