// Forward passes: the program is applied, and each unit makes its next move.

import { own } from "./data";
import { type Goal, isLeftDrained, type Move, onlyFollows, type SlotGoal, slotsIn, type UnitGoal, whyOf } from "./goal";
import { hasSteps, isGone } from "./hand-over";
import { isIrreplaceable, isUnclassified, marksFor } from "./holders";
import { allocate, beginSwitch, mark } from "./ledger";
import { type BuildOrder, isSwitch, type Pass, type SlotOrder, slotOrders, type UnitOrder } from "./pass";
import { cannotRetire, isHalted, mustStay, needsLook, type Progress } from "./progress";
import { promoted, waitingIn } from "./promotion";
import type { Ledger } from "./records";
import { healthOrder, markOutdated, stagesOf } from "./roll";
import { lastShown } from "./settle";
import {
  find,
  type Generation,
  idOf,
  liveIn,
  marksOf,
  mayBeServing,
  previousIn,
  recordOf,
  type State,
  slotsOf,
  stateOf,
  withUsed,
} from "./state";
import { withReleases } from "./watch/releases";

export function movesLeft(unit: UnitGoal, progress: Progress): Move[] {
  const isStaged = ({ stage }: Move): boolean => stage?.every((slot) => own(progress.verified, slot)) === true;
  return unit.moves.slice(own(progress.moves, unit.name) ?? 0).filter((move) => !isStaged(move));
}

/** The run leaves part of the program unapplied, so it deletes nothing that the program has dropped. */
export function isPartial({ aside, units }: Goal): boolean {
  return aside !== undefined || units.some(({ waits }) => waits);
}

export function followed(unit: UnitGoal): string[] {
  return [...new Set(unit.slots.flatMap(({ change }) => change?.follows ?? []))];
}

/** Nothing is known to differ in any generation that the unit has. It may also gain members. */
export function onlyFollowsOthers({ slots }: UnitGoal): boolean {
  const existing = slots.filter(({ change }) => change?.reason !== "first");
  return existing.length > 0 && existing.every(({ change }) => change && onlyFollows(change));
}

/**
 * Whether a unit changes only because it reads units that are updated in place. Their outputs may well stay the same,
 * so it makes no move, and is planned again when they are done.
 */
export function awaitsOutputs(goal: Pick<Goal, "units">, unit: UnitGoal): boolean {
  // A unit that is updated in place may be the balancer that a member must leave. No other is rebuilt for a drain.
  const carriesTraffic = !unit.members && !unit.isNew && unit.inPlace.length > 0;
  const isInPlace = ({ moves }: UnitGoal): boolean =>
    moves.length > 0 &&
    moves.every(
      ({ replace, withdraw, trial, drain, stage }) =>
        replace.length + withdraw.length === 0 && !trial && !stage && !(drain && carriesTraffic),
    );
  const upstream = goal.units.filter(({ name }) => followed(unit).includes(name));
  // A unit with a change of its own waits too if it would otherwise be built again for each batch.
  const isInRoll = !unit.members && upstream.some(({ moves }) => moves.length > 1);
  const hasGuess = unit.slots.some(({ change }) => change && onlyFollows(change));
  const isLost = unit.slots.some(({ change }) => change?.differences.some(({ kind }) => kind === "lost"));
  return (
    upstream.length > 0 &&
    (onlyFollowsOthers(unit) || ((isInRoll || hasGuess) && !isLost)) &&
    upstream.every((other) => isInPlace(other) || awaitsOutputs(goal, other))
  );
}

