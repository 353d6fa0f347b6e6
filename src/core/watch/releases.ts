// Which release each generation runs, and what going back to an earlier one does to the releases that are taken.
import {
  baselinesOf,
  baselineWith,
  isSameVersion,
  lastGood,
  lastGoodSource,
  liveGenerations,
  movedBetween,
} from "../baseline";
import { type Json, own } from "../data";
import { type Change, type Goal, onlyFollows } from "../goal";
import { mark } from "../ledger";
import type { SlotOrder } from "../pass";
import { waitingIn } from "../promotion";
import type { Ledger } from "../records";
import { find, type Generation, liveIn, marksOf, recordOf, type State } from "../state";
import type { Release, Values } from "./stored";
import { failedVersions, isSkipped, pick, program, skipping, unskipped, withVersions } from "./versions";

/** A release has lasted once a server has run it for this long. */
export const probation: number = 3 * 3_600_000;

function isEdit(change: Change | undefined): boolean {
  return change?.reason === "changed" && !onlyFollows(change) && change.differences.some(({ kind }) => kind !== "lost");
}

/** The cap can put healing off for a day, so a server that is healed within this time may not have lasted. */
const longestWaitToHeal = 26 * 3_600_000;

/** `age` is that of the generation which had `before`. */
function successorOf(
  before: Release | undefined,
  age: number,
  change: Change | undefined,
  watched: Values,
): Omit<Release, "source"> {
  if (!before) return { watched, edition: 0 };
  const hasLasted = age >= (change?.reason === "unhealthy" ? longestWaitToHeal : probation);
  const isNew = movedBetween(before.watched, watched).length > 0;
  const fallback = (!hasLasted && before.fallback) || (isNew ? before.watched : undefined);
  return { watched, edition: before.edition + Number(isEdit(change)), fallback };
}

/** What a forward pass stores of releases. `ledger` is the pass's own, in which the new generations have their numbers. */
export function withReleases(ledger: Ledger, state: State, goal: Goal, orders: SlotOrder[], now: number): Ledger {
  const { watched, source, aside } = goal;
  // What was left aside is still as the deployed program and any rollback left it.
  let after = aside ? { ...ledger, source: state.ledger.source, rolledBack: state.ledger.rolledBack } : ledger;
  if (!source && Object.keys(watched).length === 0 && !state.generations.some((each) => marksOf(state, each).release))
    return after;
  const isLeft = (name: string, version: Json): boolean => !isSameVersion(own(watched, name) ?? version, version);
  after = withVersions(after, { failed: pick(failedVersions(state.ledger), isLeft) });
  if (source && !aside) after = unskipped(after, program, source.commit);

  const goals = new Map(goal.units.flatMap(({ slots }) => slots).map((each) => [each.slot, each]));
  for (const { slot, unit, build } of orders) {
    const { change, matches } = goals.get(slot) ?? {};
    const live = liveIn(state, slot);
    const described = find(state, slot, build?.mode === "create" ? undefined : (build?.number ?? matches));
    if (aside?.units.includes(unit)) continue;
    if (described) {
      after = mark(after, slot, described.number, {
        release: { edition: 0, ...marksOf(state, described).release, watched, source },
      });
    } else if (build) {
      // A generation from before releases were stored runs what the last run that finished applied.
      const unmarked = { watched: lastGood(state.ledger), source: lastGoodSource(state.ledger), edition: 0 };
      const before = live && (marksOf(state, live).release ?? unmarked);
      if (live) after = mark(after, slot, live.number, { release: before });
      const age = now - (live?.birth.createdAt ?? 0);
      after = mark(after, slot, build.number, {
        release: { ...successorOf(before, age, change, watched), source },
      });
    }
  }
  return after;
}

/** For a generation that healed one of the same new release: the values to go back to, should it not last either. */
export function fallbackFor(state: State, generation: Generation): Values | undefined {
  const { fallback = {} } = marksOf(state, generation).release ?? {};
  if (generation.birth.reason !== "unhealthy") return undefined;
  const names = movedBetween(lastGood(state.ledger), fallback);
  const older = pick(fallback, (name, version) => names.includes(name) && !isSkipped(state.ledger, name, version));
  return Object.keys(older).length > 0 ? older : undefined;
}

/** A server that the cloud has lost says nothing about its release, unless it was new. */
export function isReleaseAtFault(failing: Generation[], lost: string[], now: number): boolean {
  return failing.some(({ id, birth }) => !lost.includes(id) || now - birth.createdAt < probation);
}

