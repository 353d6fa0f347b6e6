// Since 9.8, sshd counts each failed login as some seconds of penalty against its source, and lets them run out in real
// time. At 15 seconds it refuses that source altogether, with the right key too. This keeps the same count.
import { setTimeout as sleep } from "node:timers/promises";

/** In milliseconds, as sshd has them by default. */
export const penalties = { refused: 5000, leftEarly: 1000 };

/** One more refusal on top of this still leaves room for another client behind the same address. */
const allowance = 5000;

/** By server: when its penalty has run out. */
const ends = new Map<string, number>();

export function addPenalty(server: string, milliseconds: number): void {
  ends.set(server, Math.max(ends.get(server) ?? 0, Date.now()) + milliseconds);
}

/** Waits until the server can refuse one more login without shutting this machine out. */
export async function awaitAllowance(server: string, signal: AbortSignal): Promise<void> {
  const excess = (): number => (ends.get(server) ?? 0) - Date.now() - allowance;
  while (excess() > 0) await sleep(excess(), undefined, { signal });
}
