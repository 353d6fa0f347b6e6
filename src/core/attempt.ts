// Generations that were begun and never verified, and when a run may go on with one.
import { own } from "./data";
import { mark } from "./ledger";
import { type Pass, slotOrders } from "./pass";
import type { BuildStatus } from "./pass-driver";
import { compareFingerprints, type Difference, isWithin } from "./planning/differences";
import type { Draft } from "./program";
import type { Attempt, Ledger } from "./records";
import { type Generation, marksOf, recordOf, type State } from "./state";

/** A generation that failed a step is told from one that was only interrupted. */
export function markFailed(ledger: Ledger, pass: Pass, builds: Record<string, BuildStatus>): Ledger {
  return slotOrders(pass).reduce((before, { slot, build }) => {
    const isNew = build?.mode === "create" || build?.mode === "finish";
    return isNew && own(builds, slot)?.failure ? mark(before, slot, build.number, { failed: true }) : before;
  }, ledger);
}

/** Whether it is the newest of its slot, and stopped at a step of its own with all before that on record. */
export function canRetry(state: State, generation: Generation): boolean {
  const { rejected, retiring, served, joined } = marksOf(state, generation);
  const isNewest = recordOf(state, generation.slot)?.last === generation.number;
  return generation.attempt !== undefined && isNewest && !(rejected || retiring || served) && joined === undefined;
}

/** How the program differs from what has run. A retry takes the inputs and the later steps as they are now. */
export function departuresFrom(attempt: Attempt, { seal, attempted }: Draft, isRetry: boolean): Difference[] {
  const all = compareFingerprints(attempt.fingerprint, (isRetry && attempted) || seal.fingerprint);
  return all.filter(({ path }) => !(isRetry && isWithin(path, "inputs")));
}
