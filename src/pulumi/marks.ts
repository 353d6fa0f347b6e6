// Pulumi gives each plugin a process group of its own, so killing the CLI leaves a provider free to finish its call.
// A mark in the CLI's environment, which plugins inherit, finds them again whoever their parent has become.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { attempt } from "../system/processes";

export const markVariable = "CHANGEOVER_MARK";

/** The processes whose mark begins with `mark`. */
export function markedWith(mark: string): number[] {
  const needle = `${markVariable}=${mark}`;
  if (process.platform === "linux")
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .filter((pid) => attempt(() => readFileSync(`/proc/${pid}/environ`, "latin1")).includes(needle))
      .map(Number);
  return attempt(() => execFileSync("ps", ["-AwwE", "-o", "pid=,command="], { encoding: "utf8", maxBuffer: 2 ** 28 }))
    .split("\n")
    .filter((line) => line.includes(needle))
    .map((line) => Number.parseInt(line, 10));
}

/** A negative ID stands for a process group. */
export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended.
  }
}

export function killMarked(mark: string): void {
  const killed = new Set<number>();
  // One may start another before it is killed.
  for (let found = markedWith(mark); found.some((pid) => !killed.has(pid)); found = markedWith(mark))
    for (const pid of found) {
      signal(pid, "SIGKILL");
      killed.add(pid);
    }
}
