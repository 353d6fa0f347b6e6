// The decision: given what is wanted and what exists, what happens next.
import { own } from "./data";
import { followed, forwardPass, isWanted, movesNow } from "./forward";
import type { Goal, UnitGoal } from "./goal";
import { markUpdates } from "./in-place";
import { mark } from "./ledger";
import type { Pass } from "./pass";
import { isStuck, type Progress } from "./progress";
import { type Switch, settlePass } from "./settle";
import {
  find,
  type Generation,
  type GenerationId,
  isIntact,
  liveIn,
  marksOf,
  previousIn,
  recordOf,
  type State,
  slotsOf,
  stateOf,
} from "./state";

export type Intent =
  | { kind: "up"; goal: Goal }
  | {
      kind: "rollback";
      slots: Record<string, number>;
      /** Units that read those slots, and are updated in place. */
      followers?: string[];
      keepFailed: boolean;
      skipRetire: GenerationId[];
    }
  | { kind: "destroy"; skipRetire: GenerationId[] };

export type Decision = Pass | { kind: "refresh" } | { kind: "replan" } | { kind: "end" };

export function next(intent: Intent, stored: State, progress: Progress, now: number): Decision {
  if (progress.failures.some(({ phase }) => phase === "interrupted")) return { kind: "end" };
  if (progress.stale) return { kind: "refresh" };
  const state = withRejected(stored, progress.rejected);
  if (intent.kind === "destroy") return nextOfDestroy(intent, state, progress);
  const halfMade = progress.recovered ? undefined : finish(intent, state, progress);
  if (halfMade) return halfMade;
  if (intent.kind === "rollback") return nextOfRollback(intent, state, progress);
  if (progress.replan) return { kind: "replan" };
  return progress.failures.length > 0
    ? unwind(intent.goal, state, progress)
    : proceed(intent.goal, state, progress, now);
}

export function withRejected(state: State, rejected: GenerationId[]): State {
  const ledger = state.generations
    .filter(({ id }) => rejected.includes(id))
    .reduce((marked, { slot, number }) => mark(marked, slot, number, { rejected: true }), state.ledger);
  return { ...state, ledger };
}

/**
 * If the cloud moved a reader and the state cannot show it, moving it back would look like no change at all.
 * So a run first repeats any switch that an earlier one left half made, and then the state and the cloud agree.
 * Where a reader is suspected of having moved already, a failed check is no reason to leave that unrecorded.
 */
function finish(intent: Intent, state: State, { doubt }: Progress): Pass | undefined {
  const switches = new Map<string, Switch>();
  for (const [slot, { unit, switching }] of Object.entries(state.ledger.slots)) {
    const hasGate = intent.kind !== "up" || intent.goal.units.some(({ name }) => name === unit);
    if (!switching?.opened || !switching.shown || !hasGate) continue;
    const { serve, trial } = switching.shown;
    const arriving = find(state, slot, switching.to);
    const usable = switching.to === undefined || (isIntact(state, arriving) && !marksOf(state, arriving).rejected);
    if (usable) switches.set(slot, { serve, trial, commits: false, recheck: !doubt });
  }
  return switches.size > 0 ? settlePass(state, { purpose: "finish", switches, skipRetire: [] }) : undefined;
}

/** Readers that an earlier run left on a rejected generation do not wait there for a build. */
function retreat(goal: Goal, state: State): Pass | undefined {
  const switches = waysBack(goal, state);
  const isOnRejected = (slot: string): boolean => {
    const { live, switching, marks } = recordOf(state, slot) ?? {};
    const shown = switching?.shown?.trial ?? switching?.shown?.serve;
    return shown !== undefined && shown !== live && marks?.[shown]?.rejected === true;
  };
  if (![...switches.keys()].some(isOnRejected)) return undefined;
  for (const order of switches.values()) order.recheck = order.build === undefined;
  return settlePass(state, { purpose: "back", switches, skipRetire: [] });
}

function proceed(goal: Goal, state: State, progress: Progress, now: number): Decision {
  const back = progress.skipRollback || progress.repeating ? undefined : retreat(goal, state);
  if (back) return back;
  const forward = forwardPass(goal, state, progress, now);
  if (movesNow(goal, state, progress).size > 0) {
    // What failed before goes before more is built: it costs money, and may hold a name or a seat in a cluster.
    const creates = forward.units.some(({ slots }) => slots.some(({ build }) => build?.mode === "create"));
    if (!creates || progress.gaveUp.includes("tidy")) return forward;
    const unwanted = (generation: Generation): boolean => !isWanted(goal, state, progress, generation, now);
    const tidy = settlePass(state, { purpose: "tidy", unwanted, skipRetire: goal.skipRetire });
    const going = state.generations.filter(({ id }) => tidy.remove.includes(id));
    return going.some((generation) => !marksOf(state, generation).keepUntil) ? tidy : forward;
  }
  const refreshCandidates = progress.candidatesStale && goal.units.some(({ readsCandidates }) => readsCandidates);
  return !progress.applied || refreshCandidates || forward.remove.length > 0 ? forward : { kind: "end" };
}

