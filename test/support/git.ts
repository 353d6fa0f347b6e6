import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { startDaemon, stopDaemon } from "../../lab/system.js";
import { freePort } from "./action-fixtures.js";

export async function git(folder: string, ...args: string[]) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  return (await promisify(execFile)("git", [...identity, ...args], { cwd: folder })).stdout.trim();
}

/** Commits all that the folder holds, and returns the commit. */
export async function commitAll(folder: string, message: string) {
  await git(folder, "add", "--all");
  await git(folder, "commit", "--allow-empty", "--message", message);
  return git(folder, "rev-parse", "HEAD");
}

/** Starts `git daemon` on loopback with one empty repository, and returns its URL. It stops with the running test. */
export async function startGitServer(parent: string) {
  const [folder, port] = [mkdtempSync(join(parent, "git-")), await freePort()];
  await git(folder, "init", "--bare", "--initial-branch=main", "app.git");
  const flags = [
    "--listen=127.0.0.1",
    `--port=${port}`,
    `--base-path=${folder}`,
    "--export-all",
    "--enable=receive-pack",
  ];
  const daemon = await startDaemon(
    [join(await git(folder, "--exec-path"), "git-daemon"), "--verbose", ...flags],
    /Ready to rumble/,
  );
  onTestFinished(() => stopDaemon(daemon));
  return `git://127.0.0.1:${port}/app.git`;
}
