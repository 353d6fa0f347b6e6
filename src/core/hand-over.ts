// At most one generation of a slot is between its takeOver and handOver steps, whatever is killed.
import { own } from "./data";
import { mark, pause } from "./ledger";
import type { Failure, SlotOrder } from "./pass";
import type { PassState } from "./pass-driver";
import type { Ledger, Seal, StoredStep } from "./records";
import { isMachine, isMachineType } from "./stack/stores";
import { canArrive, find, type Generation, idOf, recordOf, type State } from "./state";

export function hasSteps(seal: Seal | undefined, phase: StoredStep["phase"]): boolean {
  return seal?.steps.some((step) => step.phase === phase) ?? false;
}

/** The cloud says that its server no longer exists. One that has lost only another resource may still be running. */
export function isGone({ lost, parts, seal }: Generation): boolean {
  if (!lost || parts.some(isMachine)) return false;
  return parts.length === 0 || (seal?.resources ?? []).some(({ type }) => isMachineType(type));
}

/** It has handOver steps, and nothing shows that it has stopped. */
export function mayHold(ledger: Ledger, generation: Generation): boolean {
  const { served, stopped } = own(ledger.slots, generation.slot)?.marks[generation.number] ?? {};
  return served === true && !stopped && hasSteps(generation.seal, "handOver") && !isGone(generation);
}

/** A run has stopped the slot's work, and repeating its switch would not start that again. */
export function isLeftPaused(state: State, slot: string): boolean {
  const { paused, opened, to, drained } = recordOf(state, slot)?.switching ?? {};
  return paused === true && !drained && !(opened && (to === undefined || canArrive(state, find(state, slot, to))));
}

/** For a run that ends with no failure of its own, and has not put these slots back to work. `tried`: going back has failed. */
export function leftStopped(state: State, slots: string[], tried: boolean): Failure[] {
  return slots
    .filter((slot) => isLeftPaused(state, slot) || (tried && recordOf(state, slot)?.switching?.paused))
    .map((slot) => ({
      phase: "switch",
      message: `An earlier run stopped ${slot} for a hand-over, and this one could not put it back to work.`,
      fix: "Promote its candidate, or run `changeover up` with nothing left out.",
    }));
}

function holdersIn(run: PassState, { slot, unit, serve, trial }: SlotOrder): Generation[] {
  // After a recovery, the generation that stays may have its volume attached anew.
  const isShown = ({ number }: Generation): boolean =>
    (number === serve || number === trial) && !run.driver.scope.reattaches(unit);
  return run.state.generations.filter((each) => each.slot === slot && mayHold(run.ledger, each) && !isShown(each));
}

/** Whether opening the gate on this slot stops its work, or leaves it stopped for a moment. */
export function pauses(run: PassState, order: SlotOrder): boolean {
  return holdersIn(run, order).length > 0 || takesOver(run, order);
}

function takesOver(run: PassState, { slot, serve, trial, build }: SlotOrder): boolean {
  if (serve === undefined || trial !== undefined) return false;
  // It is at work already, unless a `destroy` stopped it before deleting its seal.
  if (build?.mode === "adopt" && !recordOf(run.state, slot)?.marks[serve]?.stopped) return false;
  // A switch that is only repeated does not wait for a server that a person has called stopped.
  const isOff = run.pass.purpose === "repeat" && run.pass.assumeStopped?.includes(idOf(slot, serve));
  return !isOff && run.has(slot, serve, "takeOver");
}

/** Runs one generation's handOver steps, unless a person has said that it has stopped. */
export async function stop(run: PassState, { id, slot, number, lost }: Generation): Promise<Failure[]> {
  if (run.pass.assumeStopped?.includes(id)) return [];
  const message = `It has lost ${lost?.join(", ")}, so it is sent no step, and its server may still be running.`;
  const failures: Failure[] = run.isLost(id)
    ? [{ phase: "handOver", subject: id, message }]
    : (await run.steps(slot, number, "handOver")).failures;
  const fix = `${id} is not known to have stopped. If it cannot be reached, power it off or delete it at your cloud, and add --assume-stopped '${id}'.`;
  return failures.map((failure) => ({ ...failure, fix }));
}

/** Stops whatever else holds these slots. The switch must have begun in `run.ledger`. */
export async function handOver(run: PassState, orders: SlotOrder[]): Promise<Failure[]> {
  const holders = orders.flatMap((order) => holdersIn(run, order));
  if (holders.length === 0) return [];
  await run.store(holders.reduce((ledger, { slot }) => pause(ledger, slot), run.ledger));
  const stopped: Generation[] = [];
  const failures = await Promise.all(
    holders.map(async (holder) => {
      run.driver.paused(holder.slot, true);
      const failed = await stop(run, holder);
      if (failed.length === 0) stopped.push(holder);
      return failed;
    }),
  );
  run.ledger = stopped.reduce((ledger, { slot, number }) => mark(ledger, slot, number, { stopped: true }), run.ledger);
  if (failures.flat().length > 0) await run.store(run.ledger);
  return failures.flat();
}

/** The ledger for a gate that is about to open. A generation with no takeOver step holds from that moment. */
export function withArrival(run: PassState, ledger: Ledger, order: SlotOrder): Ledger {
  const { slot, serve } = order;
  if (serve === undefined) return ledger;
  run.arriving.push(order);
  const { served, stopped } = run.marks(slot, serve);
  if (!run.has(slot, serve, "takeOver")) return stopped ? mark(ledger, slot, serve, { stopped: undefined }) : ledger;
  return served || !takesOver(run, order) ? ledger : mark(ledger, slot, serve, { stopped: true });
}

/** Stores that the arriving generations may hold. That needs an update, so it comes before the update ends. */
export async function expectTakeOver(run: PassState): Promise<void> {
  const ledger = run.arriving
    .filter((order) => takesOver(run, order))
    .reduce((before, { slot, serve = 0 }) => mark(before, slot, serve, { stopped: undefined }), run.ledger);
  await run.store(ledger);
}

export async function takeOver(run: PassState): Promise<Failure[]> {
  const starting = run.arriving.splice(0).map(async (order) => {
    const { slot, serve = 0 } = order;
    const failures = takesOver(run, order) ? (await run.steps(slot, serve, "takeOver")).failures : [];
    if (failures.length === 0) run.driver.paused(slot, false);
    return failures;
  });
  return (await Promise.all(starting)).flat();
}

export function awaitsTakeOver(run: PassState): boolean {
  return run.arriving.some((order) => takesOver(run, order));
}
