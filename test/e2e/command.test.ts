// The command and the library as a new user meets them, and the stack as plain Pulumi sees it.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { StackReference } from "@pulumi/pulumi";
import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import * as changeover from "../../dist/index.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";

let cloud: Cloud;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
});
afterAll(() => cloud.stop());

const read = (...path) => readFileSync(join(...path), "utf8");

/** A folder with installed packages and no project. */
function emptyFolder() {
  const { folder } = cloud.project();
  for (const file of ["Pulumi.yaml", "package.json"]) rmSync(join(folder, file));
  return folder;
}

describe("init", () => {
  test("with no login writes a project that runs", async () => {
    const folder = emptyFolder();
    const env = { ...cloud.freshEnv(), PULUMI_BACKEND_URL: undefined };
    const type = (...args) => launch(process.execPath, [cli, ...args], folder, env).done;

    expect((await type("init")).text).toMatch(/state is kept in .pulumi-state.*npx changeover up --stack dev/s);
    const first = await type("up", "--stack", "dev", "--yes");
    expect(first.code, first.text).toBe(0);
    expect(existsSync(join(folder, ".pulumi-state/.pulumi/stacks"))).toBe(true);
    expect(read(folder, "releases/current/index.html")).toContain("<h1>");
  });

  test("writes the DigitalOcean example, uses the login that there is, and keeps what the folder has", async () => {
    const cwd = emptyFolder();
    writeFileSync(join(cwd, ".gitignore"), "node_modules/\r\ndist");
    writeFileSync(
      join(cwd, "package.json"),
      '\uFEFF{ "name": "mine", "dependencies": { "changeover": "file:x.tgz" } }',
    );
    const result = await changeover.init({ cwd, name: "shop", template: "digitalocean", env: cloud.env });

    expect(result).toMatchObject({
      localBackend: false,
      next: expect.arrayContaining([expect.stringMatching(/^ssh-keygen/)]),
    });
    expect(read(cwd, "index.ts")).toBe(read(import.meta.dirname, "../../examples/digitalocean/index.ts"));
    expect(read(cwd, "Pulumi.yaml")).not.toContain("backend");
    expect(read(cwd, ".gitignore")).toMatch(/^node_modules\/\r\ndist\n.*^deploy-key$/ms);
    expect(JSON.parse(read(cwd, "package.json"))).toMatchObject({
      name: "mine",
      dependencies: { changeover: "file:x.tgz", "@pulumi/digitalocean": expect.any(String) },
    });
  });

  test("overwrites nothing", async () => {
    await expect(changeover.init({ cwd: cloud.project().folder })).rejects.toThrow("is a Pulumi project already");
    const cwd = emptyFolder();
    mkdirSync(join(cwd, "site"));
    writeFileSync(join(cwd, "site/index.html"), "mine");
    await expect(changeover.init({ cwd })).rejects.toThrow("init overwrites nothing");
    expect([read(cwd, "site/index.html"), existsSync(join(cwd, "index.ts"))]).toEqual(["mine", false]);
  });
});

