// What a drill refuses, reports and cleans up. templates.test.ts has the drills that pass.
import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud, until } from "../support/lab.js";
import { drilled, stacksOf } from "../support/template.js";

const changeover = await import("../../dist/index.js");

const program = (rest, inBuild = "", options = "") => `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, local, ssh } = require("changeover");
const config = new pulumi.Config();
const { publicKey, privateKey } = lab.keyPair();
const web = new Unit("web", {
  ${options}
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    const host = { host: vm.address, user: "root", privateKey };
    gen.provision("install", ssh.run(host, "apt-get install -y nginx; echo ok >/var/www/html/index.html"));
    ${inBuild}
    return { id: vm.id, address: vm.address };
  },
});
${rest}`;

const movable = `exports.address = new lab.FloatingIp("ip", { serverId: web.outputs.id }).address;`;

async function expectNoTrace(cloud, app, stacks = []) {
  expect(await stacksOf(app)).toEqual(stacks);
  expect(readdirSync(app.folder).filter((name) => name.includes("drill"))).toEqual([]);
  expect(
    cloud.resources().filter(({ id }) => cloud.log.some((call) => call.id === id && call.urn.includes("drill-"))),
  ).toEqual([]);
}

test("a drill names all that is not its own before it creates anything", async () => {
  const cloud = await startCloud({ bare: true });
  const [address, server] = [await cloud.create("FloatingIp"), await cloud.createServer("old")];
  const app = deployment(cloud, {
    "index.js": program(
      `new lab.FloatingIpAssociation("public", { floatingIpId: config.require("address"), serverId: web.outputs.id });
      new lab.DnsRecord("www", { name: "www", value: web.outputs.address, ttl: 60 });
      new lab.Server("old", { name: "old", sshKeys: [publicKey] }, { import: "${server.id}" });`,
      `gen.activate("point", ssh.run({ ...host, host: "${server.address}" }, "true"));`,
    ),
  });
  const from = cloud.log.length;
  const { code, text } = await app.run("drill", "--yes", "--config", `address=${address.id}`);

  expect(code, text).toBe(2);
  expect(text).toMatch(/"public" has something that the drill has not made as its floatingIpId. \(index.js:\d+\)/);
  expect(text).toContain('"www" has a DNS name without');
  expect(text).toContain('"old" is imported');
  expect(text).toContain('The activate step "point" of web logs in to a host');
  expect(text).toMatch(/add( --allow (public|point)){2}$/m);
  expect(cloud.transcript(from)).toEqual([]);
  await expectNoTrace(cloud, app);
});

