// The decision: given what is wanted and what exists, what happens next.
import { concluded } from "./conclude";
import { own } from "./data";
import type { Look } from "./evidence";
import { awaitsOutputs, followed, forwardPass, isWanted, movesLeft, movesNow, unwantedIn } from "./forward";
import type { Goal, UnitGoal } from "./goal";
import { isLeftPaused, mayHold } from "./hand-over";
import { dataOf } from "./holders";
import { markUpdates } from "./in-place";
import { mark } from "./ledger";
import { isSwitch, type Moved, type Pass, type SlotOrder, slotOrders } from "./pass";
import { isHalted, mustStay, needsLook, type Progress } from "./progress";
import { awaitsPromotion } from "./promotion";
import { lastShown, type Switch, settlePass } from "./settle";
import {
  find,
  type Generation,
  type GenerationId,
  idOf,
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
      /** By slot: the generation to return to. 0 is none, for a slot that has only a candidate. */
      slots: Record<string, number>;
      /** Units that read those slots, and are updated in place. */
      followers?: string[];
      /** The generations that the plan shows readers leaving. No other is removed. */
      leaving?: GenerationId[];
      /** No reader moves: `leaving` are candidates that never served. */
      discards?: boolean | undefined;
      keepFailed: boolean;
      /** See `Goal.deleteData`. */
      deleteData: string[];
      skipRetire: GenerationId[];
      assumeStopped?: GenerationId[] | undefined;
    }
  | { kind: "destroy"; skipRetire: GenerationId[]; assumeStopped?: GenerationId[] | undefined };

/** Reads the generations of these units from the cloud, and the resources that they are to adopt. */
export interface Inspection {
  kind: "inspect";
  units: string[];
  adopted: string[];
}

/** A refresh reads the readers and the generations of every open switch. If it is `optional`, the run can do without. */
export type Decision =
  Pass | Look | Inspection | { kind: "refresh"; optional: boolean } | { kind: "replan" } | { kind: "end" };

const end: Decision = { kind: "end" };

/**
 * Every switch, forward or back, takes the same three decisions: a pass that moves the readers and ends, a look at the
 * cloud, and a pass that makes the switch final and removes what it has made needless.
 */
export function next(intent: Intent, state: State, progress: Progress, now: number): Decision {
  const decision = decide(intent, state, progress, now);
  return "purpose" in decision ? { ...decision, assumeStopped: assumedStopped(intent) } : decision;
}

function assumedStopped(intent: Intent): GenerationId[] {
  return (intent.kind === "up" ? intent.goal : intent).assumeStopped ?? [];
}

