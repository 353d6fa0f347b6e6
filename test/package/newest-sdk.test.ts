// The newest SDK, which scripts/install-package has installed with the package, on the oldest CLI.
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, launch } from "../support/changeover.js";
import { folders, startCloud } from "../support/lab.js";

const program = (id) => `
const { CustomResource } = require("@pulumi/pulumi");
const { Unit } = require("changeover");
const group = new CustomResource("lab:index:SecurityGroup", "group", {}, { id: "${id}" });
new Unit("web", {
  build(gen) {
    new CustomResource("lab:index:Server", "vm", { name: gen.name, securityGroupIds: [group.id] }, { parent: gen });
  },
});`;

async function project() {
  const installs = process.env.CHANGEOVER_INSTALLS;
  if (!installs) throw new Error("Run this through `npm test`, which installs the package first.");
  const cloud = await startCloud({ bare: true });
  const { id } = await cloud.create("SecurityGroup", { name: "existing" });
  const folder = mkdtempSync(join(installs, "pnpm/read-"));
  writeFileSync(join(folder, "Pulumi.yaml"), "name: app\nruntime: { name: nodejs, options: { typescript: false } }\n");
  writeFileSync(join(folder, "package.json"), "{}");
  writeFileSync(join(folder, "index.js"), program(id));
  const env = { ...cloud.env, PATH: `${folders().oldestCli}:${cloud.env.PATH}` };
  const node22 = join(process.env.CHANGEOVER_TOOLS, "conda/bin/node");
  const up = (command) => launch(node22, [command, "up", "--yes", "--stack", "dev"], folder, env).done;
  return { cloud, id, up, installed: join(installs, "pnpm/node_modules/changeover/dist/cli/main.js") };
}

test("a server that reads the ID of a .get() is not rebuilt", async () => {
  const { cloud, id, up, installed } = await project();
  const first = await up(installed);
  expect(first.code, first.text).toBe(0);
  expect(cloud.resources("Server").map(({ inputs }) => inputs.securityGroupIds)).toEqual([[id]]);

  const before = cloud.log.length;
  const second = await up(installed);
  expect(second.code, second.text).toBe(0);
  expect(cloud.transcript(before), second.text).toEqual([]);
});

test("a command from elsewhere, whose SDK is older than the project's, is refused", async () => {
  const { cloud, up } = await project();
  const { code, stderr } = await up(cli);
  expect(code, stderr).toBe(2);
  expect(stderr).toMatch(/installed elsewhere, with 3\.248\.0.*npx changeover/s);
  expect(cloud.servers()).toEqual([]);
});
