// What units promise, judged by what the cloud saw. Each block is the life of one stack, so its tests run in order.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

/** A stack for the enclosing block. Its program reads `v`, which `set` changes, and `note` leaves a line in steps.log. */
function stack(entry, source, first) {
  const values = { ...first };
  const it = {
    set(changes) {
      it.app.write({ "v.json": JSON.stringify(Object.assign(values, changes)) });
    },
    /** `calls` has "web 2" for a generation's name, and `notes` is what the steps of this run noted. */
    async run(code, ...args) {
      const log = join(it.app.folder, "steps.log");
      rmSync(log, { force: true });
      const from = it.cloud.log.length;
      const ended = await it.app.run(...args, "--yes");
      expect(ended.code, ended.text).toBe(code);
      return {
        text: ended.text,
        calls: it.cloud.transcript(from).map((call) => call.replace(/-dev-(\d+)-[0-9a-f]{6}/, " $1")),
        notes: existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").sort() : [],
      };
    },
    named: (prefix) => it.cloud.resources().filter(({ name }) => name.startsWith(prefix)),
  };
  beforeAll(async () => {
    it.cloud = await Cloud.start({ bare: true });
    it.app = deployment(it.cloud, { [entry]: source }, unchecked(it.cloud.env));
    it.set({});
  });
  afterAll(() => it.cloud.stop());
  return it;
}

const commonJs = `
const fs = require("node:fs");
const pulumi = require("@pulumi/pulumi");
const lab = require("@changeover/lab");
const { Unit, call, defineAction } = require("changeover");
const v = require("./v.json");
const note = defineAction("note", (text) => fs.appendFileSync("steps.log", text + "\\n"));
const slowly = () => fs.promises.readFile("v.json").then(() => new Promise((resolve) => setTimeout(resolve, 200)));
`;

function expectInOrder(calls, ...expected) {
  expect(calls.filter((call) => expected.includes(call))).toEqual(expected);
}

describe.runIf(allCases)("several units in a CommonJS program", () => {
  const it = stack(
    "index.js",
    `${commonJs}
    const unit = (name, inputs, opts) => new Unit(name, { inputs, build(gen) {
      const vm = new lab.Server("vm", { name: gen.name, userData: inputs.db }, { parent: gen });
      gen.provision("install", note("install " + name + " " + gen.number));
      gen.retire("drain", note("drain " + name + " " + gen.number));
      return { id: vm.id };
    } }, opts);
    const db = unit("db", { version: v.db });
    unit("direct", { db: db.outputs.id });
    const link = new lab.Thing("link", { value: db.outputs.id });
    unit("indirect", { db: link.value });
    unit("after", {}, { dependsOn: [db] });
    if (v.lone) unit("lone", {});

    class Site extends pulumi.ComponentResource {
      constructor(name, { label }, opts) {
        super("acme:index:Site", name, {}, opts);
        this.vm = new lab.Server(name + "-vm", { name: label }, { parent: this });
        new lab.DnsRecord(name + "-dns", { name: "dns-" + label, value: this.vm.address }, { parent: this });
        this.registerOutputs();
      }
    }
    const web = new Unit("web", { inputs: { release: v.web }, build(gen) {
      const { vm } = new Site("site", { label: gen.name }, { parent: gen });
      vm.id.apply(async () => { await slowly(); new lab.Thing("late", { name: "late-" + gen.name }, { parent: gen }); });
      return { id: vm.id };
    } });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    new lab.Thing("plain").id.apply(async () => { await slowly(); new lab.Thing("late outside"); });`,
    { db: 1, web: 1, lone: true },
  );

  test("are built side by side, and a reader only after what it reads", async () => {
    const held = [/^db-/, /^lone-/, /^web-/].map((name) => it.cloud.faults.pause({ op: "create", name }));
    const running = it.run(0, "up");
    await Promise.race([Promise.all(held.map(({ reached }) => reached)), running]);
    const meanwhile = it.cloud.calls({ type: "Server" }).map(({ outcome }) => outcome);
    it.cloud.faults.clear();
    const { calls } = await running;

    expect(meanwhile).toEqual(["pending", "pending", "pending"]);
    expectInOrder(calls, "create Server db 1", "create Server direct 1");
    expectInOrder(calls, "create Server db 1", "create Thing link", "create Server indirect 1");
    expectInOrder(calls, "create Server db 1", "create Server after 1");
    expectInOrder(calls, "create Thing late-web 1", "create FloatingIp ip");
    expectInOrder(calls, "create DnsRecord dns-web 1", "create FloatingIp ip");
    expect(calls).toContain("create Thing late outside");
  });

  test("carry a change on to the units that read it, and `replace` rebuilds one that has none", async () => {
    it.set({ db: 2 });
    const { calls, notes, text } = await it.run(0, "replace", "web");

    const changed = ["db", "direct", "indirect"];
    expect(notes).toEqual([...changed.map((name) => `drain ${name} 1`), ...changed.map((name) => `install ${name} 2`)]);
    expectInOrder(
      calls,
      "create Server db 2",
      "create Server direct 2",
      "delete Server direct 1",
      "delete Server db 1",
    );
    expectInOrder(calls, "update Thing link", "create Server indirect 2", "delete Server indirect 1");
    expectInOrder(calls, "create Thing late-web 2", "update FloatingIp ip", "delete Thing late-web 1");
    expectInOrder(calls, "update FloatingIp ip", "delete DnsRecord dns-web 1", "delete Server web 1");
    expect(calls).toHaveLength(14);
    expect(text).toContain("db 1 → 2: inputs.version changed");
    expect(text).toContain("indirect 1 → 2: it reads db");
    expect(text).toMatch(/link .*update value/);
  });

  test("keep the whole old generation when one resource of the new one fails", async () => {
    it.set({ web: 2 });
    it.cloud.faults.fail({ op: "create", type: "DnsRecord" }, "the zone is read-only");
    const { calls, text } = await it.run(1, "up");

    expect(calls.filter((call) => !call.includes("late-web 3"))).toEqual([
      "create Server web 3",
      "create DnsRecord dns-web 3 (failed)",
    ]);
    expect(text).toMatch(/the zone is read-only.*at index.js:\d+/s);
  });

  test("build nothing when the program is reverted, retire when they leave it, and are otherwise quiet", async () => {
    it.set({ web: 1, lone: false });
    const { calls, notes } = await it.run(0, "up");

    const sure = calls.filter((call) => call !== "delete Thing late-web 3");
    expect(sure.sort()).toEqual(["delete Server lone 1", "delete Server web 3"]);
    expect(it.named("late-web-dev-3")).toEqual([]);
    expect(notes).toEqual(["drain lone 1"]);
  });
});

