import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const example = (name) => readFileSync(new URL(`../../examples/${name}/index.ts`, import.meta.url), "utf8");

test("zero, one, zero: the data is prepared in one run, and the service scales down after a failure too", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, { "index.ts": example("zero-one-zero") });

  const seeded = await app.run("run", "seed", "--arg", "rows=3", "--yes");
  expect(seeded.code, seeded.text).toBe(0);
  expect(cloud.servers()).toEqual([]);

  const failed = await app.run("run", "seed", "--arg", "rows=0", "--yes");
  expect(failed.code, failed.text).toBe(1);
  expect(failed.text).toContain('step "load data" failed');
  expect(cloud.calls({ op: "create", type: "Server" })).toHaveLength(2);
  expect(cloud.servers()).toEqual([]);

  const [volume] = cloud.resources("Volume");
  const reader = await cloud.createServer("reader", { volumeIds: [volume.id] });
  expect(await reader.readFile("/mnt/data/rows")).toBe("1\n2\n3\n");
});