test.each([
  [["upp"], "Did you mean up?"],
  [["up", "--parallel", "0"], "whole number"],
  [["up", "--stack", "dev"], "Add --yes"],
  [["status", "--cwd", "/"], "There is no Pulumi.yaml"],
])("changeover %j is bad usage", async (args, message) => {
  const { code, stderr } = await launch(process.execPath, [cli, ...args], cloud.project().folder, cloud.env).done;
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

describe("one stack", () => {
  const program = `
    const pulumi = require("@pulumi/pulumi");
    const lab = require("@changeover/lab");
    new lab.Thing("declared before the library loads");
    const { Unit, local } = require("changeover");
    const web = new Unit("web", { build(gen) {
      const vm = new lab.Server("vm", { name: gen.name, image: new pulumi.Config().require("image") }, { parent: gen });
      gen.provision("install", local.run("echo installed"));
      return { id: vm.id };
    } });
    exports.address = new lab.FloatingIp("ip", { serverId: web.outputs.id }).address;`;
  let app: ReturnType<typeof deployment>;
  let options = {};
  const address = () => cloud.resources("FloatingIp")[0].outputs.address;

  beforeAll(async () => {
    app = deployment(cloud, { "index.js": program });
    options = { cwd: app.folder, stack: "dev", env: cloud.env };
    await app.pulumi("stack", "init");
    await app.pulumi("config", "set", "image", "debian-13");
  });

  test("is left alone when the plan is declined, and held against another run meanwhile", async () => {
    const approve = vi.fn(async () => {
      const { code, last } = await app.json("up", "--yes");
      expect([code, last]).toMatchObject([3, { version: 1, type: "error", error: { exitCode: 3 } }]);
      return false;
    });
    expect(await changeover.up({ ...options, approve })).toMatchObject({ outcome: "declined", exitCode: 1 });
    expect(approve.mock.calls).toMatchObject([
      [{ hasChanges: true, units: [{ unit: "web", action: "create", to: 1 }] }],
    ]);
    expect(cloud.log).toEqual([]);
  });

  test("is deployed with Pulumi's configuration, and --json tells of it in versioned events", async () => {
    const { code, stderr, events, last } = await app.json("up", "--yes", "--message", "first release");

    expect([code, stderr]).toEqual([0, ""]);
    expect(cloud.serving().inputs.image).toBe("debian-13");
    expect(events.filter(({ version, time }) => version !== 1 || !Date.parse(time))).toEqual([]);
    const states = events
      .filter(({ type }) => type === "generation")
      .map(({ subject, state }) => `${subject} ${state}`);
    expect(states).toEqual(["web 1 building", "web 1 verified", "web 1 switching", "web 1 live"]);
    expect(events).toContainEqual(expect.objectContaining({ type: "step", status: "passed", output: "installed" }));
    expect(last).toMatchObject({
      type: "result",
      result: { outcome: "done", status: { outputs: { address: address() } } },
    });
  });

  test("answers the library's status and history", async () => {
    const [status, runs] = await Promise.all([changeover.status(options), changeover.history(options)]);
    expect(status.units).toMatchObject([{ unit: "web", generations: [{ state: "live", name: cloud.serving().name }] }]);
    expect(runs).toMatchObject([{ outcome: "done", message: "first release", steps: [{ step: "install" }] }]);
  });

  test("is previewed without a change, and the plan gives its reason", async () => {
    const from = cloud.log.length;
    await app.pulumi("config", "set", "image", "debian-14");
    const { code, last } = await app.json("preview", "--expect-no-changes");

    expect([code, cloud.transcript(from)]).toEqual([1, []]);
    expect(last.plan).toMatchObject({
      units: [{ action: "replace", from: 1, to: 2, why: ["vm.image changed"] }],
      resources: [{ name: "ip", action: "update", properties: ["serverId"] }],
    });
  });

  test("can be read by another stack under plain Pulumi", async () => {
    const program = async () => ({ seen: new StackReference("organization/app/dev").requireOutput("address") });
    const reader = await LocalWorkspace.createStack(
      { projectName: "reader", stackName: "dev", program },
      { envVars: cloud.env },
    );
    expect((await reader.up()).outputs.seen.value).toBe(address());
  });

  test("refuses to run under plain Pulumi, before anything reaches the engine", async () => {
    const [from, before] = [cloud.log.length, await app.pulumi("stack", "export")];
    const { code, text } = await app.pulumi("up", "--yes", "--skip-preview");

    expect(text).toContain("plain Pulumi would run it without its gates. Nothing was changed.");
    expect([code === 0, cloud.transcript(from)]).toEqual([false, []]);
    const urns = ({ stdout }) =>
      JSON.parse(stdout)
        .deployment.resources.map(({ urn }) => urn)
        .sort();
    expect(urns(await app.pulumi("stack", "export"))).toEqual(urns(before));
    expect((await app.pulumi("stack", "output", "address")).stdout).toBe(`${address()}\n`);
  });

  test("is destroyed by the library, which throws for bad usage", async () => {
    const error = await changeover.status({ ...options, stack: "prod" }).catch((thrown) => thrown);
    expect([changeover.ChangeoverError.is(error), error.exitCode]).toEqual([true, 2]);

    expect(await changeover.destroy(options)).toMatchObject({ outcome: "done", status: { units: [] } });
    expect(cloud.resources()).toEqual([]);
  });
});
