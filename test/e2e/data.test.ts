import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

const program = `
  const { inPlace } = require("changeover");
  new Unit("db", {
    update: inPlace(),
    build: (gen) => ({ id: new lab.Server("vm", { name: gen.name }, { parent: gen }).id }),
  });
  new Unit("files", { build: (gen) => void new lab.Volume("data", { name: gen.name }, { parent: gen }) });
  new Unit("kept", {
    maxAge: "7d",
    build: (gen) => void new lab.Volume("archive", { name: gen.name }, { parent: gen, retainOnDelete: true }),
  });`;

test.runIf(allCases)("what a failed destroy leaves of data goes back to work", { timeout: 900_000 }, async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(cloud, program);
  const stores = () => [...cloud.servers(), ...cloud.resources("Volume")].map(({ id }) => id);
  await app.up();
  const before = stores();

  cloud.faults.fail({ op: "delete" }, "The API is down", { times: Infinity });
  expect((await app.run("destroy", "--yes")).code).toBe(1);
  cloud.faults.clear();
  const { text } = await app.up();
  expect(text).toContain("db 1: in place; it had begun to retire");
  expect(stores()).toEqual(expect.arrayContaining(before));
  expect(cloud.servers()).toHaveLength(1);
  expect((await app.run("preview", "--expect-no-changes")).code).toBe(0);

  expect((await app.run("destroy", "--yes")).code).toBe(0);
  expect(cloud.servers()).toEqual([]);
});
