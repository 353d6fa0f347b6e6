import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

const example = (name) => readFileSync(new URL(`../../examples/${name}/index.ts`, import.meta.url), "utf8");

test.runIf(allCases)(
  "zero, one, zero: the data is prepared in one run, and the service scales down after a failure too",
  async () => {
    const cloud = await startCloud();
    const app = deployment(cloud, { "index.ts": example("zero-one-zero") }, unchecked(cloud.env));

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
  },
);

test.runIf(allCases)(
  "a security group that is in use is swapped by one command, whether it was imported or is a unit",
  async () => {
    const cloud = await startCloud({ bare: true });
    const legacy = await cloud.create("SecurityGroup", { name: "legacy" });
    const app = deployment(
      cloud,
      {
        "index.ts": `
      import * as lab from "@changeover/lab";
      const { id } = new lab.SecurityGroup("legacy", { name: "legacy" }, { import: "${legacy.id}" });
      new lab.Rule("legacy-http", { securityGroupId: id, port: 80 });
      new lab.Server("service", { name: "service", securityGroupIds: [id] });`,
      },
      unchecked(cloud.env),
    );
    await app.up();
    const kinds = ({ calls }) => calls.map((line) => line.split(" ").slice(0, 2).join(" "));
    const times = (count, line) => Array(count).fill(line);
    const swap = (rules, oldRules) => [
      ...["create SecurityGroup", ...times(rules, "create Rule"), "update Server"],
      ...[...times(oldRules, "delete Rule"), "delete SecurityGroup"],
    ];

    app.write({ "index.ts": example("security-group") });
    expect(kinds(await app.up())).toEqual(swap(2, 1));
    await app.pulumi("config", "set", "ports", "[443]");
    expect(kinds(await app.up())).toEqual(swap(1, 2));
    expect(cloud.resources("Server")[0].inputs.securityGroupIds).toEqual(
      cloud.resources("SecurityGroup").map(({ id }) => id),
    );
  },
);
