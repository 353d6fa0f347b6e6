// Who holds a lock, and whether they are provably dead.
import { readFileSync, readlinkSync } from "node:fs";
import { hostname, userInfo } from "node:os";

export interface Owner {
  user: string;
  host: string;
  /** These three tell apart machines and containers that share a host name. Empty where the system has none. */
  machine: string;
  boot: string;
  pids: string;
  pid: number;
  /** Tells the process from a later one with the same ID. */
  started: string;
}

function attempt(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}

/** The fields of /proc/PID/stat after the name, or none. */
function statOf(pid: number): string[] {
  return attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8"))
    .replace(/^.*\) /s, "")
    .split(" ");
}

export function thisProcess(): Owner {
  return {
    user: attempt(() => userInfo().username),
    host: hostname(),
    machine: attempt(() => readFileSync("/etc/machine-id", "utf8")),
    boot: attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
    pids: attempt(() => readlinkSync("/proc/self/ns/pid")),
    pid: process.pid,
    started: statOf(process.pid)[19] ?? "",
  };
}

export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
  return statOf(pid)[0] !== "Z";
}

export function isPulumiRunning(pid: number): boolean {
  const name = attempt(() => readFileSync(`/proc/${pid}/comm`, "utf8"));
  return isRunning(pid) && (name === "" || name.includes("pulumi"));
}

export function fateOf(owner: Owner): "alive" | "dead" | "unknown" {
  const me = thisProcess();
  if (owner.host !== me.host || owner.machine !== me.machine || owner.pids !== me.pids) return "unknown";
  if (owner.boot !== me.boot) return me.machine === "" ? "unknown" : "dead";
  return isRunning(owner.pid) && (statOf(owner.pid)[19] ?? owner.started) === owner.started ? "alive" : "dead";
}

export interface LockHolder {
  user: string;
  host: string;
  pid: number;
  since: string;
}

/** The locks that a self-managed backend lists in its error. Pulumi Cloud lists none. */
export function holdersIn(stderr: string): LockHolder[] {
  return [...stderr.matchAll(/created by (.*)@(\S+) \(pid (\d+)\) at (\S+)/g)].map(
    ([, user = "", host = "", pid, since = ""]) => ({
      user,
      host,
      pid: Number(pid),
      since,
    }),
  );
}
