// What a generation is built from besides the program, so that a trigger can be told from an edit.
import { canonical, type Json, own } from "./data";
import type { Source } from "./origin";
import type { Baseline, Ledger } from "./records";
import { type Generation, liveIn, marksOf, recordOf, type State } from "./state";

const mostBases = 5;

export function liveGenerations(state: State): Generation[] {
  return state.generations.filter((generation) => liveIn(state, generation.slot) === generation);
}

export function baselineWith(state: State, watched: Baseline["watched"], serving: Generation[]): Baseline {
  const served = serving.map((generation) => {
    const { id, slot, seal } = generation;
    const { unit = slot, member } = recordOf(state, slot) ?? {};
    return { id, unit, member, outputs: seal?.outputs ?? null, results: marksOf(state, generation).results ?? {} };
  });
  return { watched, served: served.sort((a, b) => (a.id < b.id ? -1 : 1)), source: state.ledger.source };
}

/** The bases of the runs that have not finished, oldest first, then that of the stack as it is, then those that rollbacks left. */
export function baselinesOf(state: State): Baseline[] {
  const { bases = [], watched } = state.ledger;
  const all = [
    ...bases.filter(({ left }) => !left),
    baselineWith(state, watched, liveGenerations(state)),
    ...bases.filter(({ left }) => left),
  ];
  const keys = all.map((baseline) => canonical([baseline.watched, baseline.served]));
  const distinct = all.filter((_, index) => keys.indexOf(keys[index] ?? "") === index);
  return distinct.filter((_, index) => index === 0 || index > distinct.length - mostBases);
}

/** What the stack was before the runs that have not finished, if there are any. */
export function beforeUnfinished({ bases }: Ledger): Baseline | undefined {
  return bases?.find(({ left }) => !left);
}

/** The watched values of the last run that finished, or those that a rollback has gone back to. */
export function lastGood(ledger: Ledger): Record<string, Json> {
  return (beforeUnfinished(ledger) ?? ledger).watched;
}

export function lastGoodSource(ledger: Ledger): Source | undefined {
  return (beforeUnfinished(ledger) ?? ledger).source;
}

export function isSameVersion(one: Json | undefined, other: Json | undefined): boolean {
  return one === other || (typeof one === "object" && canonical(one) === canonical(other));
}

/** The names that both have, with different values. */
export function movedBetween(before: Record<string, Json>, after: Record<string, Json>): string[] {
  return Object.keys(after)
    .filter((name) => !isSameVersion(own(before, name) ?? after[name], after[name]))
    .sort();
}
