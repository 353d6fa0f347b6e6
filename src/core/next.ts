// The decision: given what is wanted and what exists, what happens next.

import { concluded } from "./conclude";
import { own } from "./data";
import type { Look } from "./evidence";
import { awaitsOutputs, followed, forwardPass, isWanted, movesLeft, movesNow, unwantedIn } from "./forward";
import type { Goal, UnitGoal } from "./goal";
import { type Refresh, retreat, unwind, withRejected } from "./going-back";
import { mayHold } from "./hand-over";
import { mark } from "./ledger";
import { isSwitch, type Moved, type Pass, type SlotOrder, slotOrders, type UnitOrder } from "./pass";
import { isHalted, needsLook, type Progress } from "./progress";
import { awaitsPromotion } from "./promotion";
import { nextOfRollback, type Rollback } from "./rollback";
import { lastShown, type Switch, settlePass } from "./settle";
import {
  canArrive,
  find,
  type Generation,
  type GenerationId,
  idOf,
  marksOf,
  recordOf,
  type State,
  slotsOf,
} from "./state";

export type Intent =
  | { kind: "up"; goal: Goal }
  | Rollback
  | { kind: "destroy"; skipRetire: GenerationId[]; assumeStopped?: GenerationId[] | undefined };

/** Reads the generations of these units from the cloud, and the resources that they are to adopt. */
export interface Inspection {
  kind: "inspect";
  units: string[];
  adopted: string[];
}

export type Decision = Pass | Look | Inspection | Refresh | { kind: "replan" } | { kind: "end" };

const end: Decision = { kind: "end" };

/**
 * Every switch, forward or back, takes the same three decisions: a pass that moves the readers and ends, a look at the
 * cloud, and a pass that makes the switch final and removes what it has made needless.
 */
export function next(intent: Intent, state: State, progress: Progress, now: number): Decision {
  const decision = decide(intent, state, progress, now);
  if (!("purpose" in decision)) return decision;
  return { ...decision, assumeStopped: assumedStopped(intent), underPlan: intent.kind === "up" };
}

function assumedStopped(intent: Intent): GenerationId[] {
  return (intent.kind === "up" ? intent.goal : intent).assumeStopped ?? [];
}

function hasGate(intent: Intent, unit: string | undefined): boolean {
  return intent.kind !== "up" || intent.goal.units.some(({ name }) => name === unit);
}

function decide(intent: Intent, state: State, progress: Progress, now: number): Decision {
  if (progress.failures.some(({ phase }) => phase === "interrupted")) return end;
  if (progress.readers === "stale") return { kind: "refresh", optional: false };
  if (progress.switch?.stage === "moved") return lookAt(progress.switch.moved);
  if (intent.kind === "destroy") return nextOfDestroy(intent, state, progress);
  const halfMade = progress.recovered ? undefined : repeat(intent, state, progress);
  if (halfMade) return halfMade;
  const decision =
    intent.kind === "rollback"
      ? (nextOfRollback(intent, state, progress) ?? end)
      : nextOfUp(intent.goal, state, progress, now);
  if (decision.kind !== "forward" && decision.kind !== "settle") return decision;
  // A reader's old copy may act on its target when it is deleted, so it must go before readers can return to that target.
  const isRepeat = decision.kind === "forward" && progress.repeating;
  const isFirst = decision.kind === "forward" && progress.applied === "no" && !progress.switch;
  if (state.unswept && !progress.swept && (isSwitch(decision) || isFirst) && !isRepeat)
    return settlePass(state, { purpose: "sweep", skipRetire: [] });
  return decision.purpose === "tidy"
    ? (lookBefore(intent, state, progress, decision.remove, decision.courtesy) ?? decision)
    : decision;
}

/** The stored state, with what the run has decided and the next pass will store. */
export function asKnown(stored: State, progress: Progress): State {
  const lost = stored.generations.filter((generation) => generation.lost && !generation.seal?.resources);
  const ledger = lost.reduce(
    (marked, each) => mark(marked, each.slot, each.number, { lost: each.lost }),
    stored.ledger,
  );
  const state = withRejected({ ...stored, ledger }, progress.rejected);
  return progress.switch?.stage === "proven" ? { ...state, ledger: concluded(state, progress.switch.moved) } : state;
}

function lookAt(moved: Moved): Look {
  const slots = slotOrders(moved).filter(({ switches, commits }) => switches && commits);
  return { kind: "look", slots, strict: moved.purpose !== "apply" };
}

