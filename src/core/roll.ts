// A fleet's moves, as a whole: what each must keep healthy, and how far the roll has got.
import { own } from "./data";
import { type Move, slotsIn, type UnitGoal } from "./goal";
import { mark } from "./ledger";
import type { HealthOrder } from "./pass";
import type { Ledger } from "./records";
import { liveIn, marksOf, previousIn, recordOf, type State, slotsOf } from "./state";
import { majorityOf, type PlannedStage } from "./strategy";

/** `verified` has, by slot, the generation that this run has verified. */
export function healthOrder(
  state: State,
  unit: UnitGoal,
  move: Move | undefined,
  verified: Record<string, number>,
): HealthOrder | undefined {
  const leaving = slotsIn(move).filter((slot) => liveIn(state, slot));
  if (leaving.length === 0) return undefined;
  // A unit's own health matters only to the choice of which generation to keep.
  const displaces = unit.keepPrevious > 0 && move?.replace.length && previousIn(state, unit.name);
  if (!unit.members && (!displaces || recordOf(state, unit.name)?.switching)) return undefined;
  const dropped = leaving.filter((slot) => !unit.slots.some((goal) => goal.slot === slot));
  // A fleet that grows or shrinks passes through other sizes, and each has a majority of its own.
  const seats = slotsOf(state, unit.name).filter((slot) => liveIn(state, slot) && !dropped.includes(slot));
  const minimum = unit.minHealthy === "majority" ? majorityOf(seats.length) : unit.minHealthy;
  const reasons = leaving.map((slot) => unit.slots.find((goal) => goal.slot === slot)?.change?.reason);
  // What an earlier run of the same release left counts too, or a second `up` would roll on past it.
  const isRelease = reasons.some((reason) => reason === "changed" || reason === "watched");
  const earlier = unit.slots.filter(({ slot, matches }) => {
    const live = liveIn(state, slot);
    return live && !live.lost && (own(verified, slot) === live.number || (isRelease && matches === live.number));
  });
  return {
    ...{ minimum, leaving, dropped },
    gates: (unit.members?.length ?? 0) > 0,
    earlier: dropped.length < leaving.length ? earlier.map(({ slot }) => slot) : [],
    mayActBlind: reasons.every((reason) => reason === "replace" || (reason === "changed" && !minimum)),
  };
}

/** Nothing for a unit, which has one move at most. */
export function stagesOf(state: State, { name, members, slots, moves }: UnitGoal): PlannedStage[] {
  if (!members) return [];
  const keys = new Map(slots.map(({ slot, member }) => [slot, member]));
  const keysOf = (batch: string[]): string[] =>
    batch.flatMap((slot) => keys.get(slot) ?? recordOf(state, slot)?.member ?? []);
  const withdrawn = new Set(moves.flatMap(({ withdraw }) => withdraw));
  const isEmpty = (slot: string): boolean => withdrawn.has(slot) || !liveIn(state, slot);
  return moves
    .filter(({ stage }) => !stage)
    .map(({ replace, update, withdraw, trial, drain = [] }, index) => {
      const changes: PlannedStage["changes"] = [
        { action: "trial", members: keysOf(trial?.slots ?? []), percent: trial?.percent },
        { action: "create", members: keysOf(replace.filter(isEmpty)) },
        { action: "replace", members: keysOf(replace.filter((slot) => !isEmpty(slot))) },
        { action: "drain", members: keysOf(drain) },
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
