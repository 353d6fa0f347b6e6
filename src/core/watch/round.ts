// What one poll saw.
import { beforeUnfinished, isSameVersion, lastGood, liveGenerations, movedBetween } from "../baseline";
import { own } from "../data";
import type { Declaration } from "../goal";
import { dataOf } from "../holders";
import type { Source } from "../origin";
import { waitingIn } from "../promotion";
import type { Health } from "../served";
import { checksum } from "../stack/values";
import {
  type Generation,
  type GenerationId,
  isIntact,
  marksOf,
  previousIn,
  recordOf,
  type State,
  stateOf,
  withUsed,
} from "../state";
import { type Deployed, deployedIn } from "./programs";
import { fallbackFor, leavesProgram } from "./releases";
import type { Values } from "./stored";
import { pick, versionFor, versionsIn } from "./versions";

/** `linked` has the units that share its fate, itself included. */
export type WatchedUnit = Declaration & { linked: string[] };

export interface Check {
  id: GenerationId;
  slot: string;
  unit: string;
  /** Its unit has opted in. */
  heals: boolean;
  health: Health;
  /** The cloud no longer has all of it. */
  lost?: boolean | undefined;
  uses: GenerationId[];
  bornAt: number;
  /** The commit that last described it, and the one that it was built from. */
  source?: Source | undefined;
  builtFrom?: string | undefined;
  /** The kept generation, if that was checked and passed. `isCurrent`: it runs the release that is wanted. */
  kept?: { id: GenerationId; isCurrent: boolean } | undefined;
  /** See `fallbackFor`. */
  fallback?: Values | undefined;
  /** A generation that waits for a person, and that a run on this one would promote or discard. */
  behind?: GenerationId | undefined;
}

/** What a poll has found out by asking. */
export interface Sighted {
  /** By name: the watched values, and why the others could not be read. */
  values: Values;
  errors: Record<string, string>;
  /** For each generation that was checked, kept ones too. */
  health: Record<GenerationId, Health>;
  /** For each unit whose confirm steps were run: why one failed, or null if all passed. */
  confirms: Record<string, string | null>;
  /** The run that has recorded no end. If it `isRunning`, it has shown a sign of life lately. */
  holder?: { text: string; isRunning: boolean } | undefined;
}

export interface Round extends Omit<Sighted, "health"> {
  /** Changes whenever the stack does, in anything that work is chosen by. */
  stamp: string;
  checks: Check[];
  /** The live generations, checked or not, and their slots. */
  live: string;
  slots: string[];
  /** The values of the last run that finished, and those that should take their place. */
  good: Values;
  moved: Values;
  deployed: Deployed;
  /** A switch is not settled. */
  isOpen: boolean;
  aged: GenerationId[];
  /** Generations that have served, and that nothing keeps any longer. One that holds data waits for a person. */
  expired: GenerationId[];
  /** The generations that wait for `changeover promote`. */
  candidates: GenerationId[];
  /** A rollback has left a program, and none has been applied since. */
  rolledBack: boolean;
  /** The slots that were rolled back to a program which no commit has. */
  orphans: string[];
  /** The workflow that has not ended. */
  workflow: string | undefined;
  /** Why a person has the next move. */
  paused: string | undefined;
}

export function stampOf({ ledger, generations }: State): string {
  const { watched, bases, versions, source, slots } = ledger;
  const roles = generations.map(
    ({ id, slot, number }) => `${id} ${slots[slot]?.live === number} ${!slots[slot]?.switching}`,
  );
  return checksum(JSON.stringify([watched, bases?.length, versions, source, roles.sort()]));
}

/** A rollback by release 0.1.0 skipped nothing. After one that ended an unfinished run, a trigger would look like that run's own. */
export function rollbackNotice(state: State): string | undefined {
  const { rolledBack = [] } = state.ledger;
  const unmarked = liveGenerations(state).filter(
    (each) => rolledBack.includes(each.slot) && !marksOf(state, each).release,
  );
  const watches = Object.keys(state.ledger.watched).length > 0;
  if (unmarked.length === 0 || !watches || !beforeUnfinished(state.ledger)) return undefined;
  return `The last change was a rollback of ${unmarked.map(({ slot }) => slot).join(", ")}, and an unattended run would undo it.`;
}

/** The kept generation to which all traffic could return at once. A server that was built from the failing one would not follow. */
export function wayBackFrom(state: State, units: Declaration[], generation: Generation): Generation | undefined {
  const { id, slot } = generation;
  const unitOf = (each: string): Declaration | undefined =>
    units.find(({ name }) => name === recordOf(state, each)?.unit);
  const kept = previousIn(state, slot);
  const { switching } = recordOf(state, slot) ?? {};
  const follows = (each: string): boolean => !unitOf(each)?.members && unitOf(each)?.inPlace.includes(each) === true;
  const isBuiltOn = liveGenerations(state).some((each) => each.uses.includes(id) && !follows(each.slot));
  const isFree = !isBuiltOn && !unitOf(slot)?.cluster && (!switching || switching.to === kept?.number);
  return isFree && isIntact(state, kept) ? kept : undefined;
}