/** The move that each unit makes in the next pass that switches. */
export function movesNow(goal: Goal, state: State, progress: Progress): Map<string, Move> {
  const units = new Map(goal.units.map((unit) => [unit.name, unit]));
  const decided = new Map<UnitGoal, Move | undefined>();
  const moveOf = (unit: UnitGoal): Move | undefined => {
    if (!decided.has(unit)) decided.set(unit, decide(unit));
    return decided.get(unit);
  };
  const decide = (unit: UnitGoal): Move | undefined => {
    if (isHalted(progress, unit.name)) return undefined;
    const [move] = movesLeft(unit, progress);
    if (move?.urgent) return move;
    if (awaitsOutputs(goal, unit)) return undefined;
    const upstream = followed(unit).flatMap((name) => units.get(name) ?? []);
    // A unit moves again whenever one that it reads does, because it is the reader that carries the traffic.
    const switches = (other: UnitGoal): boolean => moveOf(other) !== undefined && !moveOf(other)?.stage;
    // One that has yet to be built has nothing to give it.
    const isBehind = (other: UnitGoal): boolean => other.isNew && awaitsOutputs(goal, other);
    if (upstream.some(isBehind)) return undefined;
    if (!unit.members && !unit.moves[0]?.stage) return upstream.some(switches) ? unit.moves[0] : move;
    // A fleet moves once, after those that it reads. If it has nothing to lose, it may join their last move.
    const slots = slotsOf(state, unit.name);
    const serving = slots.some((slot) => liveIn(state, slot));
    const isDone = (other: UnitGoal): boolean =>
      movesLeft(other, progress).length <= (!serving && moveOf(other) ? 1 : 0);
    // A failed retire step halts a roll, but not in the middle of a move.
    const midway = progress.repeating && slots.some((slot) => recordOf(state, slot)?.switching);
    const isBlocked = state.generations.some((other) => slots.includes(other.slot) && cannotRetire(progress, other));
    const mendsLoss = slotsIn(move).some((slot) => liveIn(state, slot)?.lost);
    const halted = serving && isBlocked && !midway && !mendsLoss;
    return upstream.every(isDone) && !halted ? move : undefined;
  };
  const moves = new Map<string, Move>();
  for (const unit of goal.units) {
    const move = moveOf(unit);
    if (move) moves.set(unit.name, move);
  }
  return moves;
}

/** The generation that a slot can switch to without building another. */
function readyIn(state: State, progress: Progress, { slot, matches }: SlotGoal): Generation | undefined {
  const generation = find(state, slot, own(progress.verified, slot) ?? matches);
  // The plan finds that the program matches a generation which is not verified only if a run may go on with it.
  const isBegun = generation?.attempt && !marksOf(state, generation).rejected && liveIn(state, slot) !== generation;
  return generation && (isBegun || stateOf(state, generation) === "verified") ? generation : undefined;
}

/** What a pass does with a slot. */
type Work = Pick<SlotOrder, "build" | "serve" | "trial" | "switches" | "activate" | "recheck" | "drains">;

function buildOf({ change }: SlotGoal, mode: BuildOrder["mode"], number: number): BuildOrder {
  return { mode, number, reason: change?.reason ?? "changed", why: whyOf(change).join(", ") };
}

/** Without a seal, nothing says whether it has lost a resource. */
function mayBeMadeAnew(generation: Generation | undefined): boolean {
  return generation !== undefined && (generation.lost !== undefined || !generation.seal);
}

function workOn(state: State, progress: Progress, goal: SlotGoal, move: Move | undefined, paused: boolean): Work {
  const { slot } = goal;
  const { live, switching, last = 0 } = recordOf(state, slot) ?? {};
  const isOpen = switching !== undefined;
  const verified = own(progress.verified, slot);

  if (move?.withdraw.includes(slot)) return { switches: true, activate: false };
  if (move?.drain?.includes(slot)) return { switches: true, activate: false, drains: true };
  if (live !== undefined && move?.update.includes(slot)) {
    return {
      build: buildOf(goal, "update", live),
      serve: live,
      switches: true,
      activate: isOpen || mayBeMadeAnew(liveIn(state, slot)),
    };
  }
  const onTrial = move?.trial?.slots.includes(slot);
  if (onTrial || move?.replace.includes(slot)) {
    // A pass that runs again goes on with the adoption that it began.
    const ready = goal.adopts ? state.generations.find((each) => each.slot === slot) : readyIn(state, progress, goal);
    const number = ready?.number ?? last + 1;
    const mode = ready?.seal ? "resume" : goal.adopts ? "adopt" : ready ? "finish" : "create";
    const checked = verified === number;
    return {
      build: checked ? undefined : buildOf(goal, mode, number),
      serve: onTrial ? live : number,
      trial: onTrial ? number : undefined,
      // A canary was verified before its trial, which may have taken hours.
      recheck: checked && !onTrial && switching?.shown?.trial === number,
      switches: true,
      activate: !goal.adopts && !(checked && switching?.opened && switching.exposed.at(-1) === number),
    };
  }

  // A unit that has no live generation, or has lost it, has none to close its switch on.
  const mustWait = paused || (goal.member === undefined && (live === undefined || liveIn(state, slot)?.lost));
  if ((mustWait && isOpen) || isLeftDrained(state, slot))
    return { ...lastShown(state, slot), switches: false, activate: false };

  // It stays as it is. If an earlier run left its switch open, this pass closes it, on the live generation.
  if (live === undefined) return { switches: isOpen, activate: isOpen };
  const sealed = find(state, slot, live)?.seal !== undefined;
  const described = goal.matches === live && verified === undefined;
  // It cannot be shown, and readers must still leave the generation that was to replace it.
  if (!sealed && !described && move && switching?.exposed.some((number) => number !== live))
    return { switches: true, activate: false, drains: true };
  const switches = isOpen && (sealed || described);
  const mode = sealed ? (switches ? "resume" : "same") : "adopt";
  // What this run has built has been compared with no plan, so the engine must not be asked about it again.
  const isHeld = sealed && (described ? goal.spurious : (paused || goal.member !== undefined) && verified === live);
  const build = described || isHeld ? buildOf(goal, isHeld ? "replay" : mode, live) : undefined;
  return { build, serve: sealed || described ? live : undefined, switches, activate: switches };
}

