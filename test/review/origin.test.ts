import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { originIn } from "../../src/run/origin.js";
import { folder } from "../support/action-fixtures.js";

test("a deployment's origin has the commit, if there is one that says something of the project", () => {
  const root = folder({ "infra/index.js": "", "ignored/index.js": "", ".gitignore": "ignored\n" });
  const env = { PATH: process.env.PATH };
  const source = (name = "infra") => originIn(join(root, name), env).source;
  const git = (...args) => execFileSync("git", args, { cwd: root, env, encoding: "utf8" }).trim();
  expect(source()).toBeUndefined();
  git("init", "-q");
  expect(source()).toBeUndefined();
  git("add", ".");
  git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "first");
  const commit = git("rev-parse", "HEAD");
  expect(source()).toEqual({ commit, dirty: false });
  expect(source("ignored")).toBeUndefined();
  writeFileSync(join(root, "new.html"), "");
  expect(source()).toEqual({ commit, dirty: true });
  // This machine has no git.
  expect(originIn(root, { PATH: root, GITHUB_ACTOR: "alice" })).toEqual({ by: "alice", source: undefined });
});
