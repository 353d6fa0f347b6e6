import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { request, startCloud, until } from "../support/lab.js";
import { openNotes } from "../support/notes.js";
import { recipePage } from "../support/recipe.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

test("a bad release takes the volume and gives it back, with the writes that it acknowledged", async () => {
  const cloud = await startCloud();
  const notes = await openNotes(cloud);
  const first = cloud.serving().name;
  notes.describe("v2", true);
  const { text } = await notes.app.up(1);

  expect(text).toContain('confirm "public address" failed');
  expect(await notes.checkService()).toBe("v1");
  expect(cloud.servers().map(({ name }) => name)).toEqual([first]);
  // Writes were acknowledged between two pauses, so by the bad release.
  const { gaps } = notes.writer.report;
  expect(gaps).toHaveLength(2);
  expect(gaps[1].from).toBeGreaterThan(gaps[0].to);
});

test("the volume adds at most 10 lines, all of which its page shows", () => {
  const lines = read("examples/sqlite-volume/index.ts")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => /volume|disk|fstab|attachment|(hand|take)Over/i.test(line) && !line.startsWith("//"));
  expect(lines.length).toBeLessThanOrEqual(10);
  expect(lines.filter((line) => !read("docs/recipes/sqlite-volume.md").includes(line))).toEqual([]);
});

test.runIf(allCases)("SQLite on a volume, as its page says", async () => {
  const cloud = await startCloud();
  const app = recipePage(cloud, "sqlite-volume", {});
  await app.follow();
  const url = `http://${app.address()}/`;
  const writer = cloud.write(url, { intervalMs: 100 });
  const serves = (release) => until(release, async () => (await request(`${url}health`)).body === `${release}\n`);
  const edit = (release) =>
    app.write({ "app/web.py": read("examples/sqlite-volume/app/web.py").replace("release 1", release) });

  edit("release 2");
  expect.soft((await app.up()).text).toMatch(/pause/i);
  await serves("release 2");
  await cloud.serving().reboot();
  await serves("release 2");
  expect.soft((await app.up()).calls).toEqual([]);
  expect.soft(await writer.lost()).toEqual([]);

  // The cloud has lost the server, so there is nothing left to stop.
  const dead = cloud.serving();
  await dead.kill();
  await cloud.delete(dead.id);
  await app.up(0, "--refresh");
  await serves("release 2");
  expect.soft(await writer.lost()).toEqual([]);
  expect((await writer.stop()).acknowledged).toBeGreaterThan(0);

  app.turnTo("Remove it");
  await app.follow();
  for (const type of ["Server", "Volume", "FloatingIp"]) expect.soft(cloud.resources(type)).toEqual([]);
  expect.soft(cloud.pulledVolumes).toEqual([]);
  expect.soft(cloud.overlaps("worker")).toEqual([]);
});
