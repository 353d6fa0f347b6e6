// Finds out who is deploying, and from which commit.
import { type SpawnSyncReturns, spawnSync } from "node:child_process";
import type { Origin, Source } from "../core/origin";
import { thisProcess } from "../pulumi/owner";

function sourceIn(cwd: string, env: NodeJS.ProcessEnv): Source | undefined {
  const git = (...args: string[]): SpawnSyncReturns<string> =>
    spawnSync("git", ["--no-optional-locks", ...args], { cwd, env, encoding: "utf8", timeout: 10_000 });
  // A list of changes that overflows the buffer still begins with the commit.
  const { stdout } = git("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal");
  const commit = /^# branch\.oid ([0-9a-f]+)$/m.exec(stdout ?? "")?.[1];
  // A commit says nothing of a project that its repository ignores.
  if (!commit || git("check-ignore", "--quiet", ".").status === 0) return undefined;
  return { commit, dirty: /^[^#\n]/m.test(stdout) };
}

export function originIn(folder: string, env: NodeJS.ProcessEnv): Origin {
  const { user, host } = thisProcess();
  return { by: env.GITHUB_ACTOR || env.GITLAB_USER_LOGIN || `${user}@${host}`, source: sourceIn(folder, env) };
}
