import { readFileSync } from "node:fs";
import { treeOf } from "../../test/support/changeover.js";

export async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** Like `seconds`, for the CPU time of the processes that `work` starts and waits for. Other work disturbs that less. */
export async function cpuSeconds(work) {
  const reaped = () => {
    const fields = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ");
    return (Number(fields[13]) + Number(fields[14])) / 100;
  };
  const before = reaped();
  await work();
  return reaped() - before;
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Runs each side once a round, in an order that rotates. A side returns its own time. Gives each side's times. */
export async function rounds(count, sides) {
  const names = Object.keys(sides);
  const times = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < count; round++) {
    for (const index of names.keys()) {
      const name = names[(index + round) % names.length];
      times[name].push(await sides[name]());
    }
  }
  return times;
}

/** Prints a row: both medians, and the median and range of the ratios within each round. */
export function report(work, ours, theirs) {
  const ratios = ours.map((time, round) => time / theirs[round]);
  const range = `${Math.min(...ratios).toFixed(2)}–${Math.max(...ratios).toFixed(2)}`;
  console.log(
    `| ${work} | ${median(ours).toFixed(2)} s | ${median(theirs).toFixed(2)} s | ${median(ratios).toFixed(2)}× (${range}) |`,
  );
}

/** The most memory that a process tree held at once, in MB: the sum of its proportional set sizes, twice a second. */
export async function peakMemory({ child, done }) {
  let peak = 0;
  const kilobytes = (pid) => {
    try {
      return Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0);
    } catch {
      return 0;
    }
  };
  const timer = setInterval(() => {
    peak = Math.max(
      peak,
      treeOf(child.pid).reduce((sum, pid) => sum + kilobytes(pid), 0),
    );
  }, 500);
  await done.finally(() => clearInterval(timer));
  return Math.round(peak / 1000);
}
