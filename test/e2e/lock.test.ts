import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";

test("a second run is told who holds the stack, and of two that race for a dead run's lock one gets it", async () => {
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
  expect(rivals.map(({ seen }) => seen.text).join("")).toContain("Its lock was taken over");
  expect(cloud.transcript()).toEqual(["create Server web-1", "create FloatingIp ip"]);
  expect((await app.json("history")).last.history.map(({ outcome }) => outcome)).toEqual(["done", "killed"]);
});

test("on S3, a run that died on another machine needs unlock, and a fresh runner then recovers", async () => {
  const cloud = await startCloud({ bare: true });
  const s3 = await cloud.startS3();
  const runner = () =>
    sketch(cloud, notedSite, { ...cloud.freshEnv(), ...s3.env, PULUMI_BACKEND_URL: s3.backendUrl() });
  const first = runner();
  await first.up();

  first.set({ release: 2 });
  const moved = cloud.faults.pause({ op: "update", type: "FloatingIp" }, { when: "after" });
  const renamed = 'echo elsewhere >/proc/sys/kernel/hostname && exec "$@"';
  const command = ["--uts", "sh", "-c", renamed, "sh", process.execPath, cli, "up", "--yes", "--stack", "dev"];
  const remote = launch("unshare", command, first.folder, first.env);
  await moved.reached;
  await remote.kill();

  const fresh = runner();
  fresh.set({ release: 2 });
  const { text } = await fresh.up(3);
  expect(text).toMatch(/held by \S+@elsewhere \(pid \d+\) since 20.*\n.*changeover unlock --stack dev/);
  expect(await fresh.run("unlock", "--yes")).toMatchObject({ code: 0 });
  expect((await fresh.up()).calls).toEqual(["delete Server web-1"]);
  expect(fresh.notes()).toEqual(expect.arrayContaining(["verify 2", "confirm", "retire 1"]));
  expect(cloud.serving().name).toBe("web-2");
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

test("the lock of a run that died after its last write is removed by an up that has nothing to do", async () => {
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
});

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
