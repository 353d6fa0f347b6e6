// Pulumi's own files, in each form that Pulumi takes.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findProject } from "../../src/pulumi/project.js";
import { Stack } from "../../src/pulumi/stack.js";
import { allCases } from "../support/all-cases.js";
import { launch } from "../support/changeover.js";

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "settings-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

const plain = "name: shop\nruntime: nodejs\n";
const utf16 = Buffer.from(`\uFEFF${plain}`, "utf16le");
const aliases = Array.from({ length: 200 }, (_, index) => `  a${index}: *v\n`).join("");

const forms = {
  "a byte order mark and CRLF": `\uFEFF${plain.replaceAll("\n", "\r\n")}`,
  "CR alone": plain.replaceAll("\n", "\r"),
  "UTF-16, little-endian": utf16,
  "UTF-16, big-endian": Buffer.from(utf16).swap16(),
  "a list that is not indented": `${plain}x:\n  zones: [\n"a",\n"b",\n]\n`,
  "a mapping that is not indented": 'name: shop\nruntime: {\n"name": "nodejs"\n}\n',
  "quoted lines that are not indented": `${plain}x:\n  key: 'one\ntwo'\n`,
  "a comment that touches a quote": 'name: "shop"# ours\nruntime: nodejs\n',
  "a directive and document markers": `%YAML 1.1\n# shop\n---\n${plain}...\n`,
  "a second document": `---\n${plain}---\nname: other\n`,
  "notes after the document": `${plain}---\nto do: ask: why\n`,
  "many aliases": `${plain}x:\n  v: &v [1]\n${aliases}`,
  "a merge key": "x: &base { name: nodejs }\nname: shop\nruntime:\n  <<: *base\n",
  tags: `name: !!str shop\nruntime: nodejs\nx: !Ref y\ny: !!int 1\nz: !Join [a]\nw: !!set { a }\n`,
  "tabs between words": "name:\tshop\t# ours\nruntime:\tnodejs\t\n",
  "empty and null values": `${plain}main: ~\nbackend: null\ndescription:\n`,
  "an indented file": "  name: shop\n  runtime: nodejs\n",
  "colons in a list": `${plain}x: ["c":d, http://e:80]\n`,
};

describe.each(Object.entries(forms))("Pulumi.yaml with %s", (_, content) => {
  test("is read", () => {
    const folder = folderWith({ "Pulumi.yaml": content });
    expect(findProject(folder)).toMatchObject({ name: "shop", programFolder: folder, entry: ".", typescript: true });
  });

  test.runIf(allCases)("is one that Pulumi takes", async () => {
    const folder = folderWith({ "Pulumi.yaml": content });
    const env = { PATH: process.env.PATH, HOME: folder, PULUMI_BACKEND_URL: `file://${folder}` };
    const { code, text } = await launch("pulumi", ["stack", "ls"], folder, { ...env, PULUMI_SKIP_UPDATE_CHECK: "1" })
      .done;
    expect(code, text).toBe(0);
  });
});

test("a file that is not YAML is refused with its line", () => {
  expect(() => findProject(folderWith({ "Pulumi.yaml": `${plain}a: b: c\n` }))).toThrow(
    /Pulumi.yaml cannot be read.*\(3:/,
  );
});

test("the project's file and the stack's are those that Pulumi chooses", async () => {
  const json = '{\n\t"name": "shop",\n\t"runtime": "nodejs",\n\t"config": "stacks"\n}';
  const folder = folderWith({ "Pulumi.json": json, "Pulumi.yaml": "name: other\nruntime: nodejs\n" });
  mkdirSync(join(folder, "stacks"));
  writeFileSync(join(folder, "stacks/Pulumi.dev.yaml"), "");
  const stack = await Stack.find(folder, "acme/dev", {});
  expect([stack.project.name, stack.configFile]).toEqual(["shop", join(folder, "stacks/Pulumi.dev.json")]);
});

const withOptions = (options) =>
  findProject(folderWith({ "Pulumi.yaml": JSON.stringify({ name: "shop", runtime: { name: "nodejs", options } }) }));

test("nodeargs is split as a shell would", () => {
  const nodeargs = String.raw`--require ./my\ file.js --title="a \"b\"" '--x=$HOME *'`;
  expect(withOptions({ nodeargs }).nodeArgs).toEqual(["--require", "./my file.js", '--title=a "b"', "--x=$HOME *"]);
});

test.each([
  [{ nodeargs: '--title="open' }, /nodeargs .* cannot be read/],
  [{ nodeargs: ["--import", "tsx"] }, /nodeargs .* is not text/],
  [{ typescript: "no" }, /typescript .* is "no"/],
])("the runtime options %j are refused, as Pulumi refuses them", (options, message) => {
  expect(() => withOptions(options)).toThrow(message);
});
