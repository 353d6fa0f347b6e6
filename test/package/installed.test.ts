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

const setups = [
  {
    name: "the tarball by npm, Node 20, SDK 3.248.0: CommonJS with main:, tsconfig paths and an async entry",
    project: "npm",
    node: process.execPath,
    sdk: /^3\.248\.0$/,
    programFolder: "infra",
    files: {
      "Pulumi.yaml": "name: app\nruntime: nodejs\nmain: infra/main.ts\n",
      "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { "@app/*": ["./lib/*"] } } }),
      "lib/web.ts": example,
      "infra/main.ts":
        'export = async () => { await new Promise((go) => setTimeout(go, 50)); return { address: require("@app/web").address }; };',
    },
  },
  {
    name: "a git URL by npm, Node 20, SDK 3.248.0: ESM in JavaScript",
    project: "git-url",
    node: process.execPath,
    sdk: /^3\.248\.0$/,
    programFolder: ".",
    files: {
      "Pulumi.yaml": "name: app\nruntime:\n  name: nodejs\n  options:\n    typescript: false\n",
      "index.js": example.replace(": pulumi.Input<string>", ""),
    },
  },
  {
    name: "the tarball by pnpm, Node 22, the newest SDK: ESM in TypeScript with tsconfig paths and an async entry",
    project: "pnpm",
    node: node22,
    sdk: /^3\.(?!248\.)/,
    programFolder: ".",
    files: {
      "Pulumi.yaml": "name: app\nruntime: nodejs\n",
      "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { "@app/*": ["./lib/*"] } } }),
      "lib/web.ts": example,
      "index.ts": 'export default async () => ({ address: (await import("@app/web")).address });',
    },
  },
].filter(({ project }) => allCases || project !== "git-url");

test.each(setups)("$name", async ({ project, node, sdk, programFolder, files }) => {
  const cloud = await startCloud();
  const folder = installed(project);
  const program = join(folder, programFolder);
  expect(versionOf(folder, "@pulumi/pulumi")).toMatch(sdk);
  write(folder, files);
  write(program, {
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
    "site/index.html": "<h1>one",
  });
  const env = { ...cloud.env, PATH: `${node === node22 ? `${dirname(node22)}:` : ""}${cloud.env.PATH}` };
  const changeover = async (...args) => {
    const { code, text } = await launch(
      join(folder, "node_modules/.bin/changeover"),
      [...args, "--stack", "dev"],
      folder,
      env,
    ).done;
    expect(code, text).toBe(0);
    return text;
  };

  const first = await changeover("up", "--yes");
  const { address } = cloud.resources("FloatingIp")[0].outputs;
  expect(first).toContain(address);
  const load = cloud.load(`http://${address}/`);
  write(program, { "site/index.html": "<h1>two" });
  expect(await changeover("up", "--yes")).toContain("web 1 → 2: site/index.html changed");
  expect(await load.stop()).toMatchObject({ failures: 0, sequence: ["<h1>one", "<h1>two"] });
  expect(cloud.servers()).toHaveLength(1);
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
  ).toEqual(["LICENSE", "README.md", "dist", "examples", "package.json"]);
  const files = readdirSync(join(root, "dist"), { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  expect(
    files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8").includes(repository)),
  ).toEqual([]);
});