describe("a TypeScript program", () => {
  const oddNames = ["a::b", "a$b", "a*", "a b", "сайт 🚀"];
  const it = stack(
    "index.ts",
    `import * as fs from "node:fs";
    import * as pulumi from "@pulumi/pulumi";
    import * as lab from "@changeover/lab";
    import { Unit, call, defineAction, type Generation } from "changeover";
    import v from "./v.json";

    const note = defineAction("note", ({ text }: { text: string; password?: string }) => fs.appendFileSync("steps.log", text + "\\n"), {
      fingerprint: ({ text }) => text,
    });
    const unit = (name: string, build: (gen: Generation) => unknown, inputs?: unknown) => new Unit(name, { inputs, build });
    const thing = (gen: Generation, args = {}, opts = {}) => new lab.Thing("it", { name: gen.name, ...args }, { parent: gen, ...opts });

    unit("resource", (gen) => void thing(gen, { value: v.n }));
    unit("argument", (gen) => void (thing(gen), gen.provision("run", note({ text: "argument " + v.n }))));
    unit("steady", (gen) => {
      thing(gen, { value: v.n, key: v.unstable ? String(pulumi.runtime.isDryRun()) : "true" }, { ignoreChanges: ["value"] });
      gen.provision("run", note({ text: "steady", password: pulumi.secret("password " + v.n) }), { timeout: v.n + "m", retries: v.n });
      gen.verify("check " + v.n, call({ n: v.n }, () => true));
      gen.retire("drain", note({ text: "drain as of " + v.n }));
    });
    for (const name of ${JSON.stringify(oddNames)}) {
      const odd = unit(name, (gen) => ({ id: thing(gen, { value: name }).id }), name === "a*" ? 1 : v.n);
      new lab.DnsRecord("to " + encodeURIComponent(name), { name, value: odd.outputs.id });
    }

    const provider = new lab.Provider("explicit");
    new Unit("explicit", { inputs: v.n, build: (gen) => void thing(gen) }, { providers: [provider] });

    class FileProvider implements pulumi.dynamic.ResourceProvider {
      async create({ path }: { path: string }) {
        const write = () => require("node:fs").writeFileSync(path, "");
        write();
        return { id: path, outs: { path } };
      }
      async delete(id: string) { require("node:fs").rmSync(id); }
    }
    unit("dynamic", (gen) => void new pulumi.dynamic.Resource(new FileProvider(), "file", { path: "file-" + gen.number }, { parent: gen }), v.dynamic);

    const guarded = new Unit("guarded", { inputs: v.n, build(gen) {
      const vm = new lab.Server("vm", { name: gen.name }, { parent: gen });
      gen.verify("allowed", call({ address: vm.address }, ({ address }) => fs.readFileSync("allowed", "utf8").includes(address)));
      return { address: vm.address };
    } });
    new lab.Thing("allow", { value: guarded.candidates.apply((all) => all.map(({ address }) => address)) })
      .value.apply((addresses) => pulumi.runtime.isDryRun() || fs.writeFileSync("allowed", String(addresses)));`,
    { n: 1, dynamic: 1 },
  );
  let second = {};

  beforeAll(async () => {
    await it.run(0, "up");
    it.set({ n: 2, dynamic: 2 });
    second = await it.run(0, "up");
  });

  test("gets a new generation for a resource that its provider could update, and for a provision argument", () => {
    expectInOrder(second.calls, "create Thing resource 2", "delete Thing resource 1");
    expectInOrder(second.calls, "create Thing argument 2", "delete Thing argument 1");
    expect(second.text).toContain("resource 1 → 2: it.value changed");
    expect(second.text).toContain("argument 1 → 2: provision.run changed");
  });

  test("gets none for credentials, timeouts, retries, checks, retire steps or ignoreChanges", () => {
    expect(second.calls.filter((call) => call.includes("steady"))).toEqual([]);
    expect(second.notes).toEqual(["argument 2"]);
  });

  test.each(oddNames)("can name a unit %j", (name) => {
    const things = it.cloud.resources("Thing").filter(({ inputs }) => inputs.value === name);
    expect(things.map((thing) => thing.name)).toEqual([expect.stringMatching(name === "a*" ? /-1-/ : /-2-/)]);
    expect(it.cloud.resources("DnsRecord").find((record) => record.name === name).inputs.value).toBe(things[0].id);
  });

  test("can use an explicit provider", async () => {
    const { resources } = JSON.parse((await it.app.pulumi("stack", "export")).stdout).deployment;
    const made = resources.filter(({ inputs }) => inputs?.name?.startsWith("explicit-"));
    expect(made).toMatchObject([
      { id: it.named("explicit-dev-2")[0].id, provider: expect.stringContaining("::explicit::") },
    ]);
  });

  test("can use a dynamic provider", () => {
    expect(["file-1", "file-2"].filter((file) => existsSync(join(it.app.folder, file)))).toEqual(["file-2"]);
  });

  test("lets a candidate into an allow-list before it is verified, and takes its predecessor out", () => {
    const [old, current] = it.cloud.calls({ op: "create", name: /^guarded-/ });
    const lists = it.cloud.calls({ name: "allow" }).map(({ inputs }) => inputs.value);
    expect(lists.map((list) => list.length)).toEqual([1, 2, 1]);
    expect(lists[1]).toEqual([...lists[0], ...lists[2]]);
    expect(lists[2]).toEqual([it.cloud.server(current.name).address]);
    expect(it.named(old.name)).toEqual([]);
  });

  test("is stopped before a value that differs between preview and update changes a live generation", async () => {
    it.set({ unstable: true, dynamic: 3 });
    const { calls, text } = await it.run(1, "up");

    expect(calls).toEqual([]);
    expect(text).toContain("steady 1 is not what it was in the plan (it.key changed)");
  });
});

