// What this machine can tell of its processes.
import { readFileSync, readlinkSync } from "node:fs";

export function attempt(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}

/** The fields of /proc/PID/stat after the name, or none. */
export function statOf(pid: number): string[] {
  return attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8"))
    .replace(/^.*\) /s, "")
    .split(" ");
}

export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
  return statOf(pid)[0] !== "Z";
}

export function pidNamespace(): string {
  return attempt(() => readlinkSync("/proc/self/ns/pid"));
}
