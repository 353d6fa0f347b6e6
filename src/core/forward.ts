// Forward passes: the program is applied, and each unit makes its next move.
import { own } from "./data";
import type { Goal, Move, SlotGoal, UnitGoal } from "./goal";
import { allocate, mark } from "./ledger";
import type { BuildOrder, Pass, SlotOrder, UnitOrder } from "./pass";
import { isStuck, type Progress } from "./progress";
import type { Ledger } from "./records";
import { healthOrder, markOutdated, stagesOf } from "./roll";
import {
  find,
  type Generation,
  idOf,
  isIntact,
  liveIn,
  marksOf,
  mayBeServing,
  recordOf,
  type State,
  slotsOf,
  stateOf,
  withUsed,
} from "./state";

function movesLeft(unit: UnitGoal, progress: Progress): Move[] {
  return unit.moves.slice(own(progress.moves, unit.name) ?? 0);
}

export function followed(unit: UnitGoal): string[] {
  return [...new Set(unit.slots.flatMap(({ change }) => change?.follows ?? []))];
}

/** The move that each unit makes in the next pass. */
export function movesNow(goal: Goal, state: State, progress: Progress): Map<string, Move> {
  const units = new Map(goal.units.map((unit) => [unit.name, unit]));
  const decided = new Map<UnitGoal, Move | undefined>();
  const moveOf = (unit: UnitGoal): Move | undefined => {
    if (!decided.has(unit)) decided.set(unit, decide(unit));
    return decided.get(unit);
  };
  const decide = (unit: UnitGoal): Move | undefined => {
    const upstream = followed(unit).flatMap((name) => units.get(name) ?? []);
    const [move] = movesLeft(unit, progress);
    // A unit moves again whenever one that it reads does, because it is the reader that carries the traffic.
    if (!unit.members) return upstream.some(moveOf) ? unit.moves[0] : move;
    // A fleet moves once, after those that it reads. If it has nothing to lose, it may join their last move.
    const slots = slotsOf(state, unit.name);
    const serving = slots.some((slot) => liveIn(state, slot));
    const isDone = (other: UnitGoal): boolean =>
      movesLeft(other, progress).length <= (!serving && moveOf(other) ? 1 : 0);
    // A failed retire step halts a roll, but not in the middle of a move.
    const midway = progress.repeating && slots.some((slot) => recordOf(state, slot)?.switching);
    const stuck = state.generations.some((other) => slots.includes(other.slot) && isStuck(progress, other));
    const halted = serving && stuck && !midway;
    return upstream.every(isDone) && !halted ? move : undefined;
  };
  const moves = new Map<string, Move>();
  for (const unit of goal.units) {
    const move = moveOf(unit);
    if (move) moves.set(unit.name, move);
  }
  return moves;
}

/** The verified generation that a slot can switch to without a build. */
function readyIn(state: State, progress: Progress, { slot, matches }: SlotGoal): Generation | undefined {
  const generation = find(state, slot, own(progress.verified, slot) ?? matches);
  return generation && stateOf(state, generation) === "verified" ? generation : undefined;
}

/** What a pass does with a slot. */
type Work = Pick<SlotOrder, "build" | "serve" | "trial" | "switches" | "activate">;

function buildOf({ change }: SlotGoal, mode: BuildOrder["mode"], number: number): BuildOrder {
  return { mode, number, reason: change?.reason ?? "changed", why: change?.why.join(", ") ?? "" };
}

function workOn(state: State, progress: Progress, goal: SlotGoal, move: Move | undefined): Work {
  const { slot } = goal;
  const { live, switching, last = 0 } = recordOf(state, slot) ?? {};
  const isOpen = switching !== undefined;
  const verified = own(progress.verified, slot);

  if (move?.withdraw.includes(slot)) return { switches: true, activate: false };
  if (live !== undefined && move?.update.includes(slot)) {
    return { build: buildOf(goal, "update", live), serve: live, switches: true, activate: isOpen };
  }
  const onTrial = move?.trial?.slots.includes(slot);
  if (onTrial || move?.replace.includes(slot)) {
    const ready = readyIn(state, progress, goal);
    const number = ready?.number ?? last + 1;
    const mode = ready ? "resume" : goal.adopts && live === undefined ? "adopt" : "create";
    const checked = verified === number;
    return {
      build: checked ? undefined : buildOf(goal, mode, number),
      serve: onTrial ? live : number,
      trial: onTrial ? number : undefined,
      switches: true,
      activate: mode !== "adopt" && !(checked && switching?.exposed.at(-1) === number),
    };
  }

  // It stays as it is. If an earlier run left its switch open, this pass closes it, on the live generation.
  if (live === undefined) return { switches: isOpen, activate: isOpen };
  const sealed = find(state, slot, live)?.seal !== undefined;
  const described = goal.matches === live && verified === undefined;
  const switches = isOpen && (sealed || described);
  const mode = sealed ? (switches ? "resume" : "same") : "adopt";
  const build = described ? buildOf(goal, mode, live) : undefined;
  return { build, serve: sealed || described ? live : undefined, switches, activate: switches };
}

