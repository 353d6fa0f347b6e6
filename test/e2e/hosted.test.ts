// The lab's stand-in for Pulumi Cloud. The user's own account runs one update at a time, and previews count.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { startElsewhere } from "../support/elsewhere.js";
import { startCloud } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";
import { startWatcher } from "../support/watcher.js";

async function setUp(source = notedSite, more = {}) {
  const cloud = await startCloud({ bare: true });
  const service = await cloud.startService();
  return { cloud, service, app: sketch(cloud, source, { ...cloud.env, ...service.env, ...more }) };
}

test("a failed release goes back, though another stack takes the account's one update in mid-run", async () => {
  const { cloud, service, app } = await setUp();
  await app.up();
  expect(service.updates.conflicts).toBe(0);

  app.notes();
  app.set({ release: 2, waiting: "confirm", failing: ["confirm"] });
  const run = app.start("up", "--yes");
  await app.reached("confirm");
  await expect.poll(() => service.updates.open).toEqual([]);
  const leave = service.occupy();
  app.set({ release: 2 });
  await expect.poll(() => run.seen.text).toContain("Waiting. The account is running another update");
  expect(cloud.serving().name).toBe("web-2");
  leave();
  expect(await run.done).toMatchObject({ code: 1, text: expect.stringContaining("confirm went wrong") });
  expect(cloud.servers().map(({ name }) => name)).toEqual(["web-1"]);
  expect(cloud.serving().name).toBe("web-1");
  expect(service.updates.open).toEqual([]);
});

test("the selected stack keeps its organization, and its environment's variables reach the program and its steps", async () => {
  const { cloud, service, app } = await setUp(`
    const { local } = require("changeover");
    new Unit("web", {
      build(gen) {
        new lab.Server("vm", { name: "in-" + process.env.PLACE }, { parent: gen });
        gen.provision("key", local.run('echo "$DEPLOY_KEY" | tee -a notes'));
      },
    });`);
  service.environments.set("app/production", { PLACE: "eu", DEPLOY_KEY: "key-from-the-vault" });
  const type = (program, ...args) => launch(program, args, app.folder, app.env).done;
  await type("pulumi", "stack", "init", "dev");
  await type("pulumi", "stack", "init", "acme/dev");
  app.write({ "Pulumi.dev.yaml": "environment:\n  - app/production\n" });

  const { code, text } = await type(process.execPath, cli, "up", "--yes");
  expect(code, text).toBe(0);
  expect([cloud.servers()[0].name, app.notes()]).toEqual(["in-eu", ["key-from-the-vault"]]);
  expect((await type(process.execPath, cli, "history", "last")).text).toMatch(/key[\s\S]*\[secret\]/);
  expect([...service.stacks].filter(([, { deployment }]) => deployment.resources).map(([name]) => name)).toEqual([
    "acme/app/dev",
    "acme/app/dev.changeover",
  ]);
});

const servers = `const { Param, Workflow, http, ssh } = require("changeover");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, watch } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const abroad = new lab.Provider("abroad", { region: "far" });
const look = (options) => pulumi.runtime.invoke("lab:index:getServers", {}, options);
const site = (release) => {
  const web = new Unit("web", {
    inputs: { release },
    build(gen, { release }) {
      const vm = new lab.Server("vm", { name: "web-" + gen.number, sshKeys: [publicKey] }, { parent: gen });
      const host = { host: vm.address, user: "root", privateKey };
      gen.provision("install", ssh.run(host, pulumi.interpolate\`apt-get install -y nginx; printf \${release} >/var/www/html/index.html\`));
      gen.verify("page", http.get(pulumi.interpolate\`http://\${vm.address}/\`));
      return { id: vm.id };
    },
  });
  new lab.FloatingIp("ip", { serverId: web.outputs.id });
};
`;

/** Deploys a site with real servers, and starts a load on it. */
async function underLoad(source: string, files = {}) {
  const cloud = await startCloud();
  const service = await cloud.startService();
  const app = deployment(cloud, { "index.js": servers + source, ...files }, { ...cloud.env, ...service.env });
  await app.up();
  const url = `http://${cloud.resources("FloatingIp")[0].outputs.address}/`;
  return { service, app, load: cloud.load(url, { intervalMs: 100, timeoutMs: 30_000, durationMs: 900_000 }) };
}

