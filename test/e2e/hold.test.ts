// Nothing that a kept generation depends on is deleted or changed, and the checkpoint stays valid.
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

/** Pulumi finds the checkpoint valid, and it lists exactly what the cloud has, but for `foreign`. */
async function expectInStep(cloud, app, foreign: string[] = []) {
  const [loaded, exported] = await Promise.all([app.pulumi("stack", "output"), app.pulumi("stack", "export")]);
  expect(loaded).toMatchObject({ code: 0 });
  const { resources, pending_operations = [] } = JSON.parse(exported.stdout).deployment;
  const managed = resources.filter(({ type, external }) => type.startsWith("lab:") && !external).map(({ id }) => id);
  expect([...managed, ...foreign].sort()).toEqual(
    cloud
      .resources()
      .map(({ id }) => id)
      .sort(),
  );
  expect(pending_operations).toEqual([]);
}

const names = (cloud, type) =>
  cloud
    .resources(type)
    .map(({ name }) => name)
    .sort();

test("a kept generation keeps the plain resources that it uses, when they are replaced or removed", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(
    cloud,
    `const { release, keep, first = 1 } = settings;
    const key = new lab.Thing("key", { name: "key-" + release });
    const extra = release === 1 ? new lab.Thing("extra", { name: "extra" }) : undefined;
    const eager = new lab.Thing("eager", { name: "eager", key: String(first), deleteBeforeReplace: true });
    if (release === 1) new lab.Thing("unused", { name: "unused" });
    new lab.DnsRecord("unrelated", { name: "unrelated", value: String(release) });
    const web = new Unit("web", {
      keepPrevious: keep,
      build(gen) {
        const tags = [key.id, eager.id, ...(extra ? [extra.id] : [])];
        return { id: new lab.Server("vm", { name: "web-" + gen.number, tags }, { parent: gen }).id };
      },
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    web.confirm("confirm", note("confirm"), once);`,
  );
  await app.up();

  app.set({ release: 2, keep: "1h" });
  await app.up();
  expect(names(cloud, "Thing")).toEqual(["eager", "extra", "key-1", "key-2"]);
  expect(names(cloud, "Server")).toEqual(["web-1", "web-2"]);
  await expectInStep(cloud, app);
  const again = await app.up();
  expect(again.calls).toEqual([]);
  expect(again.text).not.toMatch(/: delete/);

  app.set({ release: 2, keep: "1h", first: 2 });
  const refused = await app.up(2);
  expect(refused.text).toMatch(/"eager" would be deleted before its replacement exists, and web \d depends on it/);
  expect(refused.calls).toEqual([]);

  // Going back must not delete the key of the generation that it goes back to.
  app.set({ release: 3, keep: "1h", failing: ["confirm"] });
  await app.up(1);
  expect(cloud.serving().name).toBe("web-2");
  expect(names(cloud, "Thing")).toEqual(expect.arrayContaining(["extra", "key-1", "key-2"]));
  await expectInStep(cloud, app);

  app.set({ release: 3 });
  await app.up();
  expect(names(cloud, "Thing")).toEqual(["eager", "key-3"]);
  expect(names(cloud, "Server")).toEqual(["web-4"]);
  await expectInStep(cloud, app);
});

