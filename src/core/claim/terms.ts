// The times of the claim protocol, and the rules by which one of Pulumi's locks counts as left behind.
import type { Clock, Lock, Refusal, StoredClaim } from "./backend";

export const usualClaimTime = 90_000;

export interface Terms {
  /** A rival takes over a claim that it has watched, unrenewed, for this long on its own clock. */
  claimTime: number;
  renewEvery: number;
  /** A claim that is this old has missed a renewal. No update starts under it. */
  overdueAfter: number;
  /**
   * A run without the claim is killed if it has the journal open for this long, so that the owner may remove its lock
   * once that is overdue. An update that ended later would write back the journal as it found it.
   */
  lookTime: number;
  /** The owner stops this long after its last renewal. */
  stopAfter: number;
  /** The owner's processes are killed from outside after this long, in case it is frozen. */
  killAfter: number;
}

export function termsOf(claimTime: number): Terms {
  const part = claimTime / 18;
  return {
    claimTime,
    renewEvery: 4 * part,
    overdueAfter: 8 * part,
    lookTime: 7 * part,
    stopAfter: 15 * part,
    killAfter: 16 * part,
  };
}

/** How long a run that has just taken one of Pulumi's locks gets to record its claim, or to let go. */
export const brief = 10_000;

/** Rivals that are refused together must not come back together. */
export function pause(clock: Clock, about: number, signal?: AbortSignal): Promise<void> {
  return clock.sleep(about * (0.5 + clock.random()), signal);
}

/** Tells for how long something has looked the same. */
export class Unchanged {
  private looks: string | undefined;
  private since = 0;

  constructor(private readonly clock: Clock) {}

  for(looks: string): number {
    if (looks !== this.looks) [this.looks, this.since] = [looks, this.clock.now()];
    return this.clock.now() - this.since;
  }

  /** Whatever is seen next is new. */
  forget(): void {
    this.looks = undefined;
  }
}

export function identityOf({ by, locks }: Refusal): string {
  return JSON.stringify([by, locks.map(({ holder, since }) => [holder, since])]);
}

/**
 * Whether each lock's process is gone from this machine. A young lock may be that of a container with the same host
 * name, whose processes cannot be seen from here.
 */
export function areDead(locks: Lock[], watchedFor: number, clock: Clock): boolean {
  const isDead = ({ fate, since }: Lock): boolean =>
    fate === "dead" && Math.max(watchedFor, clock.date() - since) >= brief;
  return locks.length > 0 && locks.every(isDead);
}

/** Whether each lock was taken on the machine of one of these runs, while that had its claim. */
export function areLeftBy(locks: Lock[], runs: StoredClaim[]): boolean {
  // A run opens the journal before it records its start.
  const isOf = (lock: Lock, { host, startedAt, renewedAt, claimTime = Infinity }: StoredClaim): boolean =>
    lock.host === host && lock.since > startedAt - brief && lock.since <= renewedAt + claimTime;
  return locks.length > 0 && locks.every((lock) => lock.fate !== "alive" && runs.some((run) => isOf(lock, run)));
}