/** What serves stays as it is. A slot that is `staged` gets a candidate beside it. */
function workAside(state: State, progress: Progress, goal: SlotGoal, staged: boolean): Work {
  const ready = readyIn(state, progress, goal);
  const number = ready?.number ?? (recordOf(state, goal.slot)?.last ?? 0) + 1;
  const build = staged && !ready?.seal ? buildOf(goal, ready ? "finish" : "create", number) : undefined;
  return { ...lastShown(state, goal.slot), build, switches: false, activate: false };
}

function unitOrder(
  { aside: resting, named = [] }: Goal,
  state: State,
  progress: Progress,
  unit: UnitGoal,
  moves: Map<string, Move> | undefined,
  now: number,
): UnitOrder {
  const given = moves?.get(unit.name);
  const move = given?.stage ? undefined : given;
  const waits = unit.waits && !move && movesLeft(unit, progress).every(({ stage }) => stage);
  const aside = isHalted(progress, unit.name) || resting?.units.includes(unit.name) || waits;
  const upstream = unit.members ? [] : followed(unit).flatMap((name) => moves?.get(name) ?? []);
  const extra = slotsOf(state, unit.name)
    .filter((slot) => !unit.slots.some((goal) => goal.slot === slot))
    .map((slot): SlotGoal => ({ slot, unit: unit.name, member: recordOf(state, slot)?.member }));
  // A unit that carries the traffic of a trial or a drain must be able to go back with it.
  const carriesTrial = upstream.some(({ trial, drain }) => trial ?? drain);
  const slots = [...unit.slots, ...extra].map((goal): SlotOrder => {
    const { slot, member } = goal;
    const { build, serve, trial, switches, activate, recheck, drains } = aside
      ? workAside(state, progress, goal, given?.stage?.includes(slot) === true)
      : workOn(state, progress, goal, move, !moves);
    const commits = trial === undefined && !carriesTrial && !drains;
    const keepUntil = unit.keepPrevious > 0 && move?.replace.includes(slot) ? now + unit.keepPrevious : undefined;
    // A unit that follows a roll is replaced again and again, and only the first time for its health.
    const heals =
      !progress.created.includes(liveIn(state, slot)?.id ?? "") &&
      (goal.change ?? readyIn(state, progress, goal)?.birth)?.reason === "unhealthy";
    const previous = keepUntil === undefined ? undefined : previousIn(state, slot);
    const hasWayBack = previous && (marksOf(state, previous).keepUntil ?? 0) > now;
    const work = {
      build: build && { ...build, named: named.includes(idOf(slot, build.number)) },
      serve,
      trial,
      switches,
      activate,
      recheck,
      drains,
    };
    return { slot, unit: unit.name, member, ...work, commits, keepUntil, hasWayBack, heals };
  });
  return {
    name: unit.name,
    slots,
    confirm: move !== undefined,
    interim: [move, ...upstream].some((each) => each?.drain),
    cluster: unit.cluster,
    linked: unit.linked,
    aside,
    stages: given?.stage !== undefined,
    percent: move
      ? move.trial?.percent
      : slots.flatMap(({ slot, trial }) => (trial && recordOf(state, slot)?.switching?.shown?.percent) || [])[0],
    health: healthOrder(state, unit, move, progress.verified),
    stage: move && stagesOf(state, unit)[own(progress.moves, unit.name) ?? 0],
  };
}

