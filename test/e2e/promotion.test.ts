import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";

const program = (release, { second = "echo 2", fourth = "echo 4" } = {}) => `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, http, ssh } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const web = new Unit("web", {
  inputs: { release: "${release}" },
  build(gen, { release }) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    const host = gen.host({ host: vm.address, user: "root", privateKey });
    gen.provision("one", ssh.run(host, "apt-get install -y nginx; echo 1 >>/root/steps"));
    gen.provision("two", ssh.run(host, "${second} >>/root/steps"));
    const third = gen.provision("three", ssh.run(host, "echo 3 | tee -a /root/steps"));
    gen.provision("four", ssh.run(host, "${fourth} >>/root/steps"), { onFailure: ssh.run(host, "echo the app says why") });
    const page = pulumi.interpolate\`\${release} after \${gen.previous?.release ?? "none"} \${third.stdout}\`;
    gen.provision("five", ssh.write(host, "/var/www/html/index.html", page, { mode: "644" }));
    gen.verify("page", http.get(pulumi.interpolate\`http://\${vm.address}/\`, { body: release }), { timeout: "1m" });
    return { id: vm.id, release };
  },
});
new lab.FloatingIp("ip", { serverId: web.outputs.id });
`;

test("a mended step is retried on the same server, and the candidate is promoted from another home", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, { "index.js": program("v1") });
  await app.up();
  const load = cloud.load(`http://${cloud.resources("FloatingIp")[0].outputs.address}/`, {
    timeoutMs: 30_000,
    durationMs: 900_000,
  });

  app.write({ "index.js": program("v2", { fourth: "ehco 4" }) });
  const failed = await app.up(1);
  expect.soft(failed.text).toContain("the app says why");
  expect.soft(failed.text).toContain("changeover retry web");

  if (allCases) {
    app.write({ "index.js": program("v2", { second: "echo two" }) });
    const refused = await app.run("retry", "web", "--yes");
    expect.soft([refused.code, refused.text]).toEqual([2, expect.stringMatching(/provision\.two.* changed/)]);
  }

  app.write({ "index.js": program("v2") });
  const from = cloud.log.length;
  const retried = await app.run("retry", "web", "--yes", "--no-promote");
  expect(retried.code, retried.text).toBe(0);
  expect.soft(cloud.transcript(from)).toEqual([]);
  expect.soft(retried.text).toContain("changeover promote");
  const shell = await launch(
    process.execPath,
    [cli, "ssh", "web 2", "--stack", "dev", "--", "cat", "/root/steps"],
    app.folder,
    app.env,
  ).done;
  expect.soft(shell.stdout).toBe("1\n2\n3\n4\n");

  const home = join(cloud.folder, "other-home");
  mkdirSync(home);
  const env = { ...cloud.env, HOME: home, PULUMI_HOME: join(home, ".pulumi") };
  const other = deployment(cloud, { "index.js": program("v2") }, env);
  const promoted = await other.json("promote", "--yes");
  expect(promoted.code, promoted.text).toBe(0);
  expect(promoted.last.result.status.units[0].generations).toMatchObject([{ number: 2, state: "live", mended: true }]);
  expect(cloud.transcript(from).filter((call) => call.startsWith("create"))).toEqual([]);
  const { errors, sequence } = await load.stop();
  expect({ errors, sequence }).toEqual({ errors: [], sequence: ["v1 after none 3", "v2 after v1 3"] });
  // The generation that gen.previous stood for has gone, and that is no change.
  if (allCases) expect((await app.run("preview", "--expect-no-changes")).code).toBe(0);
});

test.runIf(allCases)(
  "a kill in the checks loses no server; a manual unit waits; --target changes one resource",
  async () => {
    const cloud = await startCloud();
    const records =
      'for (const name of ["a", "b"]) new lab.DnsRecord(name, { name, value: "10.0.0." + settings.release });';
    const app = sketch(cloud, notedSite + records);
    const options = { promote: "manual" };
    app.set({ release: 1, options, waiting: "verify 1" });
    const killed = app.start("up", "--yes");
    await app.reached("verify 1");
    await killed.kill();
    app.notes();
    app.set({ release: 1, options });
    expect.soft((await app.up()).calls.filter((call) => call.includes("Server"))).toEqual([]);
    expect.soft(app.notes()).toEqual(["verify 1", "activate 1", "confirm"]);

    app.set({ release: 2, options });
    expect.soft((await app.up(0, "--target", "a")).calls).toEqual([expect.stringMatching(/^update DnsRecord.* a/)]);
    const unit = await app.run("up", "--yes", "--target", "web");
    expect.soft([unit.code, unit.text]).toEqual([2, expect.stringContaining("changes only as a whole")]);

    await app.up();
    expect.soft(app.notes()).toEqual(["provision 2", "verify 2"]);
    expect.soft((await app.run("status")).text).toContain("web 2 can be promoted or discarded");
    expect((await app.run("discard", "--yes")).code).toBe(0);
    expect(await app.states()).toEqual({ "web 1": "live" });
  },
);

test.runIf(allCases)("a fleet adopts the servers that the stack has", async () => {
  const cloud = await startCloud();
  const server = 'const server = (key, opts) => new lab.Server("vm-" + key, { name: key, bare: true }, opts);';
  const app = sketch(cloud, `${server} ["a", "b"].map((key) => server(key));`);
  await app.up();
  app.rewrite(
    `${server} new Fleet("web", { size: ["a", "b"], adopt: true, build: (gen) => ({ id: server(gen.member, { parent: gen }).id }) });`,
  );
  expect((await app.up()).calls).toEqual([]);
  expect(await app.states()).toEqual({ "web[a] 1": "live", "web[b] 1": "live" });
});
