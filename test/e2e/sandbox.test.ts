import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import { startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

const require = createRequire(import.meta.url);
const { preview, run } = require("../../dist");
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
  expect(result).toMatchObject({ outcome: "failed", failures: [{ step: "load data", message: "The disk is full." }] });
  expect(stack.calls.map((call) => call.kind ?? `${call.op} ${call.name}`)).toEqual([
    "create vm",
    "ssh.run",
    "delete vm",
  ]);

  stack.configure({ unmocked: true });
  await expect(preview(stack.options)).rejects.toThrow(/pulumi-resource-lab/);
  expect(cloud.log).toEqual([]);
});
