// What is about to be deleted retires.
import { servingMembers } from "./cluster";
import { own } from "./data";
import { mayHold, stop } from "./hand-over";
import { isIrreplaceable, isUnclassified } from "./holders";
import { mark, vacate, withoutReadersOf } from "./ledger";
import type { Failure } from "./pass";
import type { PassState } from "./pass-driver";
import type { Served } from "./served";
import { type Generation, marksOf, recordOf, stateOf } from "./state";

export async function retire(run: PassState): Promise<Failure[]> {
  const going = run.state.generations.filter(({ id }) => run.pass.remove.includes(id));
  const hasWork = (generation: Generation): boolean =>
    holds(run, generation) || drains(run, generation) || leaves(run, generation);
  let ledger = run.pass.last && run.ledger.bases ? { ...run.ledger, bases: undefined } : run.ledger;
  ledger = withoutReadersOf(
    ledger,
    going.flatMap((each) => run.driver.scope.setting.stored.identityOf(each)),
  );
  for (const generation of going) {
    const { slot, number } = generation;
    const mayHoldData = isIrreplaceable(run.state, generation) || isUnclassified(run.state, generation);
    if (own(ledger.slots, slot)?.live === number) ledger = vacate(ledger, slot, mayHoldData);
    ledger = mark(ledger, slot, number, { retiring: true, retired: !hasWork(generation) });
    const resources = generation.seal?.resources?.map(({ type, id, name, addresses }) => ({
      type,
      id,
      name,
      addresses,
    }));
    if (resources && run.marks(slot, number).joined !== undefined) ledger = mark(ledger, slot, number, { resources });
  }
  const working = going.filter(hasWork);
  await run.store(ledger);

  // A generation retires before those that it uses, and members leave a cluster one at a time.
  const failures: Failure[] = [];
  const left = new Set(working);
  for (;;) {
    const free = [...left].filter(({ id }) => ![...left].some(({ uses }) => uses.includes(id)));
    const next = free.length > 0 ? free : [...left];
    const wave = [
      ...next.filter((generation) => !leaves(run, generation)),
      ...next.filter((generation) => leaves(run, generation)).slice(0, 1),
    ];
    if (wave.length === 0 || failures.length > 0) return failures;
    await Promise.all(
      wave.map(async (generation) => {
        const failed = await retireOne(run, generation);
        failures.push(...failed);
        const marks = { retired: true, ...(holds(run, generation) && { stopped: true }) };
        if (failed.length === 0) ledger = mark(ledger, generation.slot, generation.number, marks);
        left.delete(generation);
      }),
    );
    await run.store(ledger);
  }
}

function isDue(run: PassState, { id, slot, number }: Generation): boolean {
  return !run.marks(slot, number).retired && !run.pass.skipRetire.includes(id);
}

/** It goes with no successor, as in a `destroy`, so no switch has stopped it. */
function holds(run: PassState, generation: Generation): boolean {
  return isDue(run, generation) && mayHold(run.ledger, generation);
}

function drains(run: PassState, generation: Generation): boolean {
  const { slot, number } = generation;
  return (
    isDue(run, generation) &&
    !generation.lost &&
    run.marks(slot, number).served === true &&
    run.has(slot, number, "retire")
  );
}

/** The cluster that a member leaves: those that serve, or before any does, those that are verified and wait to. */
function peersOf(run: PassState, { slot }: Generation): Served[] {
  const { pass, state } = run;
  const unit = pass.units.find(({ name, cluster }) => cluster && name === recordOf(state, slot)?.unit);
  if (!unit) return [];
  const serving = servingMembers(run, unit);
  if (serving.length > 0) return serving.filter(({ id }) => !run.isLost(id));
  return state.generations
    .filter((other) => pass.hold.includes(other.id) && recordOf(state, other.slot)?.unit === unit.name)
    .filter((other) => stateOf(state, other) === "verified" && marksOf(state, other).joined !== undefined)
    .map((other) => run.served(other, other.number));
}

function leaves(run: PassState, generation: Generation): boolean {
  const { joined, served } = run.marks(generation.slot, generation.number);
  return isDue(run, generation) && (joined !== undefined || served === true) && peersOf(run, generation).length > 0;
}

async function retireOne(run: PassState, generation: Generation): Promise<Failure[]> {
  const { slot, number } = generation;
  const unstopped = holds(run, generation) ? await stop(run, generation) : [];
  if (unstopped.length > 0) return unstopped.map((failure) => ({ ...failure, phase: "retire" }));
  const drained = drains(run, generation) ? (await run.steps(slot, number, "retire")).failures : [];
  // A member that was found dead has nothing to drain, and must still leave.
  if (drained.length > 0 && !run.marks(slot, number).dead) return drained;
  return leaves(run, generation)
    ? run.driver.membership("leave", run.served({ slot }, number), peersOf(run, generation))
    : [];
}