function isCurrent(state: State, from: Generation, to: Generation): boolean {
  const { release } = marksOf(state, to);
  if (!release) return from.birth.reason === "replace" || from.birth.reason === "maxAge";
  const isWanted =
    !leavesProgram(state, { from, to }) ||
    deployedIn(state).skipped.includes(marksOf(state, from).release?.source?.commit ?? "");
  return isWanted && movedBetween(release.watched, lastGood(state.ledger)).length === 0;
}

function checksIn(state: State, units: WatchedUnit[], { health }: Sighted, candidates: Generation[]): Check[] {
  return liveGenerations(state).flatMap((generation): Check[] => {
    const { id, slot, uses } = generation;
    const unit = units.find(({ name }) => name === recordOf(state, slot)?.unit);
    const seen = own(health, id);
    if (!unit || !seen) return [];
    const kept = seen === "healthy" ? undefined : wayBackFrom(state, units, generation);
    const lost = generation.lost !== undefined;
    return [
      {
        id,
        slot,
        unit: unit.name,
        heals: unit.heal,
        health: lost ? "dead" : seen,
        lost,
        uses,
        source: marksOf(state, generation).release?.source,
        bornAt: generation.birth.createdAt,
        builtFrom: generation.birth.origin?.source?.commit,
        kept:
          kept && own(health, kept.id) === "healthy"
            ? { id: kept.id, isCurrent: isCurrent(state, generation, kept) }
            : undefined,
        fallback: seen === "dead" ? fallbackFor(state, generation) : undefined,
        behind: candidates.find((each) => unit.linked.includes(recordOf(state, each.slot)?.unit ?? ""))?.id,
      },
    ];
  });
}

export function roundOf(state: State, units: WatchedUnit[], sighted: Sighted, now: number): Round {
  const { ledger } = state;
  const { slots, rolledBack = [] } = ledger;
  const unitOf = (slot: string): Declaration | undefined =>
    units.find(({ name }) => name === recordOf(state, slot)?.unit);
  const live = liveGenerations(state);
  const kept = state.generations.filter((generation) => (marksOf(state, generation).keepUntil ?? 0) > now);
  const candidates = waitingIn(state);
  const used = withUsed(state.generations, [...live, ...kept, ...candidates]);
  const checks = checksIn(state, units, sighted, candidates);

  const open = Object.keys(slots).filter(
    (slot) => slots[slot]?.switching && candidates.every((each) => each.slot !== slot),
  );
  const stopped = open.find((slot) => unitOf(slot)?.onFailure === "stop");
  const halfBack = open.find(
    (slot) =>
      rolledBack.includes(slot) &&
      slots[slot]?.switching?.to === previousIn(state, slot)?.number &&
      !checks.some((check) => check.slot === slot && check.heals && check.health === "dead"),
  );
  const notice =
    rollbackNotice(state) ?? (stopped && `The switch of ${stopped} is not settled, and its onFailure is "stop".`);

  const { values, confirms, holder } = sighted;
  const declared = [...Object.keys(values), ...Object.keys(sighted.errors)];
  const good = pick(lastGood(ledger), (name) => declared.includes(name));
  const wanted = Object.fromEntries(
    declared.map((name) => [name, versionFor(ledger, name, own(values, name)) ?? null]),
  );
  return {
    values,
    confirms,
    holder,
    checks,
    good,
    errors: pick(sighted.errors, (name) => !Object.hasOwn(versionsIn(ledger).pinned, name)),
    stamp: stampOf(state),
    live: live
      .map(({ id }) => id)
      .sort()
      .join(),
    slots: live.map(({ slot }) => slot),
    moved: pick(wanted, (name, version) => version !== null && !isSameVersion(own(good, name), version)),
    deployed: deployedIn(state),
    isOpen: open.length > 0,
    aged: live
      .filter(({ slot, birth }) => now - birth.createdAt >= (unitOf(slot)?.maxAge ?? Infinity))
      .map(({ id }) => id),
    expired: state.generations
      .filter((generation) => !used.has(generation.id) && !dataOf(state, generation))
      .filter((generation) => ["kept", "retiring", "lost"].includes(stateOf(state, generation)))
      .map(({ id }) => id),
    candidates: candidates.map(({ id }) => id),
    rolledBack: rolledBack.length > 0,
    orphans: live
      .filter(
        (each) =>
          rolledBack.includes(each.slot) &&
          unitOf(each.slot)?.heal &&
          marksOf(state, each).release?.source?.dirty !== false,
      )
      .map(({ slot }) => slot),
    workflow: ledger.workflow?.name,
    paused: notice
      ? `${notice} Nothing runs until someone runs \`changeover up\`.`
      : halfBack &&
        `A rollback of ${halfBack} was cut short. Nothing runs until someone runs it again, or runs \`changeover up\`.`,
  };
}

/** What a read of the cloud found, on the stack with this stamp. */
export interface Drift {
  stamp: string;
  sentences: string[];
  /** The live generations that the cloud no longer has whole, and the units that have a reader which differs. */
  lost: GenerationId[];
  strayed: string[];
}

/** A server that the cloud no longer has is dead, whoever answers at its address. */
export function withDrift(round: Round, drift: Drift | undefined): Round {
  if (drift?.stamp !== round.stamp || drift.lost.length === 0) return round;
  const seen = (check: Check): Check =>
    drift.lost.includes(check.id) ? { ...check, health: "dead", lost: true } : check;
  return { ...round, checks: round.checks.map(seen) };
}
