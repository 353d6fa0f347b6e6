import { type ChildProcess, spawn } from "node:child_process";
import { rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { ChangeoverError } from "../core/errors";
import { scratchFolder } from "../system/scratch";

/** A small shell that cleans up when its input closes, as it does when this process dies in any way. */
export interface Watchdog {
  /** Cleans up now. */
  trigger(): Promise<void>;
  dismiss(): void;
}

function watchdog(cleanUp: string, ...args: string[]): Watchdog {
  const shell = spawn("/bin/sh", ["-c", `read -r dismissed && exit\n${cleanUp}`, "changeover-watchdog", ...args], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
  });
  const ended = new Promise<void>((resolve) => shell.once("exit", () => resolve()).once("error", () => resolve()));
  shell.stdin.on("error", () => {});
  unreference(shell);
  return {
    trigger(): Promise<void> {
      shell.ref();
      shell.stdin.destroy();
      return ended;
    },
    dismiss: () => void shell.stdin.end("\n"),
  };
}

/** Lets Node go idle while `child` runs. */
export function unreference(child: ChildProcess): void {
  child.unref();
  for (const stream of child.stdio) (stream as Socket | null)?.unref();
}

/** Set for each command, so that a daemon which left both its parent and its group can still be found on Linux. */
export const treeVariable = "CHANGEOVER_PROCESS_TREE";

const endTree = `
group=$1 tree=$2 found=
search() {
  found=$(
    ps -A -o pid= -o ppid= -o pgid= -o stat= | awk -v group="$group" -v found="$found" '
      BEGIN { count = split(found, list, " "); for (i = 1; i <= count; i++) ours[list[i]] = 1 }
      $4 !~ /^Z/ { parent[$1] = $2; if ($3 == group) ours[$1] = 1 }
      END {
        do { more = 0; for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) ours[pid] = more = 1 } while (more)
        for (pid in ours) if (pid in parent) printf "%s ", pid
      }'
    grep -ls "${treeVariable}=$tree" /proc/[0-9]*/environ | cut -d/ -f3 | tr '\\n' ' '
  )
}
search
kill -s TERM -- "-$group" $found
for pause in 0.02 0.1 0.4 0.5 1; do
  sleep $pause
  search
  [ -n "$found" ] || break
done
kill -s KILL -- "-$group" $found
[ -z "$found" ] || sleep 0.1
`;

/** Guards a process group and all that descends from it: SIGTERM, then SIGKILL two seconds later. */
export function guardTree(group: number, tree: string): Watchdog {
  return watchdog(endTree, String(group), tree);
}

export interface PrivateFolder {
  readonly path: string;
  remove(): void;
}

/** A folder that only this user can read, and that does not outlive this process. */
export function privateFolder(): PrivateFolder {
  needPosix();
  // A socket's path is limited to about 100 bytes, and ssh gives spaces and % a meaning.
  const path = scratchFolder(/^\/[\w./-]{1,44}$/.test(tmpdir()) ? tmpdir() : "/tmp");
  const guard = watchdog('rm -rf -- "$1"', path);
  return {
    path,
    remove(): void {
      rmSync(path, { recursive: true, force: true });
      guard.dismiss();
    },
  };
}

export function needPosix(): void {
  if (process.platform !== "win32") return;
  throw new ChangeoverError("This action needs a POSIX shell and OpenSSH's control sockets, which Windows lacks.", {
    fix: "Run changeover in WSL.",
  });
}
