// Candidates that wait for a person, in the ledger.
import { own } from "./data";
import { mark } from "./ledger";
import type { Ledger } from "./records";
import { type Generation, marksOf, type State, stateOf } from "./state";

export function awaitsPromotion(state: State, generation: Generation): boolean {
  return marksOf(state, generation).awaiting !== undefined && stateOf(state, generation) === "verified";
}

/** The generations that wait for `changeover promote`. */
export function waitingIn(state: State): Generation[] {
  return state.generations.filter((generation) => awaitsPromotion(state, generation));
}

/** Written before the gate opens on it. Until then, a `promote` that is cut short leaves it waiting. */
export function promoted(ledger: Ledger, slot: string, number: number | undefined): Ledger {
  const waits = number !== undefined && own(ledger.slots, slot)?.marks[number]?.awaiting;
  return waits ? mark(ledger, slot, number, { awaiting: undefined }) : ledger;
}
