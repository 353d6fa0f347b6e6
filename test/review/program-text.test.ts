import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { programTextOf } from "../../src/run/review/program-text.js";
import { folder } from "../support/action-fixtures.js";

const files = {
  "index.ts": `import { a } from "./lib/a.js"; import "shared"; import "installed";
const sizes = require("./sizes.json");
const conf = fs.readFileSync(path.join(__dirname, "conf", "nginx.conf"), "utf8");`,
  "lib/a.ts": 'export * from "../more"; export const a = 1; await import("./late.mjs");',
  "lib/late.mjs": 'await readFile(new URL("./motd", import.meta.url));',
  "lib/motd": "hello\n",
  "more/index.js": "exports.b = 1;",
  "sizes.json": "[1]",
  "conf/nginx.conf": "listen 1;\n",
  "packages/shared/package.json": '{ "main": "main.js" }',
  "packages/shared/main.js": "exports.c = 1;",
  "node_modules/installed/index.js": "exports.d = 1;",
  "README.md": "1",
  "unused.ts": "1",
};

function textWith(edits = {}) {
  const root = folder({ ...files, ...edits });
  mkdirSync(join(root, "node_modules"), { recursive: true });
  symlinkSync(join(root, "packages/shared"), join(root, "node_modules/shared"));
  return programTextOf({ programFolder: root, entry: "." });
}

test("an edit of any file that the program imports or reads gives another text, and no other edit does", () => {
  const counted = Object.keys(files).filter(
    (name) => JSON.stringify(textWith({ [name]: `${files[name]} 2` })) !== JSON.stringify(textWith()),
  );
  expect(Object.keys(files).filter((name) => !counted.includes(name))).toEqual([
    "packages/shared/package.json",
    "node_modules/installed/index.js",
    "README.md",
    "unused.ts",
  ]);
});

test("comments, layout, a byte order mark and Windows' line ends are no edit", () => {
  const saved = {
    "index.ts": `\ufeff// Why.\n${files["index.ts"].replaceAll("; ", ";\n")}`.replaceAll("\n", "\r\n"),
    "conf/nginx.conf": "listen 1;\r\n",
  };
  expect(textWith(saved)).toEqual(textWith());
});
