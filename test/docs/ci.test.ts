import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const read = (file) => readFileSync(join(import.meta.dirname, "../..", file), "utf8");

test("the workflow in docs/ci.md passes actionlint", () => {
  const [, workflow] = /```yaml\n(.*?)```/s.exec(read("docs/ci.md"));
  const lint = (input) => spawnSync("actionlint", ["-"], { input, encoding: "utf8" });
  expect(lint(workflow)).toMatchObject({ status: 0, stdout: "" });
  expect(lint(workflow.replace("runs-on:", "run-on:")).status).toBe(1);
});

test("docs/errors.md describes exactly the codes that there are", () => {
  const [, union] = /type ErrorCode =(.*?);/s.exec(read("src/core/errors.ts"));
  const documented = read("docs/errors.md").match(/(?<=^\| `)[\w-]+(?=`)/gm);
  expect(documented.sort()).toEqual(union.match(/(?<=\| ")[\w-]+/g).sort());
});