function canGoBack(state: State, unit: UnitGoal, slot: string): boolean {
  const live = liveIn(state, slot);
  if (unit.onFailure === "stop" || !recordOf(state, slot)?.switching) return false;
  if (live) return isIntact(state, live);
  return unit.members !== undefined && slotsOf(state, unit.name).some((other) => liveIn(state, other));
}

/** Every open switch that can be undone. */
function waysBack(goal: Goal, state: State): Map<string, Switch> {
  const switches = new Map<string, Switch>();
  const returning = new Set<string>();
  for (const unit of goal.units) {
    for (const slot of slotsOf(state, unit.name).filter((slot) => canGoBack(state, unit, slot))) {
      switches.set(slot, { serve: liveIn(state, slot)?.number, commits: true });
      returning.add(unit.name);
    }
  }
  // A unit that is updated in place is a reader too, and only its own steps can move it back.
  for (const unit of goal.units.filter((unit) => followed(unit).some((name) => returning.has(name)))) {
    const live = liveIn(state, unit.name);
    if (live && marksOf(state, live).updating) switches.set(unit.name, following(live));
  }
  return switches;
}

function following({ number }: Generation): Switch {
  return { serve: number, commits: true, build: { number, mode: "update", reason: "changed", why: "going back" } };
}

/** After a failure: readers go back, and then what was blamed is removed. */
function unwind(goal: Goal, state: State, progress: Progress): Decision {
  const switches = progress.gaveUp.includes("back") ? new Map() : waysBack(goal, state);
  const unwanted = (generation: Generation): boolean => {
    const marks = marksOf(state, generation);
    if (isStuck(progress, generation)) return false;
    if (stateOf(state, generation) !== "tainted") return marks.retiring === true;
    // One that only failed its own steps stays for a look. One that served or joined a cluster must not.
    return !goal.keepFailed && (marks.rejected === true || marks.served === true || marks.joined !== undefined);
  };
  const { skipRetire } = goal;
  if (switches.size > 0) return settlePass(state, { purpose: "back", switches, unwanted, skipRetire });
  const tidy = settlePass(state, { purpose: "tidy", unwanted, skipRetire });
  const blocked = progress.gaveUp.includes("tidy") || progress.failures.some(({ phase }) => phase === "delete");
  return tidy.remove.length > 0 && !blocked ? tidy : { kind: "end" };
}

/** For each slot of a unit, the generation that `rollback` returns to: the live one if a switch is open, else the kept one. */
export function rollbackTargets(state: State, unit: string): Record<string, number> {
  const targets = slotsOf(state, unit).flatMap((slot) => {
    const switching = recordOf(state, slot)?.switching;
    const previous = previousIn(state, slot);
    const target = switching && switching.to !== previous?.number ? liveIn(state, slot) : previous;
    return isIntact(state, target) ? [[slot, target.number] as const] : [];
  });
  return Object.fromEntries(targets);
}

function nextOfRollback(intent: Intent & { kind: "rollback" }, state: State, progress: Progress): Decision {
  const failed = progress.failures.length > 0;
  const switches = new Map<string, Switch>();
  for (const [slot, number] of Object.entries(intent.slots)) {
    const { live, switching } = recordOf(state, slot) ?? {};
    if (!failed && (live !== number || switching)) switches.set(slot, { serve: number, commits: true, recheck: true });
    if (failed && live !== number && switching?.to === number) switches.set(slot, { serve: live, commits: true });
  }
  const followers = switches.size > 0 ? (intent.followers ?? []).flatMap((slot) => liveIn(state, slot) ?? []) : [];
  for (const live of followers) switches.set(live.slot, following(live));
  const unwanted = (generation: Generation): boolean => {
    const isLater = generation.number > (own(intent.slots, generation.slot) ?? generation.number);
    return isLater && !failed && !intent.keepFailed && !isStuck(progress, generation);
  };
  const purpose = switches.size === 0 ? "tidy" : failed ? "back" : "rollback";
  // Candidates are given up too, so that no later run resumes one.
  const waiting = state.generations.filter(
    (other) => Object.hasOwn(intent.slots, other.slot) && stateOf(state, other) === "verified",
  );
  const abandoned = withRejected(
    state,
    waiting.map(({ id }) => id),
  );
  const pass = settlePass(abandoned, { purpose, switches, unwanted, skipRetire: intent.skipRetire });
  return progress.gaveUp.includes(purpose) || (switches.size === 0 && pass.remove.length === 0)
    ? { kind: "end" }
    : { ...pass, ledger: markUpdates(pass.ledger, pass.units, { updating: true }) };
}

/** Retires everything. The deletes are left to `pulumi destroy`. */
function nextOfDestroy(intent: Intent & { kind: "destroy" }, state: State, progress: Progress): Decision {
  const waiting = state.generations.filter((generation) => !marksOf(state, generation).retired);
  if (waiting.length === 0 || progress.failures.length + progress.stuck.length > 0) return { kind: "end" };
  const pass = settlePass(state, { purpose: "destroy", skipRetire: intent.skipRetire });
  // With every member going, there is no cluster to leave.
  const units = pass.units.map((unit) => ({ ...unit, cluster: false }));
  return { ...pass, units, hold: [], remove: state.generations.map(({ id }) => id) };
}
