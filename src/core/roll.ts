// A fleet's moves, as a whole: what each must keep healthy, and how far the roll has got.
import { type Move, slotsIn, type UnitGoal } from "./goal";
import { mark } from "./ledger";
import type { UnitOrder } from "./pass";
import type { Ledger } from "./records";
import { liveIn, marksOf, recordOf, type State, slotsOf } from "./state";
import { majorityOf, type PlannedStage } from "./strategy";

export function healthOrder(state: State, unit: UnitGoal, move: Move | undefined): UnitOrder["health"] {
  const leaving = slotsIn(move).filter((slot) => liveIn(state, slot));
  if (unit.minHealthy === undefined || leaving.length === 0) return undefined;
  if (unit.minHealthy !== "majority") return { minimum: unit.minHealthy, leaving };
  // A fleet that grows or shrinks passes through other sizes, and each has a majority of its own.
  const dropped = (slot: string): boolean => leaving.includes(slot) && !unit.slots.some((goal) => goal.slot === slot);
  const seats = slotsOf(state, unit.name).filter((slot) => liveIn(state, slot) && !dropped(slot));
  return { minimum: majorityOf(seats.length), leaving };
}

/** Nothing for a unit, which has one move at most. */
export function stagesOf(state: State, { name, members, slots, moves }: UnitGoal): PlannedStage[] {
  if (!members) return [];
  const keys = new Map(slots.map(({ slot, member }) => [slot, member]));
  const keysOf = (batch: string[]): string[] =>
    batch.flatMap((slot) => keys.get(slot) ?? recordOf(state, slot)?.member ?? []);
  const withdrawn = new Set(moves.flatMap(({ withdraw }) => withdraw));
  const isEmpty = (slot: string): boolean => withdrawn.has(slot) || !liveIn(state, slot);
  return moves.map(({ replace, update, withdraw, trial }, index) => {
    const changes: PlannedStage["changes"] = [
      { action: "trial", members: keysOf(trial?.slots ?? []), percent: trial?.percent },
      { action: "create", members: keysOf(replace.filter(isEmpty)) },
      { action: "replace", members: keysOf(replace.filter((slot) => !isEmpty(slot))) },
      { action: "update", members: keysOf(update) },
      { action: "remove", members: keysOf(withdraw) },
    ];
    return {
      unit: name,
      number: index + 1,
      count: moves.length,
      changes: changes.filter((change) => change.members.length > 0),
    };
  });
}

/** Notes which members wait for their turn, so that `status` can show a mixed fleet without running the program. */
export function markOutdated(before: Ledger, state: State, unit: UnitGoal, movesLeft: Move[]): Ledger {
  const waiting = new Set(movesLeft.flatMap(slotsIn));
  return unit.slots.reduce((ledger, { slot, member, change }) => {
    const live = liveIn(state, slot);
    if (member === undefined || !live) return ledger;
    const outdated = (waiting.has(slot) && change?.reason !== "replace") || undefined;
    return marksOf(state, live).outdated === outdated ? ledger : mark(ledger, slot, live.number, { outdated });
  }, before);
}