/** Generations that stay though they do not serve: kept for a rollback, waiting for their turn, or kept for debugging. */
export function isWanted(goal: Goal, state: State, progress: Progress, generation: Generation, now: number): boolean {
  const slotGoal = goal.units.flatMap(({ slots }) => slots).find(({ slot }) => slot === generation.slot);
  if (mustStay(state, progress, generation, goal.deleteData)) return true;
  // The readers of a unit that waits are left as they are, so one may still be on any generation that has served.
  const unit = goal.units.find(({ name }) => name === recordOf(state, generation.slot)?.unit);
  const waits = (unit ? [unit] : goal.units).some((each) => each.waits);
  if (waits && marksOf(state, generation).served) return true;
  const isReady = slotGoal !== undefined && readyIn(state, progress, slotGoal) === generation;
  switch (stateOf(state, generation)) {
    case "kept":
      return slotGoal !== undefined && (marksOf(state, generation).keepUntil ?? 0) > now;
    case "unverified":
    case "verified":
      return isReady;
    case "tainted":
      return goal.keepFailed || isReady;
    default:
      return false;
  }
}

/** The generations that a pass with no switch would remove, once the cloud has been looked at. */
export function unwantedIn(goal: Goal, state: State, progress: Progress, now: number): Generation[] {
  const isLast = isOver(goal, progress);
  // An update in place that was cut short may have moved a server to a generation that the stack does not show it on.
  const isHalfFollowed = (name = ""): boolean =>
    goal.units.some(
      (unit) =>
        followed(unit).includes(name) &&
        unit.slots.some(({ slot }) =>
          Object.values(recordOf(state, slot)?.marks ?? {}).some(({ updating }) => updating),
        ) &&
        movesLeft(unit, progress).length > 0,
    );
  const isUnnamed = (generation: Generation): boolean =>
    (isIrreplaceable(state, generation) || isUnclassified(state, generation)) &&
    !goal.deleteData.includes(generation.birth.name);
  const stays = (generation: Generation): boolean => {
    const unit = recordOf(state, generation.slot)?.unit;
    if (mustStay(state, progress, generation, goal.deleteData) || isHalted(progress, unit)) return true;
    if (goal.only || goal.aside?.units.includes(unit ?? "")) return true;
    // The readers of a unit that has left the program may be moving to another.
    if (mayBeServing(state, generation))
      return !isLast || goal.units.some(({ name }) => name === unit) || isUnnamed(generation);
    if (marksOf(state, generation).served && isHalfFollowed(unit)) return true;
    return isWanted(goal, state, progress, generation, now);
  };
  const held = withUsed(state.generations, state.generations.filter(stays));
  return state.generations.filter(({ id }) => !held.has(id));
}

/** Marks the candidates that wait for a person. One on trial waits only once that trial has been judged. */
function markWaiting(before: Ledger, goal: Goal, state: State, progress: Progress, orders: SlotOrder[]): Ledger {
  let ledger = before;
  for (const unit of goal.units.filter(({ name }) => !isHalted(progress, name) && !goal.aside?.units.includes(name))) {
    const { slots = [], percent, readers = {} } = unit.waits ?? {};
    const described = unit.slots.map((each) => readyIn(state, progress, each));
    for (const other of waitingIn(state))
      if (recordOf(state, other.slot)?.unit === unit.name && !described.includes(other))
        ledger = promoted(ledger, other.slot, other.number);
    for (const each of unit.slots) {
      const { slot } = each;
      const number =
        orders.find((order) => order.slot === slot && order.build?.mode === "create")?.build?.number ??
        readyIn(state, progress, each)?.number;
      if (number !== undefined && slots.includes(slot) && (!percent || movesLeft(unit, progress).length === 0))
        ledger = mark(ledger, slot, number, { awaiting: { percent, readers } });
    }
  }
  return ledger;
}

function isOver(goal: Goal, progress: Progress): boolean {
  return (
    progress.failures.length === 0 &&
    !isPartial(goal) &&
    goal.units.every((unit) => movesLeft(unit, progress).length === 0)
  );
}

