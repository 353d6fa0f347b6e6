import { join } from "node:path";
import { expect, test } from "vitest";
import { launch } from "../support/changeover.js";

test("the package's types infer what a user expects, and init's templates compile strictly", async () => {
  const options = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
  ];
  const sources = [
    "test/program/inference.ts",
    ...["aws", "digitalocean", "local"].map((name) => `examples/${name}/index.ts`),
  ];
  const args = ["node_modules/typescript/bin/tsc", ...options, ...sources];
  const { code, text } = await launch(process.execPath, args, join(import.meta.dirname, "../.."), process.env).done;
  expect({ code, text }).toEqual({ code: 0, text: "" });
});
