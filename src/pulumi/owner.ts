// Who owns a claim, and whether they are provably dead.
import { readFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import type { Fate } from "../core/claim/backend";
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

export function isOnThisMachine(owner: Owner): boolean {
  const me = thisProcess();
  return owner.host === me.host && owner.machine === me.machine && owner.pids === me.pids;
}

export function fateOf(owner: Owner): Fate {
  const me = thisProcess();
  if (!isOnThisMachine(owner)) return "unknown";
  if (owner.boot !== me.boot) return me.machine === "" ? "unknown" : "dead";
  return isRunning(owner.pid) && (statOf(owner.pid)[19] ?? owner.started) === owner.started ? "alive" : "dead";
}
