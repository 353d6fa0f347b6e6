import { expect, test } from "vitest";
import { abridge, compareFingerprints, orderPath, phraseOf, unknownDigest } from "../../src/core/planning/differences";

const explain = (before, after) => compareFingerprints(before, after).map(phraseOf);

const inputs = (digests) => ({ digests, files: {} });
const folder = (path, entries) => ({ digests: { site: JSON.stringify(entries) }, files: { site: { path, entries } } });

test.each([
  [{ size: "1" }, { size: "1" }, []],
  [{ size: "1", old: "1" }, { size: "2", constructor: "1" }, ["size changed", "constructor added", "old removed"]],
  [{ db: "1" }, { db: unknownDigest }, ["db will change"]],
  [{ db: unknownDigest }, { db: unknownDigest }, ["db will change"]],
  [{ [orderPath]: "1" }, { [orderPath]: "2" }, ["provision order changed"]],
  [{ [orderPath]: "1" }, { [orderPath]: "2", step: "1" }, ["step added"]],
])("explains %j to %j", (before, after, phrases) => {
  expect(explain(inputs(before), inputs(after))).toEqual(phrases);
});

test.each([
  ["./site", "index.html", "site/index.html changed"],
  [".", "index.html", "index.html changed"],
  [".config", "app", ".config/app changed"],
  ["./nginx.conf", "", "nginx.conf changed"],
])("names the file that changed in %s", (path, name, phrase) => {
  expect(explain(folder(path, { [name]: "1" }), folder(path, { [name]: "2" }))).toEqual([phrase]);
});

test("abridges only where that saves something", () => {
  expect(abridge(["a", "b", "c", "d"])).toEqual(["a", "b", "c", "d"]);
  expect(abridge(["a", "b", "c", "d", "e"])).toEqual(["a", "b", "c", "2 more"]);
});
