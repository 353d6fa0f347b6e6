// Going back, for every kind of reader at once, judged by what the cloud has. Each block is the life of one stack.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { Cloud, startCloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

const named = (cloud, type, name) => cloud.resources(type).find((resource) => resource.name === name);
const serverNames = (cloud) => cloud.servers().map(({ name }) => name);

describe("every kind of reader", () => {
  let cloud: Cloud;
  let app: ReturnType<typeof sketch>;
  const program = `
    const { release, field = "id", ttl = 2, zone = "a" } = settings;
    pulumi.runtime.registerResourceTransform(({ type, props, opts }) =>
      type === "lab:index:Server" ? { props: { ...props, tags: [props.name.toUpperCase()] }, opts } : undefined);
    let escaped;
    const web = new Unit("web", {
      keepPrevious: "1h",
      inputs: { release },
      build(gen) {
        const vm = new lab.Server("vm", { name: "web-" + gen.number }, { parent: gen });
        escaped = vm.name;
        gen.handOver("unmount", require("changeover").local.run("true"));
        return { [field]: vm.id, address: vm.address };
      },
    });
    const serverId = web.outputs[field];
    new lab.FloatingIp("moved", { name: "moved", serverId });
    new lab.StaticIp("static", { name: "static", serverId });
    new lab.FloatingIpAssociation("association", { floatingIpId: new lab.FloatingIp("shared", { name: "shared" }).id, serverId });
    new lab.BalancerTarget("target", { loadBalancerId: new lab.LoadBalancer("balancer", { name: "balancer" }).id, serverId });
    new lab.VolumeAttachment("disk", { volumeId: new lab.Volume("data", { name: "data" }).id, serverId }, { deleteBeforeReplace: true });
    new lab.DnsRecord("*", { name: "*", value: web.outputs.address, ttl });
    new lab.DnsRecord("mail", { name: "mail", value: "mx." + zone });
    new lab.Thing("rewritten", { key: "k", rewrite: true, value: serverId });
    web.outputs.address.apply((value) => void new lab.Thing("for " + value, { name: "for-" + value, value }));
    web.confirm("confirm", note("confirm"), once);
    exports.server = escaped;`;

  /** The server that each reader is on. */
  function whereabouts() {
    const byId = (id) => cloud.server(id).name;
    return {
      moved: named(cloud, "FloatingIp", "moved").holder?.name,
      static: named(cloud, "FloatingIp", "static").holder?.name,
      shared: named(cloud, "FloatingIp", "shared").holder?.name,
      balancer: cloud
        .targets()
        .map(({ name }) => name)
        .join(),
      volume: named(cloud, "Volume", "data").holder?.name,
      record: byId(named(cloud, "DnsRecord", "*").inputs.value),
      declaredInApply: cloud
        .resources("Thing")
        .filter(({ name }) => name.startsWith("for-"))
        .map(({ inputs }) => byId(inputs.value))
        .join(),
    };
  }
  const allOn = (name) => expect(Object.values(whereabouts())).toEqual(Array(7).fill(name));
  const output = async () => (await app.pulumi("stack", "output", "server")).stdout.trim();

  beforeAll(async () => {
    cloud = await Cloud.start({ bare: true });
    app = sketch(cloud, program);
    await app.up();
  });
  afterAll(() => cloud.stop());

  test("has left the old server before a confirm step, and ends as it was when that fails", async () => {
    const settings = { release: 2, field: "serverId", ttl: 1, failing: ["confirm"] };
    app.notes();
    app.set({ ...settings, waiting: "confirm" });
    const running = app.up(1);
    await Promise.race([app.reached("confirm"), running]);
    allOn("web-2");
    app.set(settings);
    const { calls, text } = await running;

    allOn("web-1");
    expect(named(cloud, "DnsRecord", "*").inputs.ttl).toBe(2);
    expect(calls.filter((call) => /mail|(create|delete) Thing rewritten/.test(call))).toEqual([]);
    expect(serverNames(cloud)).toEqual(["web-1"]);
    expect(text).toMatch(/Serving now\s+web 1 +live/);
    expect(await output()).toBe("web-1");
  });

  test.runIf(allCases)("is shown by rollback and moved by it, with no edit that was never applied", async () => {
    app.set({ release: 3 });
    await app.up();
    allOn("web-3");
    expect(await output()).toBe("web-3");

    app.set({ release: 3, ttl: 1, zone: "b" });
    const { code, text, events } = await app.json("rollback", "web", "--yes");
    expect(code, text).toBe(0);
    const { resources } = events.find(({ type }) => type === "plan").plan;
    expect(resources).toContainEqual(expect.objectContaining({ name: "*", action: "update", properties: ["value"] }));
    expect(resources).toContainEqual(expect.objectContaining({ name: "disk", action: "replace" }));
    expect(resources.map(({ name }) => name)).not.toContain("mail");
    allOn("web-1");
    expect([named(cloud, "DnsRecord", "*").inputs.ttl, named(cloud, "DnsRecord", "mail").inputs.value]).toEqual([
      2,
      "mx.a",
    ]);
    expect(cloud.calls({ op: "create", name: "rewritten" })).toHaveLength(1);
    expect(serverNames(cloud)).toEqual(["web-1"]);
  });

  test.runIf(allCases)(
    "ends as it was when the switch fails halfway, with a volume that was detached first",
    async () => {
      const old = cloud.server("web-1").id;
      cloud.faults.fail(
        { op: "create", type: "VolumeAttachment", where: ({ inputs }) => inputs.serverId !== old },
        "no slot",
        { times: Infinity },
      );
      app.set({ release: 4 });
      await app.up(1);
      allOn("web-1");
      expect(serverNames(cloud)).toEqual(["web-1"]);
    },
  );
});