test.runIf(allCases)("a workflow waits for an approval, calls providers, and never has two updates open", async () => {
  const { service, app, load } = await underLoad(`
    const release = new Param("release", "one");
    site(release.value);
    new Workflow("next", async (wf) => {
      const plan = await wf.plan([release.to("two")]);
      await wf.approve("go", "Go on?");
      await wf.apply(plan);
      await wf.step("look", async () => {
        const { region } = await look({ provider: abroad });
        await pulumi.log.info("seen: " + (await look()).names + " " + region);
      });
    });`);
  expect(await app.run("run", "next", "--yes")).toMatchObject({ code: 4, text: expect.stringContaining("Go on?") });
  expect(service.updates.open).toEqual([]);
  expect(await app.run("approve", "--yes")).toMatchObject({
    code: 0,
    text: expect.stringContaining("seen: web-2 far"),
  });
  expect(await load.stop()).toMatchObject({ errors: [], sequence: ["one", "two"] });
  expect(service.updates.conflicts).toBe(0);
});

test.runIf(allCases)("the watcher leaves the account's update free between polls, and deploys what moved", async () => {
  const source = `site(watch.value("release", async () => (await look()) && require("node:fs").readFileSync("release", "utf8")));`;
  const { service, app, load } = await underLoad(source, { release: "one" });
  const watcher = startWatcher(app, "--interval=10s");
  const previews = () => service.updates.all.filter(({ isPreview }) => isPreview).length;
  const before = previews();
  await expect.poll(() => previews() > before + 1 && service.updates.open.length === 0).toBe(true);
  app.write({ release: "two" });
  await watcher.says("ran", /release moved/);
  await watcher.stop();
  expect(await load.stop()).toMatchObject({ errors: [], sequence: ["one", "two"] });
  expect(service.updates.conflicts).toBe(0);
});

test.runIf(allCases)("an open update counts as a renewal, and a killed run's is ended by the next", async () => {
  const { cloud, service, app } = await setUp(notedSite, { CHANGEOVER_CLAIM_TIME: "45s" });
  app.set({ release: 1, waiting: "provision 1" });
  const remote = startElsewhere(app, "up", "--yes");
  await app.reached("provision 1");
  expect(await app.run("unlock", "--yes")).toMatchObject({ code: 3, stderr: expect.stringContaining("is alive") });
  await remote.kill();
  await app.up(3);
  service.endLeases();

  app.set({ release: 1, waiting: "provision 2" });
  const local = app.start("up", "--yes");
  await app.reached("provision 2");
  await local.kill();
  app.set({ release: 1 });
  await app.up();
  expect(cloud.servers().map(({ name }) => name)).toEqual(["web-3"]);
});

test.runIf(allCases)("an unfinished workflow blocks up after a rename, and after a move to Pulumi Cloud", async () => {
  const cloud = await startCloud({ bare: true });
  const source = `new lab.Thing("thing", { value: 1 });
    new (require("changeover").Workflow)("ask", (wf) => wf.approve("go", "Go on?"));`;
  const app = sketch(cloud, source);
  const on = (env) => (line: string) =>
    launch("bash", ["-ec", line.replace(/^changeover/, `node ${cli}`)], app.folder, env).done;
  const type = on(app.env);
  await app.up();
  expect(await app.run("run", "ask", "--yes")).toMatchObject({ code: 4 });
  await type("pulumi stack rename --stack dev live; pulumi stack export --stack live --file state.json");
  const refused = await type("changeover up --yes --stack live");
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining('in the middle of workflow "ask"') });

  const hosted = on({ ...app.env, ...(await cloud.startService()).env, PULUMI_CONFIG_PASSPHRASE: "lab passphrase" });
  const settings = readFileSync(join(app.folder, "Pulumi.live.yaml"), "utf8");
  const moved =
    "pulumi stack init live --secrets-provider passphrase; pulumi stack import --stack live --file state.json";
  expect(await hosted(moved)).toMatchObject({ code: 0 });
  app.write({ "Pulumi.live.yaml": settings });
  expect(await hosted("changeover up --yes --stack live")).toMatchObject({ code: 4 });
  expect(await hosted("changeover abort --forget --yes --stack live")).toMatchObject({ code: 0 });
  expect(await hosted("changeover up --yes --stack live")).toMatchObject({ code: 0 });

  expect(await type(refused.stderr.match(/^ +pulumi .*/gm).join("\n"))).toMatchObject({ code: 0 });
  expect(await type("changeover approve --yes --stack live")).toMatchObject({ code: 0 });
  expect(await type("changeover up --yes --stack live")).toMatchObject({ code: 0 });
  expect(cloud.transcript()).toEqual(["create Thing thing"]);
});
