// The package as users get it. scripts/install-package has installed it outside the checkout.
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const repository = join(import.meta.dirname, "../..");
const node22 = join(process.env.CHANGEOVER_TOOLS, "conda/bin/node");
const example = readFileSync(join(repository, "examples/digitalocean/index.ts"), "utf8");

function installed(name) {
  const folder = process.env.CHANGEOVER_INSTALLS;
  if (!folder) throw new Error("Run this through `npm test`, which installs the package first.");
  return join(folder, name);
}

function write(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

const versionOf = (folder, name) =>
  JSON.parse(readFileSync(join(folder, "node_modules", name, "package.json"), "utf8")).version;

// The npm and pnpm projects are as `changeover init --template digitalocean` wrote them, but for `files`.
const setups = [
  {
    name: "the tarball by npm, Node 20, SDK 3.248.0: CommonJS in TypeScript",
    project: "npm",
    node: process.execPath,
    sdk: /^3\.248\.0$/,
    files: {},
  },
  {
    name: "a git URL by npm, Node 20, SDK 3.248.0: ESM in JavaScript",
    project: "git-url",
    node: process.execPath,
    sdk: /^3\.248\.0$/,
    files: {
      "Pulumi.yaml":
        "name: app\nruntime:\n  name: nodejs\n  options:\n    typescript: false\nbackend:\n  url: file://.\n",
      "index.js": example.replace(": pulumi.Input<string>", ""),
    },
  },
  {
    name: "the tarball by pnpm, Node 22, the newest SDK: ESM in TypeScript with an async entry",
    project: "pnpm",
    node: node22,
    sdk: /^3\.(?!248\.)/,
    files: {
      "lib/web.ts": example,
      "index.ts": 'export default async () => ({ address: (await import("./lib/web.js")).address });',
    },
  },
].filter(({ project }) => allCases || project === "npm");

test.each(setups)("$name", async ({ project, node, sdk, files }) => {
  const cloud = await startCloud();
  const folder = installed(project);
  expect(versionOf(folder, "@pulumi/pulumi")).toMatch(sdk);
  write(folder, {
    ...files,
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
    "site/index.html": "<h1>one",
  });
  const env = {
    ...cloud.env,
    PATH: `${join(folder, "node_modules/.bin")}:${node === node22 ? `${dirname(node22)}:` : ""}${cloud.env.PATH}`,
    PULUMI_BACKEND_URL: undefined,
  };
  const type = async (line, exitCode = 0) => {
    const [command, ...args] = line.split(" ");
    const { code, text } = await launch(command, args, folder, env).done;
    expect(code, text).toBe(exitCode);
    return text;
  };

  await type("pulumi stack init dev");
  await type("pulumi config set region ams3");
  const first = await type("changeover up --yes");
  expect(cloud.serving().inputs.region).toBe("ams3");
  const { address } = cloud.resources("FloatingIp")[0].outputs;
  expect(first).toContain(address);

  const load = cloud.load(`http://${address}/`);
  write(folder, { "site/index.html": "<h1>two" });
  expect(await type("changeover up --yes")).toContain("web 1 → 2: site/index.html changed");
  expect(await load.stop()).toMatchObject({ failures: 0, sequence: ["<h1>one", "<h1>two"] });
  expect(cloud.servers()).toHaveLength(1);

  if (project === "git-url") return;
  const calls = cloud.log.length;
  write(folder, { "index.ts": example.replace('size: "s-1vcpu-1gb"', "size: 1") });
  expect(await type("changeover up --yes", 2)).toContain("TS2322");
  expect(cloud.log).toHaveLength(calls);
});

test("on Node 22 and the newest SDK, a CommonJS program passes the documented test, with no cloud", async () => {
  const folder = join(installed("pnpm"), "commonjs");
  cpSync(join(repository, "examples/digitalocean"), folder, { recursive: true });
  const documented = /```js\n(.*?)```/s.exec(readFileSync(join(repository, "docs/testing.md"), "utf8"))[1];
  write(folder, {
    "package.json": "{}",
    "deploy-key": "unused",
    "deploy-key.pub": "unused",
    "web.test.mjs": documented,
  });
  const before = readdirSync(folder);
  const { code, text } = await launch(node22, ["--test", "--test-reporter=tap", "web.test.mjs"], folder, process.env)
    .done;
  expect(code, text).toBe(0);
  expect(text).toMatch(/^# pass 1$/m);
  expect(readdirSync(folder)).toEqual(before);
});

test("the tarball holds the build, the templates and the licence, and names nothing of this machine", () => {
  const root = join(installed("npm"), "node_modules/changeover");
  expect(
    readdirSync(root)
      .filter((name) => name !== "node_modules")
      .sort(),
  ).toEqual(["LICENSE", "README.md", "dist", "examples", "package.json", "plugin"]);
  expect(readdirSync(join(root, "examples")).sort()).toEqual([
    "aws",
    "digitalocean",
    "dns",
    "hetzner",
    "linode",
    "local",
  ]);
  const files = readdirSync(join(root, "dist"), { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  expect(
    files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8").includes(repository)),
  ).toEqual([]);
});
