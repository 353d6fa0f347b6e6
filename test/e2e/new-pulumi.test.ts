// Policy packs, written with the real @pulumi/policy.
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

// The lab's language host starts no plugins, so the pack is given to Pulumi as an executable. Its folder has a comma,
// which Pulumi would take for the end of a path.
const pack = "rules, v1/start";
const rules = {
  [pack]: `#!/bin/sh
    cd "$(dirname "$0")" && exec node "$(node -p 'require.resolve("@pulumi/pulumi/cmd/run-policy-pack")')" "$1" .`,
  "rules, v1/PulumiPolicy.yaml": "runtime: nodejs\n",
  "rules, v1/package.json": '{ "name": "rules", "version": "1.0.0" }',
  "rules, v1/index.js": `const { PolicyPack } = require("@pulumi/policy");
    new PolicyPack("rules", { enforcementLevel: "mandatory", policies: [
      {
        name: "known-image",
        description: "Servers run an approved image.",
        configSchema: { properties: { approved: { type: "array", default: ["debian-12"] } } },
        validateResource({ type, props, getConfig }, report) {
          if (type === "lab:index:Server" && !getConfig().approved.includes(props.image)) report(props.image + " is not approved");
        },
      },
      {
        name: "has-address",
        description: "The stack has its address.",
        validateStack({ resources }, report) {
          if (!resources.some(({ type }) => type === "lab:index:FloatingIp")) report("there is no address");
        },
      },
    ] });`,
  "newer.json": JSON.stringify({ "known-image": { approved: ["debian-13"] } }),
};

const program = (image, confirm = "true") => ({
  "index.js": `const lab = require("@changeover/lab");
    const { Unit, local } = require("changeover");
    const web = new Unit("web", {
      build: (gen) => ({ id: new lab.Server("vm", { name: gen.name, image: "${image}" }, { parent: gen }).id }),
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    web.confirm("answers", local.run("${confirm}"), { retries: 0 });`,
});

async function project(image) {
  const cloud = await startCloud({ bare: true });
  const app = deployment(cloud, { ...rules, ...program(image) }, { ...cloud.env });
  chmodSync(join(app.folder, pack), 0o755);
  return { cloud, app };
}

const newer = ["--policy-pack", pack, "--policy-pack-config", "newer.json"];

test("a pack in the environment stops a plan that violates it, before anything is built", async () => {
  const { app } = await project("debian-13");
  symlinkSync("rules, v1", join(app.folder, "rules"));
  app.env.PULUMI_OPTION_POLICY_PACK = "rules/start";
  const refused = await app.up(2);
  expect(refused.stderr).toMatch(/Server "vm".*debian-13 is not approved/s);
  expect(refused.calls).toEqual([]);
});

test.runIf(allCases)("a server that breaks a new rule is replaced by one that keeps it", async () => {
  const { cloud, app } = await project("debian-12");
  await app.up();
  app.write(program("debian-13"));
  const { text } = await app.up(0, "--refresh", ...newer);
  expect(text).toContain("breaks a policy");
  expect(cloud.servers()).toHaveLength(1);
  expect(cloud.serving().name).toMatch(/^web-dev-2-/);
});

test.runIf(allCases)("a pack stops neither the way back nor destroy", async () => {
  const { cloud, app } = await project("debian-12");
  await app.up();
  app.write(program("debian-13", "false"));
  const { text } = await app.up(1, ...newer);
  expect(text).toContain('confirm "answers" failed');
  expect(cloud.serving().name).toMatch(/^web-dev-1-/);

  const destroyed = await app.run("destroy", "--yes", ...newer);
  expect(destroyed.code, destroyed.text).toBe(0);
  expect(cloud.resources()).toEqual([]);
});
