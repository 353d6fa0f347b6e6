import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { watchdog } from "../system/watchdog";

// The first signal lets Pulumi record what is in flight.
const stop = `kill -INT "$1" 2>/dev/null
i=0; while [ $i -lt 100 ] && kill -0 "$1" 2>/dev/null; do sleep 0.1; i=$((i + 1)); done
kill -KILL -"$1" 2>/dev/null`;

/** Starts a process that a terminal's Ctrl-C does not reach, and that stops if this one dies, even by SIGKILL. */
export function spawnOwned(command: string, args: string[], options: SpawnOptions): ChildProcess {
  if (process.platform === "win32") return spawn(command, args, options);
  const child = spawn(command, args, { ...options, detached: true });
  if (child.pid === undefined) return child;
  child.once("exit", watchdog(stop, String(child.pid)).dismiss);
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