function unitOrder(state: State, progress: Progress, unit: UnitGoal, moves: Map<string, Move>, now: number): UnitOrder {
  const move = moves.get(unit.name);
  const upstream = unit.members ? [] : followed(unit).flatMap((name) => moves.get(name) ?? []);
  const extra = slotsOf(state, unit.name)
    .filter((slot) => !unit.slots.some((goal) => goal.slot === slot))
    .map((slot): SlotGoal => ({ slot, unit: unit.name, member: recordOf(state, slot)?.member }));
  // A unit that carries a trial's traffic must be able to go back with it.
  const carriesTrial = upstream.some(({ trial }) => trial);
  const slots = [...unit.slots, ...extra].map((goal): SlotOrder => {
    const { slot, member } = goal;
    const { build, serve, trial, switches, activate } = workOn(state, progress, goal, move);
    const commits = trial === undefined && !carriesTrial;
    const keepUntil = unit.keepPrevious > 0 && move?.replace.includes(slot) ? now + unit.keepPrevious : undefined;
    const heals = (goal.change ?? readyIn(state, progress, goal)?.birth)?.reason === "unhealthy";
    return { slot, unit: unit.name, member, build, serve, trial, switches, activate, commits, keepUntil, heals };
  });
  return {
    name: unit.name,
    slots,
    confirm: move !== undefined,
    cluster: unit.cluster,
    percent: move?.trial?.percent,
    health: healthOrder(state, unit, move),
    stage: move && stagesOf(state, unit)[own(progress.moves, unit.name) ?? 0],
  };
}

/** Generations that stay though they do not serve: kept for a rollback, waiting for their turn, or kept for debugging. */
export function isWanted(goal: Goal, state: State, progress: Progress, generation: Generation, now: number): boolean {
  const slotGoal = goal.units.flatMap(({ slots }) => slots).find(({ slot }) => slot === generation.slot);
  if (isStuck(progress, generation)) return true;
  switch (stateOf(state, generation)) {
    case "kept":
      return slotGoal !== undefined && (marksOf(state, generation).keepUntil ?? 0) > now;
    case "verified":
      return slotGoal !== undefined && readyIn(state, progress, slotGoal) === generation;
    case "tainted":
      return goal.keepFailed;
    default:
      return false;
  }
}

export function forwardPass(goal: Goal, state: State, progress: Progress, now: number): Pass {
  const moves = movesNow(goal, state, progress);
  const units = goal.units.map((unit) => unitOrder(state, progress, unit, moves, now));
  const orders = new Map(units.flatMap(({ slots }) => slots).map((order) => [order.slot, order]));

  const { params, watched, bases, suspects } = goal;
  let ledger: Ledger = { ...state.ledger, params, watched, bases, rolledBack: undefined };
  for (const unit of goal.units) ledger = markOutdated(ledger, state, unit, movesLeft(unit, progress));
  for (const order of orders.values()) {
    const { slot, build } = order;
    if (build && build.number > (recordOf(state, slot)?.last ?? 0)) ledger = allocate(ledger, order, build.number);
    if (build?.mode === "update") ledger = mark(ledger, slot, build.number, { updating: true });
  }

  const stays = (generation: Generation): boolean => {
    const order = orders.get(generation.slot);
    const { number } = generation;
    if (order?.serve === number || order?.trial === number) return true;
    if (order && mayBeServing(state, generation) && !(order.switches && order.commits)) return true;
    const live = liveIn(state, generation.slot);
    const replaced = order?.switches && order.commits && order.serve !== live?.number;
    if (!replaced || isStuck(progress, generation)) return isWanted(goal, state, progress, generation, now);
    if (generation === live) return order.keepUntil !== undefined && isIntact(state, live);
    return stateOf(state, generation) === "tainted" && goal.keepFailed;
  };
  const built = new Set([...orders.values()].flatMap(({ slot, build }) => (build ? [idOf(slot, build.number)] : [])));
  // A generation that is built uses what the gates show, whatever it used before.
  const others = state.generations.filter(({ id }) => !built.has(id));
  const held = withUsed(others, others.filter(stays));
  return {
    kind: "forward",
    purpose: "apply",
    ledger,
    units,
    hold: others.map(({ id }) => id).filter((id) => held.has(id)),
    remove: others.map(({ id }) => id).filter((id) => !held.has(id)),
    skipRetire: goal.skipRetire,
    last: goal.units.every((unit) => movesLeft(unit, progress).length <= Number(moves.has(unit.name))),
    suspects,
  };
}