/** One slot's part in a rollback. */
export interface Return {
  from: Generation;
  to: Generation;
}

/** `slots` has the number that each returns to. One that stays where it is leaves its candidate. */
export function returnsOf(state: State, slots: Record<string, number>): Return[] {
  return Object.entries(slots).flatMap(([slot, number]) => {
    const { live, switching } = recordOf(state, slot) ?? {};
    const waiting = waitingIn(state).find((each) => each.slot === slot)?.number;
    const other = [waiting, live, ...(switching?.exposed ?? []), switching?.to].findLast(
      (each) => each !== undefined && each !== number,
    );
    const [from, to] = [find(state, slot, other ?? number), find(state, slot, number)];
    return to ? [{ from: from ?? to, to }] : [];
  });
}

/** The values that the generation gone back to had, where they differ. Its unit may not read all of them. */
export function olderValues(state: State, { from, to }: Return): Values {
  const [left, kept] = [marksOf(state, from).release, marksOf(state, to).release];
  const names = left && kept ? movedBetween(left.watched, kept.watched) : [];
  return pick(kept?.watched ?? {}, (name) => names.includes(name));
}

/** Whether the two were built from different programs. Without stored releases, they may have been. */
export function leavesProgram(state: State, { from, to }: Return): boolean {
  const [left, kept] = [marksOf(state, from).release, marksOf(state, to).release];
  return !left || !kept || left.edition !== kept.edition;
}

export interface Undone {
  ledger: Ledger;
  skipped: { name: string; version: Json }[];
}

/**
 * The ledger with which a rollback starts. It goes back to the values in `older`, and with `skips` it skips the
 * versions and the commit that it leaves.
 */
export function undoing(state: State, returns: Return[], older: Values, skips: boolean): Undone {
  let { ledger } = state;
  const skipped: Undone["skipped"] = [];
  const skip = (name: string, version: Json | undefined): void => {
    if (!skips || version === undefined || isSkipped(ledger, name, version)) return;
    ledger = skipping(ledger, name, version);
    skipped.push({ name, version });
  };
  for (const each of returns) {
    const [left, kept] = [marksOf(state, each.from).release, marksOf(state, each.to).release];
    for (const name of Object.keys(olderValues(state, each))) if (name in older) skip(name, left?.watched[name]);
    if (leavesProgram(state, each)) {
      ledger = { ...ledger, rolledBack: [...new Set([...(ledger.rolledBack ?? []), each.to.slot])] };
      if (left?.source?.commit !== kept?.source?.commit) skip(program, left?.source?.commit);
    } else if (kept)
      ledger = mark(ledger, each.to.slot, each.to.number, { release: { ...kept, source: left?.source } });
  }
  if (Object.keys(older).length === 0) return { ledger, skipped };

  for (const [name, version] of Object.entries(older)) ledger = unskipped(ledger, name, version);
  // A value's name may be made from another's version, so the older generation may read names that have gone since.
  const theirs = returns.map(({ to }) => marksOf(state, to).release?.watched);
  const watched: Values = Object.assign({}, ...theirs, lastGood(ledger), older);
  const kept = returns.map(({ to }) => to);
  const needed = state.generations.filter((each) =>
    kept.some(({ id, uses }) => id === each.id || uses.includes(each.id)),
  );
  const others = liveGenerations(state).filter(({ slot }) => needed.every((each) => each.slot !== slot));
  // Whatever else was built on the newer values stays until the next run, which must not take it for an edit.
  const bases = [...baselinesOf(state), baselineWith(state, watched, [...needed, ...others])];
  const failed = failedVersions(ledger);
  return {
    ledger: withVersions(
      { ...ledger, watched, bases: bases.map((baseline) => ({ ...baseline, left: true })) },
      { failed },
    ),
    skipped,
  };
}

/** A rollback of its fellows has left the commit that the slot runs. */
export function runsSkippedCommit(state: State, slot: string): boolean {
  const live = liveIn(state, slot);
  return live !== undefined && isSkipped(state.ledger, program, marksOf(state, live).release?.source?.commit);
}

/** The values that these generations were built on, but for any that have been skipped since. */
export function valuesOf(state: State, generations: Generation[]): Values {
  const theirs: Values = Object.assign({}, ...generations.map((each) => marksOf(state, each).release?.watched));
  return { ...state.ledger.watched, ...pick(theirs, (name, version) => !isSkipped(state.ledger, name, version)) };
}