function decide(intent: Intent, state: State, progress: Progress, now: number): Decision {
  if (progress.failures.some(({ phase }) => phase === "interrupted")) return end;
  if (progress.readers === "stale") return { kind: "refresh", optional: false };
  if (progress.switch?.stage === "moved") return lookAt(progress.switch.moved);
  if (intent.kind === "destroy") return nextOfDestroy(intent, state, progress);
  const halfMade = progress.recovered ? undefined : repeat(intent, state, progress);
  if (halfMade) return halfMade;
  const decision =
    intent.kind === "rollback" ? nextOfRollback(intent, state, progress) : nextOfUp(intent.goal, state, progress, now);
  if (decision.kind !== "forward" && decision.kind !== "settle") return decision;
  // A reader's old copy may act on its target when it is deleted, so it must go before readers can return to that target.
  const isRepeat = decision.kind === "forward" && progress.repeating;
  if (state.unswept && !progress.swept && isSwitch(decision) && !isRepeat)
    return settlePass(state, { purpose: "sweep", skipRetire: [] });
  return decision.purpose === "tidy"
    ? (lookBefore(state, progress, decision.remove, decision.courtesy) ?? decision)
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
function lookBefore(state: State, progress: Progress, ids: GenerationId[], courtesy?: boolean): Look | undefined {
  const unseen = state.generations.filter((each) => ids.includes(each.id) && needsLook(state, progress, each));
  const slots = [...new Set(unseen.map(({ slot }) => slot))].map((slot) => {
    const { live, switching } = recordOf(state, slot) ?? {};
    const serve = switching?.shown ? (switching.shown.trial ?? switching.shown.serve) : live;
    return { slot, serve: ids.includes(idOf(slot, serve ?? 0)) ? undefined : serve };
  });
  return slots.length > 0 ? { kind: "look", slots, strict: progress.applied === "no", courtesy } : undefined;
}

function nextOfUp(goal: Goal, state: State, progress: Progress, now: number): Decision {
  if (progress.replan) return { kind: "replan" };
  const unwinding = progress.failures.length > 0 ? unwind(goal, state, progress) : undefined;
  if (unwinding) return unwinding;
  const isOver = progress.halted === "all" || progress.gaveUp.includes("back");
  return isOver ? end : proceed(goal, state, progress, now);
}

function withRejected(state: State, rejected: GenerationId[]): State {
  const ledger = state.generations
    .filter(({ id }) => rejected.includes(id))
    // A live generation that is rejected is built again, and no failed check may do that to one that holds data.
    .filter((generation) => liveIn(state, generation.slot) !== generation || !dataOf(state, generation))
    .reduce((marked, { slot, number }) => mark(marked, slot, number, { rejected: true }), state.ledger);
  return { ...state, ledger };
}

/**
 * If the cloud moved a reader and the state cannot show it, moving it back would look like no change at all.
 * So a run first repeats any switch that an earlier one left half made, and then the state and the cloud agree.
 * Where a reader is suspected of having moved already, a failed check is no reason to leave that unrecorded.
 */
function repeat(intent: Intent, state: State, { switchUnconfirmed }: Progress): Pass | undefined {
  const switches = new Map<string, Switch>();
  for (const [slot, { unit, switching }] of Object.entries(state.ledger.slots)) {
    const hasGate = intent.kind !== "up" || intent.goal.units.some(({ name }) => name === unit);
    if (!switching?.opened || !switching.shown || !hasGate) continue;
    // A trial that waits for a person is not half made. And no reader may be given another member that is lost.
    const shown = slotsOf(state, unit).flatMap((each) => {
      const { serve, trial } = lastShown(state, each);
      return recordOf(state, each)?.switching ? [find(state, each, serve), find(state, each, trial)] : [];
    });
    if (shown.some((each) => each && (awaitsPromotion(state, each) || (each.lost && each.slot !== slot)))) continue;
    const { serve, trial } = switching.shown;
    const arriving = find(state, slot, switching.to);
    const usable = switching.to === undefined || (isIntact(state, arriving) && !marksOf(state, arriving).rejected);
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

/** Readers that an earlier run left on a rejected generation, or with nothing at work, do not wait there for a build. */
function retreat(goal: Goal, state: State): Pass | undefined {
  const isOnTrial = ({ name }: UnitGoal): boolean =>
    slotsOf(state, name).some((slot) => {
      const trial = find(state, slot, lastShown(state, slot).trial);
      return trial && awaitsPromotion(state, trial);
    });
  const resting = goal.units.filter(isOnTrial).flatMap(({ linked }) => linked);
  const units = goal.units.filter(({ name }) => !resting.includes(name) && !goal.aside?.units.includes(name));
  const switches = waysBack(units, state);
  const willWait = (slot: string): boolean =>
    units.some(
      ({ name, waits, moves }) => name === recordOf(state, slot)?.unit && waits && moves.every(({ stage }) => stage),
    );
  const isOnRejected = (slot: string): boolean => {
    const { live, switching, marks } = recordOf(state, slot) ?? {};
    const shown = switching?.shown?.trial ?? switching?.shown?.serve;
    return shown !== undefined && shown !== live && marks?.[shown]?.rejected === true;
  };
  const isStopped = (slot: string): boolean =>
    isLeftPaused(state, slot) && !goal.assumeStopped?.includes(liveIn(state, slot)?.id ?? "");
  if (![...switches.keys()].some((slot) => isOnRejected(slot) || isStopped(slot) || willWait(slot))) return undefined;
  // A generation that was stopped is checked by the move that follows, and starting it again cannot wait.
  for (const [slot, order] of switches)
    order.recheck = order.build === undefined && !recordOf(state, slot)?.switching?.paused;
  return settlePass(state, { purpose: "back", switches, skipRetire: [] });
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
  if (isSwitch(forward) || forward.units.some(({ confirm, stages }) => confirm || stages)) {
    const inspection = inspectionFor(forward, goal, state, progress);
    if (inspection) return inspection;
    // What failed before goes before more is built: it costs money, and may hold a name or a seat in a cluster.
    const creates = slotOrders(forward).some(({ build }) => build?.mode === "create");
    if (!creates || progress.gaveUp.includes("tidy")) return forward;
    const cannotLook = ({ slot }: Generation): boolean =>
      progress.gaveUp.includes("look") ||
      goal.units.some((unit) => unit.name === recordOf(state, slot)?.unit && (unit.addsReaders || unit.dropsReaders));
    const unwanted = (generation: Generation): boolean =>
      !isWanted(goal, state, progress, generation, now) &&
      !isHalted(progress, recordOf(state, generation.slot)?.unit) &&
      !(needsLook(state, progress, generation) && cannotLook(generation));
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
  const look = progress.applied === "no" ? undefined : lookBefore(state, progress, unwanted);
  if (look) return look;
  const refreshCandidates = progress.candidatesStale && goal.units.some(({ readsCandidates }) => readsCandidates);
  return progress.applied !== "fully" || refreshCandidates || closing.remove.length > 0 ? closing : end;
}

/**
 * A server may have been lost or have another address since it was last read. So one that a pass sends steps to is read
 * first, and so are the members of a fleet, which readers are given anew.
 */
function inspectionFor(pass: Pass, goal: Goal, state: State, { inspected }: Progress): Inspection | undefined {
  const reliesOnOld = ({ slot, member, switches, serve, trial, build }: SlotOrder): boolean =>
    build?.mode === "adopt" ||
    (switches && state.generations.some((each) => each.slot === slot && mayHold(state.ledger, each))) ||
    ((switches || member !== undefined) && find(state, slot, trial ?? serve) !== undefined);
  const units = pass.units
    .filter(
      (unit) =>
        !inspected.includes(unit.name) && (unit.confirm || isSwitch({ units: [unit] })) && unit.slots.some(reliesOnOld),
    )
    .map(({ name }) => name);
  const adopted = goal.units
    .flatMap(({ name, slots }) => (units.includes(name) ? slots : []))
    .flatMap((slot) => slot.adopted ?? []);
  return units.length > 0 ? { kind: "inspect", units, adopted } : undefined;
}

function canGoBack(state: State, unit: UnitGoal, slot: string): boolean {
  const live = liveIn(state, slot);
  if (unit.onFailure === "stop" || !recordOf(state, slot)?.switching) return false;
  if (live) return isIntact(state, live);
  // A unit's first generation goes back if it took readers over from something else.
  const hadReaders = Object.values(state.ledger.readers ?? {}).some(
    ({ units, inputs }) => inputs && units.includes(unit.name),
  );
  return hadReaders || (unit.members !== undefined && slotsOf(state, unit.name).some((other) => liveIn(state, other)));
}

/** Every open switch of these units that can be undone. */
function waysBack(units: UnitGoal[], state: State): Map<string, Switch> {
  const switches = new Map<string, Switch>();
  const returning = new Set<string>();
  for (const unit of units) {
    for (const slot of slotsOf(state, unit.name).filter((slot) => canGoBack(state, unit, slot))) {
      switches.set(slot, { serve: liveIn(state, slot)?.number, commits: true });
      returning.add(unit.name);
    }
  }
  // A unit that is updated in place is a reader too, and only its own steps can move it back.
  for (const unit of units.filter((unit) => followed(unit).some((name) => returning.has(name)))) {
    const live = liveIn(state, unit.name);
    if (live && marksOf(state, live).updating) switches.set(unit.name, following(live));
  }
  return switches;
}

function following({ number }: Generation): Switch {
  return { serve: number, commits: true, build: { number, mode: "update", reason: "changed", why: "going back" } };
}

/** The pass that makes a way back final. The generations that were gone back to are checked before anything is removed. */
function withConclusion(tidy: Pass, { switch: proven, failures }: Progress): Pass {
  if (proven?.moved.purpose !== "back" || failures.length === 0) return tidy;
  const returned = slotOrders(proven.moved).filter(
    ({ slot, restores, build }) => restores && !build && proven.moved.exposed.includes(slot),
  );
  return { ...tidy, check: returned.flatMap(({ slot, serve }) => (serve === undefined ? [] : idOf(slot, serve))) };
}

/** After a failure: the readers of the halted units go back, and then what was blamed is removed. */
function unwind(goal: Goal, state: State, progress: Progress): Decision | undefined {
  const { gaveUp, switch: proven } = progress;
  const { skipRetire } = goal;
  const isStranded = gaveUp.includes("back");
  const halted = goal.units.filter(({ name }) => isHalted(progress, name));
  const switches = isStranded ? new Map() : waysBack(halted, state);
  // The generation to go back to may have been lost meanwhile, or have another address.
  if (switches.size > 0 && progress.readers !== "fresh" && !progress.swept) return { kind: "refresh", optional: true };
  if (switches.size > 0 && proven?.moved.purpose !== "back")
    return settlePass(state, { purpose: "back", switches, skipRetire });

  // While readers may be anywhere, nothing of the units that share their fate is deleted.
  const isOpen = (unit: string | undefined): boolean => {
    const { linked = [] } = goal.units.find(({ name }) => name === unit) ?? {};
    return linked
      .flatMap((name) => slotsOf(state, name))
      .some((slot) => recordOf(state, slot)?.switching?.shown && liveIn(state, slot));
  };
  const unwanted = (generation: Generation): boolean => {
    const marks = marksOf(state, generation);
    const record = recordOf(state, generation.slot);
    if (
      isStranded ||
      record?.switching ||
      isOpen(record?.unit) ||
      mustStay(state, progress, generation, goal.deleteData) ||
      !isHalted(progress, record?.unit)
    )
      return false;
    if (stateOf(state, generation) !== "tainted") return marks.retiring === true;
    // One that only failed its own steps stays for a look. One that served or joined a cluster must not.
    return !goal.keepFailed && (marks.rejected === true || marks.served === true || marks.joined !== undefined);
  };
  const tidy = withConclusion(settlePass(state, { purpose: "tidy", unwanted, skipRetire }), progress);
  const blocked = gaveUp.includes("tidy") || progress.failures.some(({ phase }) => phase === "delete");
  const isUnsaved =
    proven !== undefined && (proven.moved.purpose === "back" || progress.halted === "all" || isStranded);
  return (tidy.remove.length > 0 || isUnsaved) && !blocked ? tidy : undefined;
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

/** The generations that readers leave when these slots return to these numbers. */
export function leftByRollback(state: State, slots: Record<string, number>): GenerationId[] {
  return Object.entries(slots).map(([slot, to]) => {
    const { live, switching } = recordOf(state, slot) ?? {};
    return idOf(slot, switching?.exposed.findLast((number) => number !== to) ?? live ?? 0);
  });
}

function nextOfRollback(intent: Intent & { kind: "rollback" }, state: State, progress: Progress): Decision {
  const failed = progress.failures.length > 0;
  const switches = new Map<string, Switch>();
  for (const [slot, number] of Object.entries(intent.slots)) {
    const { live, switching } = recordOf(state, slot) ?? {};
    if (!failed && !intent.discards && (live !== number || switching))
      switches.set(slot, { serve: number, commits: true, recheck: true });
    if (
      failed &&
      live !== number &&
      switching?.to === number &&
      (live === undefined || isIntact(state, liveIn(state, slot)))
    )
      switches.set(slot, { serve: live, commits: true });
  }
  // Members that the open switch was adding go out again with it.
  const undoing = [...switches].flatMap(([slot, { serve }]) =>
    !failed && serve === recordOf(state, slot)?.live ? slot : [],
  );
  for (const slot of undoing.flatMap((each) => slotsOf(state, recordOf(state, each)?.unit ?? each)))
    if (recordOf(state, slot)?.switching && !liveIn(state, slot))
      switches.set(slot, { serve: undefined, commits: true });
  const followers = switches.size > 0 ? (intent.followers ?? []).flatMap((slot) => liveIn(state, slot) ?? []) : [];
  for (const live of followers) switches.set(live.slot, following(live));
  const unwanted = (generation: Generation): boolean => {
    const isLater = generation.number > (own(intent.slots, generation.slot) ?? generation.number);
    return (
      isLater &&
      intent.leaving?.includes(generation.id) !== false &&
      !failed &&
      !intent.keepFailed &&
      !mustStay(state, progress, generation, intent.deleteData)
    );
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
  const pass = withConclusion(
    settlePass(abandoned, { purpose, switches, unwanted, skipRetire: intent.skipRetire }),
    progress,
  );
  if (progress.gaveUp.includes(purpose) || (switches.size === 0 && pass.remove.length === 0 && !progress.switch))
    return end;
  const writesOutputs =
    switches.size === 0 && !failed && Object.values(state.ledger.slots).every(({ switching }) => !switching);
  return { ...pass, writesOutputs, ledger: markUpdates(pass.ledger, pass.units, { updating: true }) };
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
