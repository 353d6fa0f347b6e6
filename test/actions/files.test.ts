import { execFileSync } from "node:child_process";
import { chmodSync, utimesSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { files, isFiles } from "../../src/steps/files";
import { folder } from "../support/action-fixtures";

const site = {
  "index.html": "hello",
  "bin/run": { executable: "#!/bin/sh" },
  "empty/": "",
  latest: { link: "index.html" },
  "caf\u00e9.txt": "menu",
};
const digest = (contents, options) => files(folder(contents), options).digest;
const without = (name) => Object.fromEntries(Object.entries(site).filter(([key]) => key !== name));

test("the digest is the one that stored generations have", () => {
  const described = files(folder(site));
  expect(described.digest).toMatchInlineSnapshot(`"6503b09a3898c0818c1ac493f9c044135e2a866e05624526f35d6beac45a2c54"`);
  expect(described.entries).toMatchInlineSnapshot(`
    {
      "bin/run": "5ba9790c",
      "café.txt": "2874b7fc",
      "empty/": "57dbfb0b",
      "index.html": "3e881389",
      "latest": "6ad98479",
    }
  `);
  expect(isFiles(JSON.parse(JSON.stringify(described)))).toBe(true);
  expect([null, "site", {}].some(isFiles)).toBe(false);
});

test("the digest is the same in another checkout", () => {
  const other = folder({
    "cafe\u0301.txt": "menu",
    ...Object.fromEntries(Object.entries(without("caf\u00e9.txt")).reverse()),
    ".git/HEAD": "ref",
    "empty/.DS_Store": "finder",
  });
  chmodSync(join(other, "index.html"), 0o664);
  utimesSync(join(other, "index.html"), 1, 1);
  expect(files(other).digest).toBe(digest(site));
});

test.each([
  ["bytes", { ...site, "index.html": "hellO" }],
  ["a name", { ...without("index.html"), "index.htm": "hello" }],
  ["an executable bit", { ...site, "bin/run": "#!/bin/sh" }],
  ["a link's target", { ...site, latest: { link: "bin" } }],
  ["an empty folder", without("empty/")],
])("the digest covers %s", (_, changed) => {
  expect(digest(changed)).not.toBe(digest(site));
});

test("executable patterns stand in for the bits that Windows lacks", () => {
  const executable = ["bin/*"];
  expect(digest({ ...site, "bin/run": "#!/bin/sh" }, { executable })).toBe(digest(site));
  expect(digest({ ...site, "index.html": { executable: "hello" } }, { executable })).toBe(digest(site));
});

test("ignore patterns read as a .gitignore", () => {
  const root = folder({
    "a.log": "",
    "A.LOG": "",
    "keep.log": "",
    "x/cache/y": "",
    "x/top": "",
    top: "",
    ".git/a": "",
  });
  const { entries } = files(root, { ignore: ["*.log", "!keep.log", "cache/", "./top", "!.git"] });
  expect(Object.keys(entries)).toEqual([".git/a", "A.LOG", "keep.log", "x/top"]);
});

test("entries collapse to folders, and still show a change", () => {
  const many = (prefix) => Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`${prefix}${index}`, "x"]));
  expect(Object.keys(files(folder({ ...many("img/"), "a.html": "" })).entries)).toEqual(["a.html", "img/"]);
  const root = folder(many("page"));
  const before = files(root).entries;
  writeFileSync(join(root, "page99"), "y");
  const after = files(root).entries;
  expect(Object.keys(after)).toHaveLength(200);
  expect(Object.keys(after).filter((name) => after[name] !== before[name])).toEqual(["*"]);
});

test("a path in the project is relative, however it was written", () => {
  for (const path of ["./test/actions/", resolve("test/actions"), "test\\actions"]) {
    expect(files(path)).toMatchObject({ path: "test/actions", type: "folder" });
  }
  expect(files("biome.json")).toMatchObject({ path: "biome.json", type: "file", entries: {} });
});

test("bad input is refused by name", () => {
  expect(() => files("./no such site")).toThrow(/no file or folder at .*no such site/);
  expect(() => files("")).toThrow(/needs a path/);
  expect(() => files("test", { exclude: [] })).toThrow(/no option "exclude"/);
  expect(() => files("test", { ignore: "*.log" })).toThrow(/list of patterns/);
  expect(() => digest({ "\u00e9": "", "e\u0301": "" })).toThrow(/how Unicode spells/);
  const root = folder();
  execFileSync("mkfifo", [join(root, "pipe")]);
  expect(() => files(root)).toThrow(/pipe is a socket, a pipe or a device/);
  writeFileSync(Buffer.from(`${root}/caf\xe9`, "latin1"), "");
  expect(() => files(root, { ignore: ["pipe"] })).toThrow(
    expect.objectContaining({ fix: expect.stringMatching(/UTF-8/) }),
  );
});
