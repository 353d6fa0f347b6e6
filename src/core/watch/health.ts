// Which failing generations to heal, and when the fault is more likely the watcher's own.
import type { Health } from "../served";
import { probation } from "./releases";
import type { Check, Round } from "./round";

/**
 * By what is failing: in how many polls in a row that count, and since when. A restart loses this, and only delays
 * healing.
 */
export type Streaks = Map<string, { count: number; since: number }>;

/** The keys of streaks, and of the problems that they lead to. */
export const keyOf = {
  server: (id: string): string => `server ${id}`,
  confirm: (unit: string): string => `confirm ${unit}`,
  lookUp: (name: string): string => `look-up ${name}`,
};

/** When everything fails at once, healing waits this long, and then builds one server to find out whose fault it is. */
export const patience = 600_000;

function isDead({ health }: Check): boolean {
  return health === "dead";
}

/** Several things were tried, and none answered. */
export function isBlind({ checks, values, errors }: Round): boolean {
  const answered = Object.keys(values).length > 0 || checks.some(({ health, kept }) => health === "healthy" || kept);
  return !answered && checks.filter(isDead).length + Object.keys(errors).length > 1;
}

export function withRound(streaks: Streaks, round: Round, now: number): Streaks {
  const after: Streaks = new Map();
  const fail = (key: string, counts: boolean): void => {
    const { count = 0, since = now } = streaks.get(key) ?? {};
    after.set(key, { count: counts ? count + 1 : 0, since });
  };
  const sees = !isBlind(round);
  if (!sees) fail("blind", true);
  for (const { id } of round.checks.filter(isDead)) fail(keyOf.server(id), sees);
  for (const [unit, failure] of Object.entries(round.confirms)) if (failure) fail(keyOf.confirm(unit), sees);
  for (const name of Object.keys(round.errors)) fail(keyOf.lookUp(name), sees);
  return after;
}

export function keepsFailing(streaks: Streaks, key: string, healAfter: number): boolean {
  return (streaks.get(key)?.count ?? 0) >= healAfter;
}

export interface Patient extends Check {
  /** So much fails with it that a new server is unlikely to help. */
  isLongShot: boolean;
}

export interface Diagnosis {
  /** All that keep failing. */
  down: Check[];
  /** Those of them to build again. */
  patients: Patient[];
  /** Groups of them that can return to their kept generations, each in one run. */
  returns: Check[][];
  /** By slot: why one that asks to be healed is not. */
  held: Record<string, string>;
  /** The units whose confirm steps keep failing. */
  unconfirmed: string[];
  /** When `patience` runs out for one that is held. */
  wakeAt: number;
}

export function diagnose(round: Round, streaks: Streaks, healAfter: number, now: number): Diagnosis {
  const { checks, confirms } = round;
  if (streaks.size === 0) return { down: [], patients: [], returns: [], held: {}, unconfirmed: [], wakeAt: Infinity };
  const failing = checks.filter(isDead);
  const failsSince = ({ id }: Check): number => streaks.get(keyOf.server(id))?.since ?? now;
  const dueAt = (check: Check): number => failsSince(check) + patience;
  const isBlindNow = isBlind(round);
  const down = failing.filter((check) =>
    isBlindNow ? keepsFailing(streaks, "blind", healAfter) : keepsFailing(streaks, keyOf.server(check.id), healAfter),
  );
  const unconfirmed = Object.keys(confirms).filter((unit) => keepsFailing(streaks, keyOf.confirm(unit), healAfter));
  const diagnosis: Diagnosis = { down, patients: [], returns: [], held: {}, unconfirmed, wakeAt: Infinity };
  const together = new Map<string, Check[]>();
  for (const check of down.filter(({ heals }) => heals)) {
    const { id, slot, unit, uses, kept, lost, behind } = check;
    // One that stands on a failing generation would fail again, however new.
    const under = failing.find((other) => uses.includes(other.id));
    if (under || behind) {
      diagnosis.held[slot] = under
        ? `${id} is not healed while ${under.id}, which it was built from, is failing.`
        : `${id} is not healed, because that would discard ${behind}. Run \`changeover promote\` or \`changeover discard\`.`;
      continue;
    }
    const fellows = checks.filter((other) => other.unit === unit);
    const isMost = 2 * fellows.filter(({ health }) => health === "healthy").length < fellows.length;
    // Members that are well show that their release is, so one that fails alone does not take the fleet off it.
    if (kept && (isMost || kept.isCurrent)) together.set(unit, [...(together.get(unit) ?? []), check]);
    const fallback = isBlindNow || failsSince(check) - check.bornAt >= probation ? undefined : check.fallback;
    const isLongShot = !lost && !fallback && (isBlindNow || (isMost && fellows.length > 1));
    if (!isLongShot || now >= dueAt(check)) {
      diagnosis.patients.push({
        ...check,
        isLongShot,
        fallback,
      });
      continue;
    }
    diagnosis.wakeAt = Math.min(diagnosis.wakeAt, dueAt(check));
    const what = isBlindNow
      ? "every check and look-up fails, so the fault may be this machine's network"
      : `most members of ${unit} fail together`;
    if (!kept)
      diagnosis.held[slot] = `${id} is not built again before ${new Date(dueAt(check)).toISOString()}: ${what}.`;
  }
  // Going back on one member takes its whole fleet off the release.
  diagnosis.patients.sort((a, b) => Number(!a.fallback) - Number(!b.fallback));
  diagnosis.returns = [...together.values()];
  return diagnosis;
}

/** Why a return is called off, given what its generations answer once the run has the lock. */
export function objectionToReturn(
  { from, to }: { from: string[]; to: string[] },
  health: Record<string, Health>,
): { ending: "failed" | "needless"; text: string } | undefined {
  const [unfit, well] = [to.find((id) => health[id] !== "healthy"), from.find((id) => health[id] !== "dead")];
  if (unfit) return { ending: "failed", text: `${unfit} is kept, and does not pass its checks either.` };
  return well === undefined
    ? undefined
    : { ending: "needless", text: `${well} no longer fails its checks, so it stays.` };
}
