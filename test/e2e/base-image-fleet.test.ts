import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";

const require = createRequire(import.meta.url);
const { up } = require("../../dist");
const { sandbox } = require("../../dist/testing");

const program = `
const digitalocean = require("@pulumi/digitalocean");
const pulumi = require("@pulumi/pulumi");
const { Fleet, ssh } = require("changeover");
const { DropletImage } = require("changeover/digitalocean");
const image = new DropletImage("image", {
  server: { image: new pulumi.Config().require("system"), size: "s" },
  login: { privateKey: pulumi.secret("not a real key") },
  build: (base, host) => void base.provision("install", ssh.run(host, "install")),
});
new Fleet("web", {
  size: 2,
  build(gen) {
    new digitalocean.Droplet("vm" + gen.member, { image: image.id, size: "s" }, { parent: gen });
  },
});`;

test.runIf(allCases)(
  "in a sandbox, a fleet rolls onto a new image, and the old one goes after its last member",
  async () => {
    const cloud = await startCloud({ bare: true });
    const stack = await sandbox({
      cwd: cloud.project({ "index.js": program }).folder,
      config: { system: "debian-12-x64" },
      providers: { digitalocean: () => ({}) },
    });
    onTestFinished(() => stack.close());
    Object.assign(stack.options.env, { PATH: cloud.env.PATH });
    expect(await up(stack.options)).toMatchObject({ outcome: "done", failures: [] });

    stack.calls.length = 0;
    stack.configure({ system: "debian-13-x64" });
    expect(await up(stack.options)).toMatchObject({ outcome: "done", failures: [] });
    const calls = stack.calls.map((call) => call.step ?? `${call.op} ${call.name}`);
    expect(calls.slice(0, 5)).toEqual(["create builder", "first login", "install", "remove identity", "create image"]);
    expect(calls.slice(5).toSorted()).toEqual([
      ...["create vm0", "create vm1", "delete builder", "delete image", "delete vm0", "delete vm1"],
    ]);
    expect(calls.indexOf("delete image")).toBeGreaterThan(calls.indexOf("delete vm1"));
  },
);
