// Each mistake is refused with exit code 2 before the cloud hears of anything, with its file and line if it has one.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cli, deployment, launch } from "../support/changeover.js";
import { Cloud, startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

let cloud: Cloud;
let app: ReturnType<typeof deployment>;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
  app = deployment(cloud, {}, unchecked(cloud.env));
});
afterAll(() => cloud.stop());

/** Types, which compile to nothing, come first: the line in an error must be that of the source. */
const program = (body) => `import * as lab from "@changeover/lab";
import { Unit, files, local } from "changeover";
interface Unused {
  field: string;
}
new lab.Thing("innocent");
${body}`;

async function refused(body, env = {}, stack = "dev") {
  const source = program(body);
  app.write({ "index.ts": source });
  const from = cloud.log.length;
  const args = [cli, "up", "--yes", "--stack", stack];
  const { code, stderr, text } = await launch(process.execPath, args, app.folder, { ...app.env, ...env }).done;
  expect(code, text).toBe(2);
  expect(cloud.transcript(from)).toEqual([]);
  expect(text).not.toMatch(/node_modules|node:internal|\/dist\//);
  const line = source.split("\n").findIndex((each) => each.endsWith("// here")) + 1;
  if (line > 0) expect(stderr).toContain(`at index.ts:${line}\n`);
  return stderr;
}

test("a missing passphrase", async () => {
  expect(await refused("", { PULUMI_CONFIG_PASSPHRASE: undefined })).toContain("Set PULUMI_CONFIG_PASSPHRASE");
});

test("a missing Pulumi CLI", async () => {
  const bin = join(cloud.folder, "only-sh");
  mkdirSync(bin);
  symlinkSync("/bin/sh", join(bin, "sh"));
  expect(await refused("", { PATH: bin })).toMatch(/The Pulumi CLI was not found.*Install it/s);
});

test("a type error", async () => {
  const body = 'new lab.Server("vm", { size: 4 }); // here';
  expect(await refused(body, { PULUMI_NODEJS_TRANSPILE_ONLY: undefined })).toMatch(/error TS2322: Type '(number|4)'/);
});

test("checkpoints that Pulumi is told to skip", async () => {
  expect(await refused("", { PULUMI_SKIP_CHECKPOINTS: "1" })).toMatch(/store nothing.*Unset PULUMI_SKIP_CHECKPOINTS/s);
});

test("a stack's name that leaves no room for its companion's", async () => {
  expect(await refused("", {}, "n".repeat(90))).toMatch(/90 characters, and changeover allows 89.*stack rename/s);
});

// Node took minutes to colour the stack traces of these, which pass through the provider's SDK.
test.each([
  ["a forgotten parent", '{ image: "debian-12-x64", size: "s-1vcpu-1gb" }', /\{ parent: gen \}/],
  ["a missing property", "{}, { parent: gen }", /Missing required property 'image'/],
])("%s, with a real provider's SDK", { timeout: 60_000 }, async (_, args, message) => {
  const body = `import { Droplet } from "@pulumi/digitalocean";
    new Unit("web", { build(gen) {
      new Droplet("vm", ${args}); // here
    } });`;
  expect(await refused(body)).toMatch(message);
});

test.each([
  [
    "a resource in build without gen as an ancestor",
    `new Unit("web", { build() {
      new lab.Server("vm"); // here
    } });`,
    /Server "vm" is created in the build of web.*\{ parent: gen \}/s,
  ],
  [
    "a reader that goes round the gate",
    `let vm;
    new Unit("web", { build(gen) { vm = new lab.Server("vm", {}, { parent: gen }); } });
    new lab.FloatingIp("ip", { serverId: vm.id }); // here`,
    /FloatingIp "ip" reads .*Server "vm" from inside a unit.*Return the value from build/s,
  ],
  [
    "two units of one name",
    `new Unit("web", { build() {} });
    new Unit("web", { build() {} }); // here`,
    /Two units claim the name "web"/,
  ],
  [
    "two steps of one name",
    `new Unit("web", { build(gen) {
      gen.provision("install", local.run("true"));
      gen.verify("install", local.run("true")); // here
    } });`,
    /web has two steps named "install"/,
  ],
  [
    "a missing folder",
    `new Unit("web", { inputs: files("./sight"), build() {} }); // here`,
    /no file or folder at .*sight/,
  ],
  [
    "a malformed duration",
    `new Unit("web", { build(gen) {
      gen.verify("up", local.run("true"), { timeout: "90" }); // here
    } });`,
    /The timeout of step "up" is "90".*"90s"/s,
  ],
  ["a program that throws", `throw new Error("no region given"); // here`, /no region given/],
  ["a program that does not parse", "const = 1; // here", /error TS1134/],
  [
    "a unit that reads itself",
    `const web = new Unit("web", { build: () => Promise.resolve().then(() => web.outputs) }); // here`,
    /web waits for .*cycle/s,
  ],
])("%s", async (_, body, message) => {
  expect(await refused(body)).toMatch(message);
});

test("a protected resource that the change would replace", async () => {
  const body = (image) => `new Unit("web", { build(gen) {
    new lab.Server("vm", { name: gen.name, image: "${image}" }, { parent: gen, protect: true }); // here
  } });`;
  app.write({ "index.ts": program(body("debian-12")) });
  await app.up();
  expect(await refused(body("debian-13"))).toMatch(/Server "vm" is protected.*Remove `protect`/s);
});

test("plain `pulumi up` on a program with a unit", async () => {
  const body = (image) => `new Unit("web", { build(gen) {
    new lab.Server("vm", { name: gen.name, image: "${image}" }, { parent: gen });
  } });`;
  const fresh = await startCloud({ bare: true });
  const plain = deployment(fresh, { "index.ts": program(body("debian-12")) }, unchecked(fresh.env));
  await plain.up();
  plain.write({ "index.ts": program(body("debian-13")) });
  const from = fresh.log.length;
  const { code, text } = await plain.pulumi("up", "--yes", "--skip-preview", "--continue-on-error");
  expect(code, text).not.toBe(0);
  expect(text).toContain("changeover up");
  expect(fresh.transcript(from)).toEqual([]);
});
