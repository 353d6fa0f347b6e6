// What one poll saw.
import { canonical, type Json, own } from "../data";
import type { Declaration } from "../goal";
import { dataOf } from "../holders";
import type { Health } from "../served";
import { type GenerationId, liveIn, marksOf, recordOf, type State, stateOf, withUsed } from "../state";

export interface Check {
  id: GenerationId;
  slot: string;
  unit: string;
  /** Its unit has opted in. */
  heals: boolean;
  health: Health;
  uses: GenerationId[];
}

export interface Round {
  /** By name: the watched values, and why the others could not be read. */
  values: Record<string, Json>;
  errors: Record<string, string>;
  checks: Check[];
  /** The watched values that are not what the last run set out to apply. */
  moved: string[];
  /** That run failed, or was cut short. */
  unfinished: boolean;
  aged: GenerationId[];
  /** Generations that have served, and that nothing keeps any longer. One that holds data waits for a person. */
  expired: GenerationId[];
  /** Why a person has the next move. */
  paused: string | undefined;
}

export function rollbackNotice({ ledger: { rolledBack } }: State): string | undefined {
  return (
    rolledBack && `The last change was a rollback of ${rolledBack.join(", ")}, and an unattended run would undo it.`
  );
}

export function roundOf(
  state: State,
  units: Declaration[],
  seen: Pick<Round, "values" | "errors" | "checks">,
  now: number,
): Round {
  const { watched, bases, slots } = state.ledger;
  const unitOf = (slot: string): Declaration | undefined =>
    units.find(({ name }) => name === recordOf(state, slot)?.unit);
  const live = state.generations.filter((generation) => liveIn(state, generation.slot) === generation);
  const kept = state.generations.filter((generation) => (marksOf(state, generation).keepUntil ?? 0) > now);
  const used = withUsed(state.generations, [...live, ...kept]);
  const open = Object.keys(slots).filter((slot) => slots[slot]?.switching);
  const stopped = open.find((slot) => unitOf(slot)?.onFailure === "stop");
  return {
    ...seen,
    moved: Object.keys(seen.values).filter((name) => canonical(own(watched, name)) !== canonical(seen.values[name])),
    unfinished: bases !== undefined || open.length > 0,
    aged: live
      .filter(({ slot, birth }) => now - birth.createdAt >= (unitOf(slot)?.maxAge ?? Infinity))
      .map(({ id }) => id),
    expired: state.generations
      .filter(
        (generation) =>
          ["kept", "retiring", "lost"].includes(stateOf(state, generation)) &&
          !used.has(generation.id) &&
          !dataOf(state, generation),
      )
      .map(({ id }) => id),
    paused:
      rollbackNotice(state) ?? (stopped && `The switch of ${stopped} is not settled, and its onFailure is "stop".`),
  };
}
