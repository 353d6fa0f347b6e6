// Who holds a lock, and whether they are provably dead.
import { readFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { attempt, isRunning, pidNamespace, statOf } from "../system/processes";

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

export function thisProcess(): Owner {
  return {
    user: attempt(() => userInfo().username),
    host: hostname(),
    machine: attempt(() => readFileSync("/etc/machine-id", "utf8")),
    boot: attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
    pids: pidNamespace(),
    pid: process.pid,
    started: statOf(process.pid)[19] ?? "",
  };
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

/** Pulumi could not read a lock: it was removed just then, or it is empty because its writer was killed. */
export function isUnreadableLock(stderr: string): boolean {
  return /^error: (could not create stack: )?(unexpected end of JSON input$|.*\.pulumi\/locks\/.*code=NotFound)/m.test(
    stderr,
  );
}

/** The locks that a self-managed backend lists in its error, if it could read them. Pulumi Cloud lists none. */
export function holdersIn(stderr: string): LockHolder[] | undefined {
  if (isUnreadableLock(stderr)) return undefined;
  return [...stderr.matchAll(/created by (.*)@(\S+) \(pid (\d+)\) at (\S+)/g)].map(
    ([, user = "", host = "", pid, since = ""]) => ({
      user,
      host,
      pid: Number(pid),
      since,
    }),
  );
}