test.runIf(allCases)(
  "a unit's first generation goes back to what its readers had, and a unit that shares nothing goes on",
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = sketch(
      cloud,
      `const unit = (name) => {
      const made = new Unit(name, {
        inputs: { release: settings.release },
        build: (gen) => ({ id: new lab.Server("vm", { name: name + "-" + gen.number }, { parent: gen }).id }),
      });
      made.confirm("confirm", note("confirm " + name), once);
      return made.outputs.id;
    };
    const serverId = settings.release === 1 ? new lab.Server("plain", { name: "plain" }).id : unit("web");
    new lab.FloatingIp("ip", { name: "ip", serverId });
    if (settings.release > 1) new lab.DnsRecord("new", { name: "new", value: serverId });
    exports.other = new lab.FloatingIp("other", { name: "other", serverId: unit("other") }).serverId;`,
    );
    await app.up();
    app.set({ release: 2, failing: ["confirm web"] });
    const { calls } = await app.up(1);

    expect(["ip", "other"].map((name) => named(cloud, "FloatingIp", name).holder.name)).toEqual(["plain", "other-2"]);
    expect(calls.filter((call) => call === "update FloatingIp other")).toHaveLength(1);
    expect(serverNames(cloud).sort()).toEqual(["other-2", "plain"]);
    expect(cloud.resources("DnsRecord")).toEqual([]);
    expect((await app.pulumi("stack", "output", "other")).stdout.trim()).toBe(cloud.server("other-2").id);
  },
);

test.runIf(allCases)(
  "a switch keeps to its plan: odd names, an alias, a .get() of what is gone, and a late change",
  async () => {
    const cloud = await startCloud({ bare: true });
    const [first, second] = [
      await cloud.create("Thing", { name: "image-1" }),
      await cloud.create("Thing", { name: "image-2" }),
    ];
    const app = sketch(
      cloud,
      `const { release, image, records } = settings;
    const key = new lab.Thing("key", { name: "key-" + release });
    const shared = new lab.Thing(release === 1 ? "old name" : "new name", { name: "shared" }, { aliases: [{ name: "old name" }].slice(0, release - 1) });
    const web = new Unit("web", {
      keepPrevious: "1h",
      build(gen) {
        const tags = [key.id, shared.id, lab.Thing.get("image", image, { parent: gen }).name];
        return { address: new lab.Server("vm", { name: "web-" + gen.number, tags }, { parent: gen }).address };
      },
    });
    for (const name of records) new lab.DnsRecord(name, { name, value: name === "mail" ? "mx" : web.outputs.address });
    new lab.Thing("late", { name: "late", value: settings.late ? String(pulumi.runtime.isDryRun()) : "true" });`,
    );
    app.set({ release: 1, image: first.id, records: ["www", "mail", "*"] });
    await app.up();
    await cloud.delete(first.id);

    const settings = { release: 2, image: second.id, records: ["www", "mail"] };
    app.set(settings);
    const { calls } = await app.up();
    expect(calls.toSorted()).toEqual([
      "create Server web-2",
      "create Thing key-2",
      "delete DnsRecord *",
      "update DnsRecord www",
    ]);

    app.set({ ...settings, late: true });
    const stopped = await app.up(1);
    expect(stopped.text).toContain('"late" is not what it was in the plan (value changed)');
    expect(stopped.calls).toEqual([]);
  },
);

test.runIf(allCases)("an in-place change rebuilds a unit that reads it only if its outputs change", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(
    cloud,
    `const { inPlace } = require("changeover");
    const port = defineAction("port", ({ port }) => port);
    const db = new Unit("db", {
      update: inPlace(),
      build: (gen) => ({ port: gen.provision("tune", port({ port: settings.port ?? 1, release: settings.release })) }),
    });
    new Unit("web", { build: (gen) => void new lab.Thing("it", { name: "web-" + gen.number, value: db.outputs.port }, { parent: gen }) });`,
  );
  await app.up();
  app.set({ release: 2 });
  expect((await app.up()).calls).toEqual([]);
  app.set({ release: 2, port: 2 });
  expect((await app.up()).calls).toEqual(["create Thing web-2", "delete Thing web-1"]);
});
