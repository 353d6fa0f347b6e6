import type { ChildProcess } from "node:child_process";

/** Kills a child that was started `detached`, at once and with all else in its process group. */
export function killGroup(child: ChildProcess): void {
  try {
    if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
  } catch {
    // The group is empty, or this system has no process groups.
    child.kill("SIGKILL");
  }
}
