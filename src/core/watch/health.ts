// Which failing generations to replace, and when the fault is more likely the watcher's own.
import { own } from "../data";
import type { GenerationId } from "../state";
import type { Check, Round } from "./round";

/** By generation: the rounds in a row in which it failed. A restart loses this, and only delays healing. */
export type Streaks = Record<GenerationId, number>;

function isDead({ health }: Check): boolean {
  return health === "dead";
}

/** Several things were tried, and none answered. */
export function isBlind({ checks, values, errors }: Round): boolean {
  const answered = Object.keys(values).length > 0 || checks.some(({ health }) => health === "healthy");
  return !answered && checks.filter(isDead).length + Object.keys(errors).length > 1;
}

export function withRound(streaks: Streaks, round: Round): Streaks {
  const failing = isBlind(round) ? [] : round.checks.filter(isDead);
  return Object.fromEntries(failing.map(({ id }) => [id, (own(streaks, id) ?? 0) + 1]));
}

export interface Diagnosis {
  /** All that keep failing. */
  down: Check[];
  /** Those of them to replace. */
  patients: Check[];
  /** Fleets that are left alone, because most of their members are not seen to be healthy. */
  fleets: string[];
}

export function diagnose({ checks }: Round, streaks: Streaks, healAfter: number): Diagnosis {
  const failing = checks.filter(isDead);
  const down = failing.filter(({ id }) => (own(streaks, id) ?? 0) >= healAfter);
  const healthy = checks.filter(({ health }) => health === "healthy");
  const count = (among: Check[], name: string): number => among.filter(({ unit }) => unit === name).length;
  const fleets = [...new Set(down.filter(({ heals }) => heals).map(({ unit }) => unit))].filter(
    (name) => count(checks, name) > 1 && 2 * count(healthy, name) < count(checks, name),
  );
  // One that stands on a failing generation would fail again, however new.
  const patients = down.filter(
    ({ heals, unit, uses }) => heals && !fleets.includes(unit) && !failing.some(({ id }) => uses.includes(id)),
  );
  return { down, patients, fleets };
}
