// The marks of generations that a pass updates in place.
import { own } from "./data";
import { mark } from "./ledger";
import type { UnitOrder } from "./pass";
import type { PassState } from "./pass-driver";
import type { Ledger, Marks } from "./records";
import { recordOf } from "./state";

function updatesIn(units: UnitOrder[]): { slot: string; number: number }[] {
  return units
    .flatMap(({ slots }) => slots)
    .flatMap(({ slot, build }) => (build?.mode === "update" ? [{ slot, number: build.number }] : []));
}

export function markUpdates(ledger: Ledger, units: UnitOrder[], marks: Marks): Ledger {
  return updatesIn(units).reduce((before, { slot, number }) => mark(before, slot, number, marks), ledger);
}

/** After a failure, an update that never began is as it was: a balancer that waited for a batch, say. */
export async function releaseUntouched(run: PassState): Promise<void> {
  const updates = updatesIn(run.pass.units);
  if (updates.length === 0) return;
  const builds = await run.driver.idle();
  const ledger = updates
    .filter(({ slot }) => own(builds, slot)?.untouched)
    .reduce((before, { slot, number }) => {
      const { updating, resealed } = recordOf(run.state, slot)?.marks[number] ?? {};
      return mark(before, slot, number, { updating, resealed });
    }, run.ledger);
  await run.store(ledger);
}
