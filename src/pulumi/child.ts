import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";

// Reads a line if the child has ended, and end-of-file if this process has. The first signal lets Pulumi record
// what is in flight.
const watchdog = `read -r _ && exit
kill -INT "$1" 2>/dev/null
i=0; while [ $i -lt 100 ] && kill -0 "$1" 2>/dev/null; do sleep 0.1; i=$((i + 1)); done
kill -KILL -"$1" 2>/dev/null`;

/** Starts a process that a terminal's Ctrl-C does not reach, and that stops if this one dies, even by SIGKILL. */
export function spawnOwned(command: string, args: string[], options: SpawnOptions): ChildProcess {
  if (process.platform === "win32") return spawn(command, args, options);
  const child = spawn(command, args, { ...options, detached: true });
  if (child.pid === undefined) return child;
  const guard = spawn("/bin/sh", ["-c", watchdog, "changeover-watchdog", String(child.pid)], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  guard.on("error", () => {});
  guard.stdin.on("error", () => {});
  child.once("exit", () => guard.stdin.end("\n"));
  return child;
}

/** Kills an owned process at once, with what it has started. */
export function killOwned(child: ChildProcess): void {
  try {
    if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
  } catch {
    // It has ended, or this system has no process groups.
    child.kill("SIGKILL");
  }
}