/** With `moves`, the pass makes them and closes any open switch. Without, nothing switches, and what is unwanted goes. */
export function forwardPass(
  goal: Goal,
  state: State,
  progress: Progress,
  now: number,
  moves?: Map<string, Move>,
): Pass {
  const units = goal.units.map((unit) => unitOrder(goal, state, progress, unit, moves, now));
  const orders = slotOrders({ units });
  const { params, watched, bases, source, suspects } = goal;
  let ledger: Ledger = { ...state.ledger, params, watched, bases, source, rolledBack: undefined };
  for (const unit of goal.units) ledger = markOutdated(ledger, state, unit, movesLeft(unit, progress));
  for (const { slot, addedOutputs = {} } of goal.units.flatMap(({ slots }) => slots)) {
    const live = liveIn(state, slot);
    const isPlanned = live && own(progress.verified, slot) !== live.number && Object.keys(addedOutputs).length > 0;
    if (isPlanned)
      ledger = mark(ledger, slot, live.number, {
        addedOutputs: { ...marksOf(state, live).addedOutputs, ...addedOutputs },
      });
  }
  for (const order of orders) {
    const { slot, build } = order;
    // Only generation 1 can adopt, so that number is not used up until the generation exists.
    if (build && build.number > (recordOf(state, slot)?.last ?? 0))
      ledger = allocate(ledger, order, build.mode === "adopt" ? build.number - 1 : build.number);
    if (build && !find(state, slot, build.number)) {
      const marks = marksFor(goal.units.find(({ name }) => name === order.unit) as UnitGoal, slot);
      if (marks.inPlace || marks.scratch) ledger = mark(ledger, slot, build.number, marks);
    }
    if (build?.mode === "finish" && build.named)
      ledger = mark(ledger, slot, build.number, { failed: undefined, mended: true });
    if (build?.mode !== "update" && build?.mode !== "create") continue;
    const { unexplained } = goal.units.flatMap(({ slots }) => slots).find((each) => each.slot === slot)?.change ?? {};
    if (unexplained?.length) ledger = mark(ledger, slot, build.number, { unexplained });
    if (build.mode !== "update") continue;
    ledger = mark(ledger, slot, build.number, { updating: true });
    const live = liveIn(state, slot);
    if (live && isGone(live) && hasSteps(live.seal, "takeOver"))
      ledger = mark(ledger, slot, build.number, { stopped: true });
    // Its server is made anew, and a later run must know to activate that, though the seal will no longer show a loss.
    if (mayBeMadeAnew(live) && !recordOf(state, slot)?.switching) ledger = beginSwitch(ledger, slot, build.number);
  }
  ledger = withReleases(ledger, state, goal, orders, now);

  ledger = markWaiting(ledger, goal, state, progress, orders);

  const built = orders.flatMap(({ slot, build }) => (build && build.mode !== "replay" ? idOf(slot, build.number) : []));
  const others = state.generations.filter(({ id }) => !built.includes(id));
  const switches = isSwitch({ units });
  const due = switches
    ? []
    : unwantedIn(goal, state, progress, now).filter((each) => !needsLook(state, progress, each));
  const drops = goal.units
    .filter(({ name, dropsReaders }) => dropsReaders && !progress.dropped.includes(name))
    .filter(({ name }) => due.some((each) => recordOf(state, each.slot)?.unit === name && marksOf(state, each).served))
    .map(({ name }) => name);
  const isClosing = !switches && drops.length === 0;
  const going = isClosing ? due : [];
  const held = withUsed(
    others,
    others.filter((generation) => !going.includes(generation)),
  );
  const { moved } = progress.switch ?? {};
  const isSettled = orders.every(({ slot }) => !recordOf(state, slot)?.switching);
  return {
    kind: "forward",
    purpose: "apply",
    ledger,
    units,
    hold: others.map(({ id }) => id).filter((id) => held.has(id)),
    remove: others.map(({ id }) => id).filter((id) => !held.has(id)),
    skipRetire: goal.skipRetire,
    aside: goal.aside?.resources,
    only: goal.only,
    drops: drops.length > 0 ? drops : undefined,
    concludes: isClosing ? moved : undefined,
    // If the cloud could not be read, the servers' addresses may be out of date, and a check would prove nothing.
    proves: !switches && progress.readers === "fresh" && moved?.purpose === "apply" ? moved : undefined,
    writesOutputs: !switches && isSettled,
    last: isClosing && isSettled && isOver(goal, progress),
    suspects,
  };
}
