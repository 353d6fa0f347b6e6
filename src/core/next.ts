// The decision: given what is wanted and what exists, what happens next.
import { followed, forwardPass, isWanted, movesNow } from "./forward";
import type { Goal, UnitGoal } from "./goal";
import { mark } from "./ledger";
import type { Pass } from "./pass";
import type { Progress } from "./progress";
import { type Settlement, settlePass } from "./settle";
import {
  find,
  type Generation,
  type GenerationId,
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
  | { kind: "rollback"; slots: Record<string, number>; keepFailed: boolean; skipRetire: GenerationId[] }
  | { kind: "destroy"; skipRetire: GenerationId[] };

export type Decision = Pass | { kind: "refresh" } | { kind: "replan" } | { kind: "end" };

export function next(intent: Intent, stored: State, progress: Progress, now: number): Decision {
  if (progress.failures.some(({ phase }) => phase === "interrupted")) return { kind: "end" };
  if (progress.stale) return { kind: "refresh" };
  const state = withRejected(stored, progress.rejected);
  if (intent.kind === "destroy") return nextOfDestroy(intent, state, progress);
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

function settle(goal: Goal, state: State, settlement: Pick<Settlement, "purpose" | "switches" | "unwanted">): Pass {
  const clusters = goal.units.filter(({ cluster }) => cluster).map(({ name }) => name);
  return settlePass(state, { ...settlement, ledger: state.ledger, clusters, skipRetire: goal.skipRetire });
}

function proceed(goal: Goal, state: State, progress: Progress, now: number): Decision {
  const forward = forwardPass(goal, state, progress, now);
  const orders = forward.units.flatMap(({ slots }) => slots);

  // If the cloud moved a reader and the state cannot show it, moving it back would look like no change at all.
  // So the half-made switch is finished first, and then the state and the cloud agree.
  const halfMade = orders.flatMap(({ slot, serve, trial }) => {
    const shown = find(state, slot, recordOf(state, slot)?.switching?.exposed.at(-1));
    const usable = shown?.seal && !marksOf(state, shown).rejected && shown.number !== (trial ?? serve);
    const isTrial = goal.units.some(({ slots, members }) => members && slots.some((other) => other.slot === slot));
    return usable && !isTrial ? [[slot, { serve: shown.number, commits: false, recheck: true }] as const] : [];
  });
  if (progress.doubt && halfMade.length > 0) {
    return settle(goal, state, { purpose: "finish", switches: new Map(halfMade), unwanted: () => false });
  }

  const unwanted = (generation: Generation): boolean => !isWanted(goal, state, progress, generation, now);
  const tidy = settle(goal, state, { purpose: "tidy", switches: new Map(), unwanted });
  const canTidy = tidy.remove.length > 0 && !progress.gaveUp.includes("tidy");
  if (movesNow(goal, state, progress).size > 0) {
    // What failed before goes before more is built: it costs money, and may hold a name or a seat in a cluster.
    const junk = state.generations.some(
      (generation) => tidy.remove.includes(generation.id) && stateOf(state, generation) !== "kept",
    );
    return canTidy && junk && orders.some(({ build }) => build?.mode === "create") ? tidy : forward;
  }
  const refreshCandidates = progress.candidatesStale && goal.units.some(({ readsCandidates }) => readsCandidates);
  return !progress.applied || refreshCandidates || forward.remove.length > 0 ? forward : { kind: "end" };
}

function canGoBack(state: State, unit: UnitGoal, slot: string): boolean {
  const live = liveIn(state, slot);
  if (unit.onFailure === "stop" || !recordOf(state, slot)?.switching) return false;
  if (live) return live.seal !== undefined && !marksOf(state, live).updating;
  return unit.members !== undefined && slotsOf(state, unit.name).some((other) => liveIn(state, other));
}

/** After a failure: readers go back, and then what was blamed is removed. */
function unwind(goal: Goal, state: State, progress: Progress): Decision {
  const switches: Settlement["switches"] = new Map();
  const returning = new Set<string>();
  for (const unit of progress.gaveUp.includes("back") ? [] : goal.units) {
    for (const slot of slotsOf(state, unit.name).filter((slot) => canGoBack(state, unit, slot))) {
      switches.set(slot, { serve: liveIn(state, slot)?.number, commits: true });
      returning.add(unit.name);
    }
  }
  // A unit that is updated in place is a reader too, and only its own steps can move it back.
  for (const unit of goal.units.filter((unit) => followed(unit).some((name) => returning.has(name)))) {
    const live = liveIn(state, unit.name);
    if (!live || !marksOf(state, live).updating) continue;
    const build = { number: live.number, mode: "update", reason: "changed", why: "going back" } as const;
    switches.set(unit.name, { serve: live.number, commits: true, build });
  }
  const unwanted = (generation: Generation): boolean => {
    const marks = marksOf(state, generation);
    if (progress.stuck.some(({ subject }) => subject === generation.id)) return false;
    if (stateOf(state, generation) !== "tainted") return marks.retiring === true;
    // One that only failed its own steps stays for a look. One that served or joined a cluster must not.
    return !goal.keepFailed && (marks.rejected === true || marks.served === true || marks.joined !== undefined);
  };
  if (switches.size > 0) return settle(goal, state, { purpose: "back", switches, unwanted });
  const tidy = settle(goal, state, { purpose: "tidy", switches, unwanted });
  const blocked = progress.gaveUp.includes("tidy") || progress.failures.some(({ phase }) => phase === "delete");
  return tidy.remove.length > 0 && !blocked ? tidy : { kind: "end" };
}

/** For each slot of a unit, the generation that `rollback` returns to: the live one if a switch is open, else the kept one. */
export function rollbackTargets(state: State, unit: string): Record<string, number> {
  const targets = slotsOf(state, unit).flatMap((slot) => {
    const switching = recordOf(state, slot)?.switching;
    const previous = previousIn(state, slot);
    const target = switching && switching.to !== previous?.number ? liveIn(state, slot) : previous;
    return target?.seal ? [[slot, target.number] as const] : [];
  });
  return Object.fromEntries(targets);
}

function nextOfRollback(intent: Intent & { kind: "rollback" }, state: State, progress: Progress): Decision {
  const failed = progress.failures.length > 0;
  const switches: Settlement["switches"] = new Map();
  for (const [slot, number] of Object.entries(intent.slots)) {
    const record = recordOf(state, slot);
    if (!failed && (record?.live !== number || record.switching))
      switches.set(slot, { serve: number, commits: true, recheck: true });
    if (failed && record?.switching?.to === number && record.live !== number)
      switches.set(slot, { serve: record.live, commits: true });
  }
  const unwanted = ({ id, slot, number }: Generation): boolean =>
    !failed &&
    !intent.keepFailed &&
    number > (intent.slots[slot] ?? number) &&
    !progress.stuck.some(({ subject }) => subject === id);
  const purpose = switches.size === 0 ? "tidy" : failed ? "back" : "rollback";
  const pass = settlePass(state, {
    purpose,
    ledger: state.ledger,
    switches,
    unwanted,
    clusters: [],
    skipRetire: intent.skipRetire,
  });
  return progress.gaveUp.includes(purpose) || (switches.size === 0 && pass.remove.length === 0)
    ? { kind: "end" }
    : pass;
}

/** Retires everything. The deletes are left to `pulumi destroy`. */
function nextOfDestroy(intent: Intent & { kind: "destroy" }, state: State, progress: Progress): Decision {
  const waiting = state.generations.filter((generation) => !marksOf(state, generation).retired);
  if (waiting.length === 0 || progress.failures.length + progress.stuck.length > 0) return { kind: "end" };
  const pass = settlePass(state, {
    purpose: "destroy",
    ledger: state.ledger,
    switches: new Map(),
    unwanted: () => false,
    clusters: [],
    skipRetire: intent.skipRetire,
  });
  return { ...pass, hold: [], remove: state.generations.map(({ id }) => id) };
}
