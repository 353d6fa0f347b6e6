import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { warningsFor } from "../../src/core/planning/plan-of.js";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { inlineStack } from "../support/lab-pulumi.js";
import { sketch } from "../support/sketch.js";

const lab = createRequire(import.meta.url)("../../build/lab/sdk/index.js");

test.runIf(allCases)(
  "a plain stack's server becomes generation 1, is renamed, and is then replaced like any other",
  async () => {
    const cloud = await startCloud({ bare: true });
    const plain = await inlineStack(cloud, async () => {
      const vm = new lab.Server("vm", { name: "legacy", image: "debian-12" });
      new lab.Thing("disk", { name: "disk", value: vm.id }, { parent: vm });
      new lab.FloatingIp("ip", { serverId: vm.id });
    });
    await plain.up();
    const app = sketch(
      cloud,
      `const { name = "web", aliases, image = "debian-12", adopt = true } = settings;
    const web = new Unit(name, {
      adopt,
      build(gen) {
        const first = gen.number === 1;
        const vm = new lab.Server("vm", { name: first ? "legacy" : "new", image }, { parent: gen });
        new lab.Thing("disk", { name: first ? "disk" : "new", value: vm.id }, { parent: vm });
        for (const phase of ["provision", "verify", "activate", "retire"]) gen[phase](phase, note(phase + " " + gen.number), once);
        return { id: vm.id };
      },
    }, { aliases });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });`,
    );
    const before = cloud.log.length;

    app.set({ image: "debian-13" });
    expect((await app.up(2)).text).toMatch(/web cannot adopt lab:index:Server "vm": vm.image changed/);

    app.set({ failing: ["verify 1"] });
    const failed = await app.up(1);
    expect(failed.text).toMatch(/not looked at in this run\s+web 1 +live/);

    app.set({});
    await app.up();
    expect(app.notes()).toEqual(["verify 1", "verify 1"]);

    app.set({ name: "site", aliases: [{ name: "web" }], adopt: false });
    expect((await app.up()).text).toContain("renamed from web");
    expect(await app.states()).toEqual({ "site 1": "live" });
    expect(cloud.transcript(before)).toEqual([]);
    expect(app.notes()).toEqual([]);

    app.set({ name: "site", adopt: false, image: "debian-13" });
    expect((await app.up()).calls).toEqual([
      "create Server new",
      "create Thing new",
      "update FloatingIp ip",
      "delete Thing disk",
      "delete Server legacy",
    ]);
    expect(app.notes()).toEqual(["provision 2", "verify 2", "activate 2", "verify 2", "retire 1"]);
  },
);

test.runIf(allCases)("a unit's server leaves for plain Pulumi by an alias", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(
    cloud,
    `const web = new Unit("web", { build: (gen) => new lab.Server("vm", { name: "kept" }, { parent: gen }).id });
    new lab.FloatingIp("ip", { serverId: web.outputs });`,
  );
  await app.up();
  const [{ urn }] = cloud.calls({ type: "Server" });
  const before = cloud.log.length;

  // The command would retire the unit, and then find its server under another name.
  app.rewrite(`const vm = new lab.Server("vm", { name: "kept" }, { aliases: [${JSON.stringify(urn)}] });
    new lab.FloatingIp("ip", { serverId: vm.id });`);
  expect((await app.up(2)).text).toContain("pulumi up");

  const plain = await inlineStack(cloud, async () => {
    const vm = new lab.Server("vm", { name: "kept" }, { aliases: [urn] });
    new lab.FloatingIp("ip", { serverId: vm.id });
  });
  await plain.up();
  expect(cloud.transcript(before)).toEqual([]);
  expect(JSON.stringify(await plain.exportStack())).not.toContain("changeover:");
});

test("the plan warns of what should outlive a unit's servers", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(
    cloud,
    `
    new lab.Volume("outside");
    new Unit("web", {
      build(gen) {
        new lab.Server("vm", {}, { parent: gen });
        new lab.Volume("data", {}, { parent: gen });
        new lab.FloatingIp("ip", {}, { parent: gen });
      },
    });`,
  );
  const { warnings } = (await app.json("preview")).last.plan;
  expect(warnings.sort()).toEqual([
    expect.stringMatching(/^lab:index:FloatingIp "ip" \(index.js:\d+.*\) is inside a unit, so each generation/),
    expect.stringMatching(/^lab:index:Volume "data" \(index.js:\d+.*\) is inside a unit, so each generation/),
  ]);
});

test.each([
  ["digitalocean:index/reservedIpAssignment:ReservedIpAssignment", "can detach the address"],
  ["hcloud:index/floatingIpAssignment:FloatingIpAssignment", "can detach the address"],
  ["aws:ec2/eipAssociation:EipAssociation", "can detach the address"],
  ["digitalocean:index/databaseCluster:DatabaseCluster", "the old one is deleted"],
  ["linode:index/databasePostgresqlV2:DatabasePostgresqlV2", "the old one is deleted"],
  ["aws:rds/instance:Instance", "the old one is deleted"],
  ["aws:s3/bucket:Bucket", "the old one is deleted"],
  ["aws:ebs/volume:Volume", "the old one is deleted"],
  ["aws:ec2/instance:Instance", undefined],
  ["digitalocean:index/volumeAttachment:VolumeAttachment", undefined],
])("%s inside a unit: %s", (type, warning) => {
  const urn = `urn:pulumi:dev::app::changeover:index:Unit$changeover:web:Generation1$${type}::it`;
  const registrations = new Map([[urn, { urn, kind: "custom", needs: [] }]]);
  expect(warningsFor({ steps: new Map(), registrations })).toEqual(warning ? [expect.stringContaining(warning)] : []);
});
