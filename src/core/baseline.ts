// What a generation is built from besides the program, so that a trigger can be told from an edit.
import { canonical, type Json, own } from "./data";
import type { Baseline, Ledger } from "./records";
import { liveIn, marksOf, recordOf, type State } from "./state";

const mostBases = 5;

/** The bases of the runs that have not finished, oldest first, and then that of the stack as it is. */
export function baselinesOf(state: State): Baseline[] {
  const served = state.generations
    .filter((generation) => liveIn(state, generation.slot) === generation)
    .map((generation) => {
      const { id, slot, seal } = generation;
      const { unit = slot, member } = recordOf(state, slot) ?? {};
      return { id, unit, member, outputs: seal?.outputs ?? null, results: marksOf(state, generation).results ?? {} };
    })
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  const all = [...(state.ledger.bases ?? []), { watched: state.ledger.watched, served }];
  const distinct = [...new Map(all.map((baseline) => [canonical(baseline), baseline])).values()];
  return distinct.filter((_, index) => index === 0 || index > distinct.length - mostBases);
}

/** The watched values of the last run that finished. */
export function lastGood({ bases, watched }: Ledger): Record<string, Json> {
  return bases?.[0]?.watched ?? watched;
}

/** The names that both have, with different values. */
export function movedBetween(before: Record<string, Json>, after: Record<string, Json>): string[] {
  const differs = (name: string): boolean => canonical(own(before, name) ?? after[name]) !== canonical(after[name]);
  return Object.keys(after).filter(differs).sort();
}
