// Stacks that earlier versions stored. If one fails here, mend the product: a fixture is never changed.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deployment, launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const stacks = join(import.meta.dirname, "../fixtures/stacks");

test.each(readdirSync(stacks))("a stack stored by %s opens with nothing rebuilt", async (version) => {
  const fixture = join(stacks, version);
  const cloud = await startCloud({ bare: true });
  const resources = JSON.parse(readFileSync(join(fixture, "cloud.json"), "utf8"));
  // An address is older than the server that it has moved to.
  for (const { id, type, inputs } of resources)
    expect(await cloud.create(type, type === "FloatingIp" ? {} : inputs)).toMatchObject({ id });
  for (const { id, type, inputs } of resources) if (type === "FloatingIp") await cloud.update(id, inputs);
  const app = deployment(cloud, {});
  cpSync(join(fixture, "project"), app.folder, { recursive: true });
  for (const stack of ["dev", "dev.changeover"]) {
    for (const args of [["init"], ["import", "--file", join(fixture, `${stack}.json`)]])
      expect(await launch("pulumi", ["stack", ...args, "--stack", stack], app.folder, app.env).done).toMatchObject({
        code: 0,
      });
  }
  const before = cloud.log.length;
  const stepsIn = ({ events }) => events.filter(({ type, status }) => type === "step" && status === "passed");

  const quiet = await app.json("up", "--yes");
  expect(quiet.code, quiet.text).toBe(0);
  expect(quiet.events.find(({ type }) => type === "plan").plan).toMatchObject({ hasChanges: false });
  expect([...stepsIn(quiet), ...cloud.transcript(before)]).toEqual([]);
  expect(await app.states()).toEqual({
    "web 2": "live",
    "web 1": "kept",
    "workers[a] 1": "live",
    "workers[b] 1": "live",
  });
  const { history } = (await app.json("history")).last;
  expect(history.flatMap(({ units }) => units.flatMap(({ why }) => why))).toContain("site/index.html changed");

  // The servers here are only records, so the retire step has no host to reach.
  const back = await app.json("rollback", "web", "--yes", "--skip-retire", "web");
  expect(back.code, back.text).toBe(0);
  expect(stepsIn(back).map(({ output }) => output)).toEqual(["verified 1", "activated 1"]);
  expect(cloud.serving().name).toMatch(/^web-dev-1-/);
});
