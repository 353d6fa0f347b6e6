// Stored generations, as the program is shown them.
import { type Json, own } from "../core/data";
import { type Generation, marksOf, recordOf, type State } from "../core/state";
import type { Served } from "../core/venue";

export function servedFrom(state: State, generation: Generation): Served {
  const { id, slot, seal } = generation;
  const { unit = slot, member } = recordOf(state, slot) ?? {};
  const results = marksOf(state, generation).results ?? {};
  return {
    id,
    unit,
    member,
    outputs: seal?.outputs ?? null,
    steps: seal?.steps ?? [],
    memory: seal?.memory ?? {},
    results,
    onTrial: false,
  };
}

/** What `candidates` shows for generations that the program does not build. */
export function outputsByUnit(state: State, generations: Generation[]): Record<string, Json[]> {
  const byUnit: Record<string, Json[]> = {};
  for (const generation of generations.filter(({ seal }) => seal)) {
    const { unit, outputs } = servedFrom(state, generation);
    byUnit[unit] = [...(own(byUnit, unit) ?? []), outputs];
  }
  return byUnit;
}
