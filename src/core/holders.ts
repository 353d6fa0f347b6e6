// Which generations hold data. Only `destroy` deletes one, or a run in which a person names it.
import { canonical } from "./data";
import type { Declaration } from "./goal";
import { mark } from "./ledger";
import type { Marks } from "./records";
import { isStore } from "./stack/stores";
import { labelOf, nameOf } from "./stack/urn";
import { type Generation, liveIn, marksOf, recordOf, type State } from "./state";

/** The resources among `urns` that the program has not called scratch space. */
export function withoutScratch(urns: string[], scratch: Marks["scratch"]): string[] {
  return scratch === true ? [] : urns.filter((urn) => !scratch?.includes(nameOf(urn)));
}

/** Why these resources of one generation hold data, if they do. It reads as a clause: "it is updated in place". */
export function dataIn(urns: string[], { inPlace, scratch }: Pick<Marks, "inPlace" | "scratch">): string | undefined {
  const lasting = withoutScratch(urns, scratch);
  const store = lasting.find(isStore);
  if (store) return `it has ${labelOf(store)}`;
  return inPlace && lasting.length > 0 ? "it is updated in place" : undefined;
}

export const clusterState = "its cluster's state is nowhere else";

/** Why a generation holds data, if it does. One that no reader has seen holds none. */
export function dataOf(state: State, generation: Generation): string | undefined {
  const marks = marksOf(state, generation);
  if (!marks.served || generation.parts.length === 0) return undefined;
  return dataIn(generation.parts, marks) ?? (marks.lastOfCluster ? clusterState : undefined);
}

/** No rebuild can stand in for it: it holds data, or a share of a cluster's. So it is put back to work where it can be. */
export function isIrreplaceable(state: State, generation: Generation): boolean {
  const isMember = marksOf(state, generation).joined !== undefined && generation.parts.length > 0;
  return isMember || dataOf(state, generation) !== undefined;
}

/** It was last verified by a release that stored nothing of how it is updated. */
export function isUnclassified(state: State, generation: Generation): boolean {
  const { seal, parts } = generation;
  return seal !== undefined && !seal.resources && parts.length > 0 && !marksOf(state, generation).scratch;
}

/** What the program says today of a slot's data. */
export function marksFor(unit: Declaration, slot: string): Pick<Marks, "inPlace" | "scratch"> {
  return { inPlace: unit.inPlace.includes(slot) || undefined, scratch: unit.scratch };
}

/**
 * The state, with what the program says of each generation's data. The next pass stores that, so it is still known when
 * the program has dropped or renamed the unit. A generation that was once updated in place stays marked so.
 */
export function withDataMarks(state: State, units: Declaration[]): State {
  const unitOf = ({ slot }: Generation): string | undefined => recordOf(state, slot)?.unit;
  const isLive = ({ slot, number }: Generation): boolean => recordOf(state, slot)?.live === number;
  const serving = new Set(state.generations.filter(isLive).map(unitOf));
  let { ledger } = state;
  for (const generation of state.generations) {
    const { slot, number, seal, birth } = generation;
    const marks = marksOf(state, generation);
    const unit = units.find(({ name }) => name === unitOf(generation));
    const today = unit ? marksFor(unit, slot) : marks;
    const isCurrent = number >= (recordOf(state, slot)?.live ?? 0);
    const wasLive = marks.served && !marks.rejected && (marks.keepUntil !== undefined || marks.retiring);
    const isLeftOver = wasLive && marks.joined !== undefined && !serving.has(unitOf(generation));
    const wanted: Marks = {
      ...marks,
      scratch: today.scratch,
      inPlace: marks.inPlace || (isCurrent && today.inPlace) || undefined,
      lastOfCluster: (!isLive(generation) && (marks.lastOfCluster || isLeftOver)) || undefined,
    };
    // A retire step may have stopped what the provision steps started, so an update in place runs them all again.
    if (unit && today.inPlace && isLive(generation) && (marks.retiring || (!seal && !birth.adopted)))
      wanted.updating = true;
    const keys = ["scratch", "inPlace", "lastOfCluster", "updating"] as const;
    if (keys.some((key) => wanted[key] !== marks[key] && canonical(wanted[key]) !== canonical(marks[key])))
      ledger = mark(ledger, slot, number, wanted);
  }
  return ledger === state.ledger ? state : { ...state, ledger };
}

/**
 * It holds data, no longer serves, and this run has not named it, so it stays. `named` has `gen.name` of each generation
 * that was, which a rename of the unit does not change.
 */
export function awaitsNaming(state: State, generation: Generation, named: string[]): boolean {
  return (
    dataOf(state, generation) !== undefined &&
    liveIn(state, generation.slot) !== generation &&
    !named.includes(generation.birth.name)
  );
}

export function keptDataWarning(state: State, generation: Generation, id: string): string {
  return `${generation.id} is kept because it holds data: ${dataOf(state, generation)}. To delete it, add --delete-data '${id}'.`;
}
