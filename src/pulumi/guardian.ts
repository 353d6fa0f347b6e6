// A process of its own, one for each command. It ends what the command started when that dies, or is frozen past its claim.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { steadyNow } from "../system/clock";
import { isRunning } from "../system/processes";
import { killMarked, signal } from "./marks";

export type Order = { started: number } | { ended: number } | { killAfter: number | null };

/** How long Pulumi gets to record what is in flight, after the command has died. */
export const grace = 10_000;

function guard(mark: string): void {
  const children = new Set<number>();
  let deadline = Infinity;
  const killAll = (): void => {
    for (const pid of children) signal(-pid, "SIGKILL");
    killMarked(mark);
  };
  const timer = setInterval(() => {
    if (steadyNow() < deadline) return;
    killAll();
    deadline = Infinity;
  }, 100);
  createInterface({ input: process.stdin })
    .on("line", (line) => {
      const order: Order = JSON.parse(line);
      if ("started" in order) children.add(order.started);
      else if ("ended" in order) children.delete(order.ended);
      else deadline = steadyNow() + (order.killAfter ?? Infinity);
    })
    .on("close", async () => {
      for (const pid of children) signal(pid, "SIGINT");
      for (const end = steadyNow() + grace; steadyNow() < end && [...children].some(isRunning); ) await sleep(100);
      clearInterval(timer);
      killAll();
    });
}

if (require.main === module) guard(String(process.argv[2]));