/** The look that must come before these generations are removed, unless it has been taken. */
function lookBefore(
  intent: Intent,
  state: State,
  progress: Progress,
  ids: GenerationId[],
  courtesy?: boolean,
): Look | undefined {
  const unseen = state.generations.filter((each) => ids.includes(each.id) && needsLook(state, progress, each));
  const slots = [...new Set(unseen.map(({ slot }) => slot))].map((slot) => {
    const { unit, live, switching } = recordOf(state, slot) ?? {};
    const serve = switching?.shown ? (switching.shown.trial ?? switching.shown.serve) : live;
    // A unit that has left the program needs no successor, so one that is lost holds nothing up.
    const isNeedless = !hasGate(intent, unit) && find(state, slot, serve)?.lost;
    return { slot, serve: isNeedless || ids.includes(idOf(slot, serve ?? 0)) ? undefined : serve };
  });
  const strict = progress.applied === "no" || progress.failures.length > 0;
  return slots.length > 0 ? { kind: "look", slots, strict, courtesy } : undefined;
}

function nextOfUp(goal: Goal, state: State, progress: Progress, now: number): Decision {
  if (progress.replan) return { kind: "replan" };
  const unwinding = progress.failures.length > 0 ? unwind(goal, state, progress) : undefined;
  if (unwinding) return unwinding;
  const isOver = progress.halted === "all" || progress.gaveUp.includes("back");
  return isOver ? end : proceed(goal, state, progress, now);
}

/**
 * If the cloud moved a reader and the state cannot show it, moving it back would look like no change at all.
 * So a run first repeats any switch that an earlier one left half made, and then the state and the cloud agree.
 * Where a reader is suspected of having moved already, a failed check is no reason to leave that unrecorded.
 */
function repeat(intent: Intent, state: State, { switchUnconfirmed }: Progress): Pass | undefined {
  const switches = new Map<string, Switch>();
  for (const [slot, { unit, switching }] of Object.entries(state.ledger.slots)) {
    if (!switching?.opened || !switching.shown || !hasGate(intent, unit)) continue;
    // A trial that waits for a person is not half made. And no reader may be given another member that is lost.
    const shown = slotsOf(state, unit).flatMap((each) => {
      const { serve, trial } = lastShown(state, each);
      return recordOf(state, each)?.switching ? [find(state, each, serve), find(state, each, trial)] : [];
    });
    if (shown.some((each) => each && (awaitsPromotion(state, each) || (each.lost && each.slot !== slot)))) continue;
    const { serve, trial } = switching.shown;
    const arriving = find(state, slot, switching.to);
    const usable = switching.to === undefined || canArrive(state, arriving);
    if (usable)
      switches.set(slot, {
        serve,
        trial,
        commits: false,
        recheck: !switchUnconfirmed && !assumedStopped(intent).includes(arriving?.id ?? ""),
        drains: switching.drained,
        restores: switching.back === true,
      });
  }
  return switches.size > 0 ? settlePass(state, { purpose: "repeat", switches, skipRetire: [] }) : undefined;
}

