import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

const require = createRequire(import.meta.url);
const { preview, run, up } = require("../../dist");
const { sandbox } = require("../../dist/testing");

const program = `
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import * as lab from "@changeover/lab";
import { Param, ssh, Workflow } from "changeover";

const replicas = new Param("replicas", 0);
if (replicas.value > 0) new digitalocean.Droplet("vm", { image: "debian-12-x64", size: "s-1vcpu-1gb" });
if (new pulumi.Config().getBoolean("unmocked")) new lab.Thing("thing");
new Workflow("seed", async (wf) => {
  wf.always("scale down", () => wf.apply([replicas.to(0)]));
  await wf.apply([replicas.to(1)]);
  await wf.step("load data", ssh.run({ host: "127.0.0.1" }, "load-fixtures"));
});`;

test("a workflow runs in a sandbox, where a provider with no mock cannot load even from PATH", async () => {
  const cloud = await startCloud({ bare: true });
  const stack = await sandbox({
    cwd: cloud.project({ "index.ts": program }).folder,
    providers: { digitalocean: () => ({}) },
    onAction() {
      throw new Error("The disk is full.");
    },
  });
  onTestFinished(() => stack.close());
  Object.assign(stack.options.env, unchecked({ PATH: cloud.env.PATH }));

  const result = await run("seed", stack.options);
  expect(result).toMatchObject({
    outcome: "failed",
    failures: [{ code: "step-failed", step: "load data", message: "The disk is full." }],
  });
  expect(stack.calls.map((call) => call.kind ?? `${call.op} ${call.name}`)).toEqual([
    "create vm",
    "ssh.run",
    "delete vm",
  ]);

  stack.configure({ unmocked: true });
  await expect(preview(stack.options)).rejects.toThrow(/pulumi-resource-lab/);
  expect(cloud.log).toEqual([]);
});

test("a sandbox refuses an option that it does not know, or cannot use", async () => {
  await expect(sandbox({ stackName: "prod" })).rejects.toThrow('sandbox() has no option "stackName".');
  await expect(sandbox({ now: "tomorrow" })).rejects.toThrow("sandbox().now must be a Date.");
});

test.runIf(allCases)("a sandbox has production's name, references and watched values, and a clock", async () => {
  const cloud = await startCloud({ bare: true });
  const { folder } = cloud.project({
    "index.js": `
const digitalocean = require("@pulumi/digitalocean");
const pulumi = require("@pulumi/pulumi");
const { Unit, watch } = require("changeover");
const network = new pulumi.StackReference("acme/network/" + pulumi.getStack());
new Unit("web", {
  maxAge: "7d",
  inputs: { release: watch.value("release", () => Promise.reject(new Error("It was looked up."))) },
  build: (gen) => void new digitalocean.Droplet("vm", { image: "i", size: "s", vpcUuid: network.getOutput("vpc") }, { parent: gen }),
});`,
  });
  const stack = await sandbox({
    ...{ cwd: folder, stack: "prod", providers: { digitalocean: () => ({}) } },
    stackReferences: { "acme/network/prod": { vpc: "vpc-1" } },
    watched: { "value release": "v1" },
    now: new Date("2031-05-01"),
  });
  onTestFinished(() => stack.close());
  const { status } = await up(stack.options);
  expect(status.units[0].generations[0].createdAt).toMatch(/^2031-05-01/);
  expect(stack.calls).toMatchObject([{ op: "create", inputs: { vpcUuid: "vpc-1" } }]);

  stack.advance("6d");
  expect((await preview(stack.options)).hasChanges).toBe(false);
  stack.advance("1d");
  expect((await preview(stack.options)).units).toMatchObject([{ action: "replace", reason: "maxAge" }]);
  stack.setWatched({ "value release": "v2" });
  expect((await preview(stack.options)).moved).toEqual([{ name: "value release", from: "v1", to: "v2" }]);
});