describe.runIf(allCases)("a drill", { timeout: 900_000 }, () => {
  test("fails on a reader that leaves a gap, and names what to use instead", async () => {
    const cloud = await startCloud();
    const gap = `exports.address = new lab.StaticIp("ip", { serverId: web.outputs.id, gapMs: 1000 }).address;`;
    const app = deployment(cloud, { "index.js": program(gap, "", 'onFailure: "stop", keepPrevious: "1h",') });
    const { code, text, load } = await drilled(
      cloud,
      app,
      () => `http://${cloud.resources("FloatingIp")[0].outputs.address}/`,
    );

    expect(code, text).toBe(1);
    expect(text).toMatch(/✗ release +\d+ +[1-9].*✗ failed release +\d.*✗ kill +\d.*✗ rollback +\d/s);
    expect(text).toMatch(
      /leaves a gap.*Use a lab.FloatingIp in its place.*\nThe drill failed. \d+ of \d+ requests failed/,
    );
    expect(text).toMatch(/longest gap was (9\d\dms|[1-9](\.\d)?s)/);
    expect(load.failures).toBeGreaterThan(0);
    await expectNoTrace(cloud, app);
  });

  test("promotes what waits for a person", async () => {
    const cloud = await startCloud();
    const app = deployment(cloud, { "index.js": program(movable, "", 'promote: "manual", keepPrevious: "1h",') });
    const { code, text } = await app.run("drill", "--yes", "--interval", "200ms");

    expect(code, text).toBe(0);
    const holders = cloud.moves.flatMap(({ to }) => /-(\d)-\w+$/.exec(to)?.[1] ?? []);
    expect(holders.join()).toBe("1,2,3,2,4,2");
  });

  test("stops at another project's volume that only an apply names, with secret settings on Pulumi Cloud", async () => {
    const cloud = await startCloud();
    const env = { ...cloud.env, ...(await cloud.startService()).env };
    const owner = deployment(
      cloud,
      {
        "Pulumi.yaml": "name: storage\nruntime: nodejs\n",
        "index.js": 'new (require("@changeover/lab").Volume)("data", { name: "data" });',
      },
      env,
    );
    await owner.up();
    const late = `const volumeId = config.requireSecret("volume");
      web.outputs.id.apply((serverId) => void new lab.VolumeAttachment("data", { volumeId, serverId }));`;
    const app = deployment(cloud, { "index.js": program(movable + late) }, env);
    await app.pulumi("stack", "init");
    await app.pulumi("config", "set", "--secret", "volume", cloud.resources("Volume")[0].id);

    const result = await changeover.drill({ cwd: app.folder, stack: "dev", env });
    expect(result).toMatchObject({ outcome: "failed", exitCode: 1, parts: [], left: [] });
    expect(result.failures[0].message).toMatch(
      /VolumeAttachment "data" names lab:index:Volume "data" of stack .*storage\/dev/,
    );
    expect(cloud.calls({ type: "VolumeAttachment" })).toEqual([]);
    await expectNoTrace(cloud, app, ["dev*"]);
  });

  test("cleans up after Ctrl-C, past protection and a failing retire step, and names what it cannot delete", async () => {
    const cloud = await startCloud();
    const more = `new lab.Thing("guarded", {}, { protect: true });
      new lab.Thing("kept", {}, { retainOnDelete: true });
      new lab.SecurityGroup("stubborn", {});`;
    const app = deployment(cloud, {
      "index.js": program(movable + more, 'gen.retire("drain", ssh.run(host, "false"));'),
    });
    cloud.faults.fail({ op: "delete", type: "SecurityGroup" }, "the cloud says no", { times: Infinity });
    const running = app.start("drill", "--yes");
    await until("the release", () => running.seen.stdout.includes("web 2  provision"), 300_000);
    running.child.kill("SIGINT");
    const { code, text } = await running.done;

    expect(code, text).toBe(4);
    expect(text).toMatch(
      /interrupted.*Left behind.*Thing kept \(\d+\): it has retainOnDelete.*SecurityGroup stubborn/s,
    );
    for (const { id } of cloud.resources()) expect(text.split("Left behind")[1]).toContain(`(${id})`);
    expect(cloud.servers()).toEqual([]);

    cloud.faults.clear();
    const [, stack] = /changeover destroy --stack (\S+) --remove +#/.exec(text);
    await changeover.destroy({ cwd: app.folder, stack, env: app.env, remove: true });
    expect(cloud.resources().map(({ name }) => name)).toEqual(["kept"]);
  });

  test("that is declined creates nothing", async () => {
    const cloud = await startCloud({ bare: true });
    const app = deployment(cloud, { "index.js": program(movable, 'gen.provision("build", local.run("true"));') });
    const plans = [];
    const result = await changeover.drill({
      cwd: app.folder,
      stack: "dev",
      env: app.env,
      approve: (plan) => !plans.push(plan),
    });

    expect(result).toMatchObject({ outcome: "declined", exitCode: 1, left: [] });
    expect(plans).toMatchObject([{ units: ["web"], url: "{address}", unseen: ['The provision step "build" of web'] }]);
    expect(plans[0].resources.map(({ name, unit }) => [name, unit])).toEqual([
      ["vm", "web"],
      ["ip", undefined],
    ]);
    expect(cloud.log).toEqual([]);
    await expectNoTrace(cloud, app);
  });
});