/** The next step of the units that have not failed. */
function proceed(goal: Goal, state: State, progress: Progress, now: number): Decision {
  const hasFailed = progress.failures.length > 0;
  const mayRetreat =
    !hasFailed &&
    !progress.repeating &&
    !progress.switch &&
    !progress.gaveUp.includes("retreat") &&
    progress.applied === "no";
  const back = mayRetreat ? retreat(goal, state) : undefined;
  if (back) return back;
  const closing = forwardPass(goal, state, progress, now);
  if (progress.switch?.moved.purpose === "apply") return closing;
  if (progress.applied !== "no" && closing.drops) return closing;
  if (progress.applied !== "no" && closing.remove.some((id) => progress.cleared.includes(id))) return closing;

  const forward = forwardPass(goal, state, progress, now, movesNow(goal, state, progress));
  const inspection = inspectionFor(forward, goal, state, progress);
  if (inspection) return inspection;
  if (isSwitch(forward) || forward.units.some(({ confirm, stages }) => confirm || stages)) {
    // What failed before goes before more is built: it costs money, and may hold a name or a seat in a cluster.
    const creates = slotOrders(forward).some(({ build }) => build?.mode === "create");
    if (!creates || progress.gaveUp.includes("tidy")) return forward;
    const unwanted = (generation: Generation): boolean =>
      !isWanted(goal, state, progress, generation, now) &&
      !goal.aside?.units.includes(recordOf(state, generation.slot)?.unit ?? "") &&
      !isHalted(progress, recordOf(state, generation.slot)?.unit) &&
      !mayBeRead(goal, state, progress, generation);
    const tidy = settlePass(state, { purpose: "tidy", unwanted, skipRetire: goal.skipRetire });
    const going = state.generations.filter(({ id }) => tidy.remove.includes(id));
    return going.some((generation) => !marksOf(state, generation).keepUntil) ? { ...tidy, courtesy: true } : forward;
  }
  const isDue = (unit: UnitGoal): boolean => awaitsOutputs(goal, unit) && !isHalted(progress, unit.name);
  const isBusy = (unit: UnitGoal): boolean => !awaitsOutputs(goal, unit) && movesLeft(unit, progress).length > 0;
  const waiting = goal.units.filter(isDue);
  if (
    waiting.length > 0 &&
    !goal.units.some((unit) => isBusy(unit) && waiting.some((each) => followed(each).includes(unit.name)))
  )
    return { kind: "replan" };
  // What did go live must be in the stack's outputs.
  const hasAdvanced = goal.units.some(({ name }) => !isHalted(progress, name) && own(progress.moves, name));
  if (hasFailed) return hasAdvanced && progress.applied !== "fully" ? closing : end;
  const unwanted = unwantedIn(goal, state, progress, now).map(({ id }) => id);
  const look = progress.applied === "no" ? undefined : lookBefore({ kind: "up", goal }, state, progress, unwanted);
  if (look) return look;
  const refreshCandidates = progress.candidatesStale && goal.units.some(({ readsCandidates }) => readsCandidates);
  return progress.applied !== "fully" || refreshCandidates || closing.remove.length > 0 ? closing : end;
}

/** Before the program is applied in full, no look can show that a generation which served has no reader left. */
function mayBeRead(goal: Goal, state: State, progress: Progress, generation: Generation): boolean {
  if (!marksOf(state, generation).served) return false;
  const unit = goal.units.find(({ name }) => name === recordOf(state, generation.slot)?.unit);
  // One that was replaced by hand is not in the stack until the program has made it anew.
  if (progress.applied === "no" && goal.units.some(({ addsReaders }) => addsReaders)) return true;
  if (unit?.dropsReaders && !progress.dropped.includes(unit.name)) return true;
  const changesReaders = (unit ? [unit] : goal.units).some((each) => each.addsReaders || each.dropsReaders);
  return (changesReaders || progress.gaveUp.includes("look")) && needsLook(state, progress, generation);
}

/**
 * A server may have been lost or have another address since it was last read. So one that a pass sends steps to is read
 * first, and so are the members of a fleet, which are probed and which readers are given anew.
 */
function inspectionFor(pass: Pass, goal: Goal, state: State, { inspected }: Progress): Inspection | undefined {
  const reliesOnOld = ({ slot, member, switches, serve, trial }: SlotOrder): boolean =>
    (switches && state.generations.some((each) => each.slot === slot && mayHold(state.ledger, each))) ||
    ((switches || member !== undefined) && find(state, slot, trial ?? serve) !== undefined);
  const isDue = (unit: UnitOrder): boolean =>
    unit.slots.some(({ build }) => build?.mode === "adopt") ||
    ((unit.confirm || isSwitch({ units: [unit] })) && (unit.health?.gates || unit.slots.some(reliesOnOld)));
  const units = pass.units.filter((unit) => !inspected.includes(unit.name) && isDue(unit)).map(({ name }) => name);
  const adopted = goal.units
    .flatMap(({ name, slots }) => (units.includes(name) ? slots : []))
    .flatMap((slot) => slot.adopted ?? []);
  return units.length > 0 ? { kind: "inspect", units, adopted } : undefined;
}

/** Retires everything. The deletes are left to `pulumi destroy`. */
function nextOfDestroy(intent: Intent & { kind: "destroy" }, state: State, progress: Progress): Decision {
  const waiting = state.generations.filter((generation) => !marksOf(state, generation).retired);
  if (waiting.length === 0 || progress.failures.length + progress.retireFailures.length > 0) return end;
  const pass = settlePass(state, { purpose: "destroy", skipRetire: intent.skipRetire });
  // With every member going, there is no cluster to leave.
  const units = pass.units.map((unit) => ({ ...unit, cluster: false }));
  return { ...pass, units, hold: [], remove: state.generations.map(({ id }) => id) };
}
