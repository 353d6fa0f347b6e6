// What an action starts or writes does not outlive the program.
import { rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { ChangeoverError } from "../core/errors";
import { scratchFolder } from "../system/scratch";
import { type Watchdog, watchdog } from "../system/watchdog";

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
    code: "not-set-up",
    fix: "Run changeover in WSL.",
  });
}
