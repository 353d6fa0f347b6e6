import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const page = ["triggers", "watcher"]
  .map((name) => readFileSync(join(import.meta.dirname, `../../docs/${name}.md`), "utf8"))
  .join("");

test.each([
  ["ini", "changeover-watch.service", ["systemd-analyze", "verify"], ["KillMode=", "KillMod="]],
  ["yaml", "triggers.yml", ["actionlint"], ["runs-on:", "run-on:"]],
])("the docs' %s block passes its linter as %s", (language, name, [linter, ...args], typo) => {
  const folder = mkdtempSync(join(tmpdir(), "lint-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const complaints = (text) => {
    writeFileSync(join(folder, name), text);
    const { error, status, stdout, stderr } = spawnSync(linter, [...args, join(folder, name)], { encoding: "utf8" });
    if (error) throw error;
    // systemd-analyze exits 0 on a setting that it ignores.
    return `${stdout}${stderr}${status === 0 ? "" : `exit ${status}`}`;
  };
  const [, block] = new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(page);
  expect(complaints(block)).toBe("");
  expect(complaints(block.replace(...typo))).toContain(name);
});
