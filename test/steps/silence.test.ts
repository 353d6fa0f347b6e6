import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";

test("what a secret step prints is dropped, also later, and what the program prints meanwhile is not", () => {
  const program = `
    const { silently } = require(${JSON.stringify(join(import.meta.dirname, "../../dist/steps/silence.js"))});
    silently(async () => {
      console.log("token");
      await new Promise((resolve) => setTimeout(resolve, 20));
      process.stdout.write("token", () => console.error("token"));
    });
    setTimeout(() => console.log("plain"), 5);`;
  expect(execFileSync("sh", ["-c", '"$0" -e "$1" 2>&1', process.execPath, program], { encoding: "utf8" })).toBe(
    "plain\n",
  );
});