test.runIf(allCases)("a generation is held whatever its providers do, and whatever is declared beside it", async () => {
  const cloud = await startCloud({ bare: true });
  const found = await cloud.create("Thing", { name: "found" });
  const app = sketch(
    cloud,
    `const { release, keep } = settings;
    const version = release === 1 ? "0.9.0" : "1.0.0";
    const shared = new lab.Provider("shared", { release });
    const web = new Unit("web", {
      keepPrevious: keep,
      inputs: { release },
      build(gen) {
        const thing = (name, inputs, opts) => new lab.Thing(name, { name: name + "-" + gen.number, ...inputs }, { parent: gen, ...opts });
        thing("rewritten", { key: "k", rewrite: true });
        thing("shared", {}, { provider: shared });
        thing("own", {}, { provider: new lab.Provider("own", {}, { parent: gen }) });
        thing("versioned", {}, { version });
        thing("reading", { value: lab.Thing.get("found", "${found.id}", { parent: gen }).name });
        return { id: new lab.Server("vm", { name: "web-" + gen.number }, { parent: gen }).id };
      },
    });
    const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
    web.outputs.id.apply((id) => void new lab.DnsRecord("follows", { name: "follows", value: id }));
    class Late extends pulumi.ComponentResource {
      constructor(value) {
        super("test:index:Late", "late");
        new lab.DnsRecord("late", { name: "late", value }, { parent: this });
      }
    }
    if (release > 1) {
      new lab.Thing("trigger", { name: "trigger" }).id.apply(async (id) => {
        await new Promise((resolve) => setTimeout(resolve, 50));
        new Late(id);
      });
    }`,
  );
  const follows = () => cloud.resources("DnsRecord").find(({ name }) => name === "follows").inputs.value;
  await app.up();

  app.set({ release: 2, keep: "1h" });
  expect((await app.up()).calls.filter((call) => /-1\b/.test(call))).toEqual([]);
  expect(names(cloud, "DnsRecord")).toEqual(["follows", "late"]);
  expect(names(cloud, "Server")).toEqual(["web-1", cloud.serving().name]);
  expect(follows()).toBe(cloud.serving().id);
  await expectInStep(cloud, app, [found.id]);
  expect((await app.up()).calls).toEqual([]);

  const from = cloud.log.length;
  expect(await app.run("rollback", "web", "--yes")).toMatchObject({ code: 0 });
  expect(
    cloud
      .transcript(from)
      .filter((call) => !/^delete .*-[2-9]$/.test(call))
      .sort(),
  ).toEqual(["update DnsRecord follows", "update FloatingIp ip"]);
  expect([cloud.serving().id, follows()]).toEqual(Array(2).fill(cloud.server("web-1").id));
  expect(cloud.resources().filter(({ name }) => /-[2-9]$/.test(name))).toEqual([]);
  await expectInStep(cloud, app, [found.id]);
});

test.runIf(allCases)(
  "a provider's new version rebuilds nothing, and a provider is never replaced under a generation",
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = sketch(
      cloud,
      `const { version = "0.9.0", name = "regional", region = "north", keep } = settings;
    const provider = new lab.Provider(name, { region }, { version });
    const web = new Unit("web", {
      keepPrevious: keep,
      build(gen) {
        new lab.Thing("disk", { name: "disk-" + gen.number }, { parent: gen, version });
        gen.provision("install", note("install " + gen.number));
        return { id: new lab.Server("vm", { name: "web-" + gen.number }, { parent: gen, provider }).id };
      },
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    web.confirm("confirm", note("confirm"), once);`,
    );
    await app.up();
    app.notes();

    app.set({ version: "1.0.0" });
    expect((await app.up()).calls).toEqual([]);
    expect(app.notes()).toEqual([]);

    app.set({ version: "1.0.0", region: "south" });
    const refused = await app.up(2);
    expect(refused.text).toMatch(/"regional" would be replaced, .* no way back to web 1.*new name/s);
    expect(refused.calls).toEqual([]);

    app.set({ version: "1.0.0" });
    await app.pulumi("config", "set", "lab:region", "south");
    expect((await app.up(2)).text).toMatch(/no way back to web 1.*explicit provider/s);
    await app.pulumi("config", "rm", "lab:region");

    const moved = { version: "1.0.0", name: "southern", region: "south" };
    app.set({ ...moved, failing: ["confirm"] });
    await app.up(1);
    expect([names(cloud, "Server"), cloud.serving().name]).toEqual([["web-1"], "web-1"]);
    await expectInStep(cloud, app);

    app.set({ ...moved, keep: "1h" });
    await app.up();
    expect([names(cloud, "Server"), cloud.serving().name]).toEqual([["web-1", "web-3"], "web-3"]);
    await expectInStep(cloud, app);

    app.set(moved);
    await app.run("replace", "web", "--yes");
    expect(names(cloud, "Server")).toEqual(["web-4"]);
    await expectInStep(cloud, app);
  },
);

test.runIf(allCases)("what depends on a component waits until the unit inside it is verified", async () => {
  const cloud = await startCloud({ bare: true });
  const app = sketch(
    cloud,
    `const tier = new pulumi.ComponentResource("test:index:Tier", "tier");
    new Unit("db", { build(gen) {
      new lab.Server("vm", { name: "db-" + gen.number }, { parent: gen });
      gen.verify("check", note("check"), once);
    } }, { parent: tier });
    new lab.Thing("inside", { name: "inside" }, { parent: tier, dependsOn: [tier] });
    new lab.Thing("after", { name: "after" }, { dependsOn: [tier] });`,
  );
  app.set({ failing: ["check"] });
  await app.up(1);
  expect(names(cloud, "Thing")).toEqual(["inside"]);

  app.set({});
  await app.up();
  expect(names(cloud, "Thing")).toEqual(["after", "inside"]);
  expect((await app.up()).calls).toEqual([]);
  await expectInStep(cloud, app);
});
