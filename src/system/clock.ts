import { setTimeout as sleep } from "node:timers/promises";

let last = { date: Date.now(), ticks: performance.now() };
let elapsed = 0;

/** Milliseconds that never go back. The monotonic clock stands still while a machine sleeps, and the date can be set back. */
export function steadyNow(): number {
  const now = { date: Date.now(), ticks: performance.now() };
  const [byDate, byTicks] = [now.date - last.date, now.ticks - last.ticks];
  // The date is in whole milliseconds, so taking the larger step each time would run fast.
  elapsed += byDate > byTicks + 100 ? byDate : byTicks;
  last = now;
  return elapsed;
}

export const systemClock = {
  now: steadyNow,
  date: (): number => Date.now(),
  sleep: (milliseconds: number, signal?: AbortSignal): Promise<void> =>
    sleep(milliseconds, undefined, { signal }).catch(() => {}),
  random: (): number => Math.random(),
};
