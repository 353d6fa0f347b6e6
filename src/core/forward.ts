// Forward passes: the program is applied, and each unit makes its next move.
import { own } from "./data";
import { type Goal, type Move, type SlotGoal, slotsIn, type UnitGoal } from "./goal";
import { allocate, mark } from "./ledger";
import type { BuildOrder, Pass, SlotOrder, UnitOrder } from "./pass";
import type { Progress } from "./progress";
import type { Ledger } from "./records";
import {
  find,
  type Generation,
  idOf,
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
  return unit.slots.flatMap(({ change }) => change?.follows ?? []);
}

/**
 * The move that each unit makes in the next pass. A fleet waits until the units that it reads have finished.
 * A unit moves again whenever one that it reads does, because it is the reader that carries the traffic.
 */
export function movesNow(goal: Goal, state: State, progress: Progress): Map<string, Move> {
  const stuck = new Set(progress.stuck.map(({ subject }) => subject));
  const busy = (name: string): boolean =>
    goal.units.some((unit) => unit.name === name && movesLeft(unit, progress).length > 0);
  const moves = new Map<string, Move>();
  for (const unit of goal.units) {
    const serving = slotsOf(state, unit.name).some((slot) => liveIn(state, slot));
    const halted = state.generations.some(({ id, slot }) => stuck.has(id) && recordOf(state, slot)?.unit === unit.name);
    const waits = unit.members !== undefined && serving && (halted || followed(unit).some(busy));
    const move = movesLeft(unit, progress)[0];
    if (move && !waits) moves.set(unit.name, move);
  }
  for (const unit of goal.units) {
    const again = unit.members === undefined && followed(unit).some((name) => moves.has(name));
    if (again && unit.moves[0]) moves.set(unit.name, unit.moves[0]);
  }
  return moves;
}

/** The verified generation that a slot can switch to without a build. */
export function readyIn(state: State, progress: Progress, { slot, matches }: SlotGoal): Generation | undefined {
  const generation = find(state, slot, own(progress.verified, slot) ?? matches);
  return generation && stateOf(state, generation) === "verified" ? generation : undefined;
}

function slotOrder(state: State, progress: Progress, goal: SlotGoal, move: Move | undefined): SlotOrder {
  const { slot, unit, member, change } = goal;
  const record = recordOf(state, slot);
  const live = liveIn(state, slot);
  const build = (mode: BuildOrder["mode"], number: number): BuildOrder => ({
    mode,
    number,
    reason: change?.reason ?? "changed",
    why: change?.why.join(", ") ?? "",
  });
  const still: SlotOrder = { slot, unit, member, switches: false, activate: false, commits: true };
  const isOpen = record?.switching !== undefined;
  const onTrial = move?.trial?.slots.includes(slot) ?? false;

  if (move?.withdraw.includes(slot)) return { ...still, switches: true };
  if (live && move?.update.includes(slot)) {
    return { ...still, build: build("update", live.number), serve: live.number, switches: true, activate: isOpen };
  }
  if (onTrial || move?.replace.includes(slot)) {
    const ready = readyIn(state, progress, goal);
    const number = ready?.number ?? (record?.last ?? 0) + 1;
    const checked = ready !== undefined && own(progress.verified, slot) === number;
    const adopting = goal.adopts === true && !live;
    return {
      ...still,
      build: checked ? undefined : build(ready ? "resume" : adopting ? "adopt" : "create", number),
      serve: onTrial ? live?.number : number,
      trial: onTrial ? number : undefined,
      switches: true,
      activate: !adopting && !(checked && record?.switching?.exposed.at(-1) === number),
      commits: !onTrial,
    };
  }

  // It stays as it is. If an earlier run left its switch open, this pass closes it, on the live generation.
  const switches = isOpen && (live === undefined || live.seal !== undefined);
  const described = live !== undefined && goal.matches === live.number && own(progress.verified, slot) === undefined;
  const mode = live?.seal ? (switches ? "resume" : "same") : "adopt";
  return {
    ...still,
    build: described ? build(mode, live.number) : undefined,
    serve: live?.seal || described ? live?.number : undefined,
    switches,
    activate: switches,
  };
}

function unitOrder(state: State, progress: Progress, unit: UnitGoal, moves: Map<string, Move>, now: number): UnitOrder {
  const move = moves.get(unit.name);
  const upstream = unit.members ? [] : followed(unit).flatMap((name) => moves.get(name) ?? []);
  const extra = slotsOf(state, unit.name)
    .filter((slot) => !unit.slots.some((goal) => goal.slot === slot))
    .map((slot): SlotGoal => ({ slot, unit: unit.name, member: recordOf(state, slot)?.member }));
  const slots = [...unit.slots, ...extra].map((goal) => {
    const order = slotOrder(state, progress, goal, move);
    const replaced = move?.replace.includes(goal.slot) && unit.keepPrevious > 0;
    return {
      ...order,
      // A unit that carries a trial's traffic must be able to go back with it.
      commits: order.commits && !upstream.some(({ trial }) => trial),
      keepUntil: replaced ? now + unit.keepPrevious : undefined,
    };
  });
  const leaving = slotsIn(move).filter((slot) => liveIn(state, slot));
  return {
    name: unit.name,
    slots,
    confirm: move !== undefined,
    cluster: unit.cluster,
    percent: move?.trial?.percent,
    health: unit.minHealthy !== undefined && leaving.length > 0 ? { minimum: unit.minHealthy, leaving } : undefined,
  };
}

/** Generations that stay though they do not serve: kept for a rollback, waiting for their turn, or kept for debugging. */
export function isWanted(goal: Goal, state: State, progress: Progress, generation: Generation, now: number): boolean {
  const slotGoal = goal.units.flatMap(({ slots }) => slots).find(({ slot }) => slot === generation.slot);
  if (progress.stuck.some(({ subject }) => subject === generation.id)) return true;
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

  let ledger: Ledger = { ...state.ledger, params: goal.params };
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
    const replaced =
      order?.switches === true && order.commits && order.serve !== liveIn(state, generation.slot)?.number;
    if (!replaced || progress.stuck.some(({ subject }) => subject === generation.id))
      return isWanted(goal, state, progress, generation, now);
    if (generation === liveIn(state, generation.slot))
      return order.keepUntil !== undefined && generation.seal !== undefined;
    return stateOf(state, generation) === "tainted" && goal.keepFailed;
  };
  const built = new Set([...orders.values()].flatMap(({ slot, build }) => (build ? [idOf(slot, build.number)] : [])));
  const others = state.generations.filter(({ id }) => !built.has(id));
  const held = withUsed(state, others.filter(stays));
  return {
    kind: "forward",
    purpose: "apply",
    ledger,
    units,
    hold: others.map(({ id }) => id).filter((id) => held.has(id)),
    remove: others.map(({ id }) => id).filter((id) => !held.has(id)),
    skipRetire: goal.skipRetire,
  };
}