describe.runIf(allCases)("a switch", () => {
  const it = stack(
    "index.js",
    `${commonJs}
    const web = new Unit("web", { inputs: { release: v.web }, build(gen) {
      const vm = new lab.Server("vm", { name: v.name ?? gen.name }, { parent: gen });
      return { id: vm.id, address: vm.address };
    } });
    const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
    web.outputs.address.apply(async (value) => { await slowly(); new lab.DnsRecord("dns", { name: "www", value }); });
    web.confirm("public", call(ip.address, () => v.works), { retries: 0 });`,
    { web: 1, works: true, name: "fixed" },
  );
  const pointsAt = () => it.cloud.server(it.cloud.resources("DnsRecord")[0].inputs.value).name;

  beforeAll(() => it.run(0, "up"));

  test("does not begin when a fixed name collides, and the error points to gen.name", async () => {
    it.set({ web: 2 });
    const { calls, text } = await it.run(1, "up");

    expect(calls).toEqual(["create Server fixed (failed)"]);
    expect(text).toContain("Name the resource with gen.name.");
  });

  test("is undone by a failed confirm step, for a reader that an apply declares too", async () => {
    it.set({ name: undefined, works: false });
    const { calls, text } = await it.run(1, "up");

    expect(calls.filter((call) => call.includes("Dns"))).toEqual(["update DnsRecord www", "update DnsRecord www"]);
    expect(calls.at(-1)).toBe("delete Server web 3");
    expect([it.cloud.serving().name, pointsAt()]).toEqual(["fixed", "fixed"]);
    expect(text).toMatch(/dns .*: delete, unless an apply declares it again/);
  });

  test('is tried again when the cloud answers "pending event"', async () => {
    it.set({ works: true });
    it.cloud.faults.fail({ op: "update", type: "FloatingIp" }, "Droplet already has a pending event");
    const { calls } = await it.run(0, "up");

    expect(calls.filter((call) => !call.includes("Dns"))).toEqual([
      "create Server web 4",
      "update FloatingIp ip (failed)",
      "update FloatingIp ip",
      "delete Server fixed",
    ]);
    expect(pointsAt()).toBe(it.cloud.serving().name);
  });
});
