// Which generations a name on the command line stands for.
import { ChangeoverError } from "../../core/errors";
import { type Generation, liveIn, recordOf, type State } from "../../core/state";

/** A unit or a member stands for its live generation, or else its newest. A fleet stands for that of each member. */
export function targetsOf(state: State, name: string, stack: string): { generations: Generation[]; isFleet: boolean } {
  const sorted = state.generations.toSorted((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  const inSlots = sorted.filter(({ slot }) => slot === name || recordOf(state, slot)?.unit === name);
  const live = inSlots.filter((generation) => liveIn(state, generation.slot) === generation);
  const newest = [...new Map(inSlots.map((generation) => [generation.slot, generation])).values()];
  const exact = sorted.filter(({ id, birth }) => id === name || birth.name === name);
  const generations = [live, newest, exact].find(({ length }) => length > 0);
  if (generations) return { generations, isFleet: inSlots.some(({ slot }) => slot !== name) };
  throw new ChangeoverError(`Stack ${stack} has no unit, member or generation "${name}".`, {
    code: "not-found",
    fix:
      sorted.length > 0 ? `It has ${sorted.map(({ id }) => id).join(", ")}.` : "It has none yet: run `changeover up`.",
  });
}
