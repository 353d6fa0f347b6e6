// The commands that decide the fate of a generation which exists and is not live: retry, promote and discard.
import { canRetry } from "../../core/attempt";
import { converge, type Ending, type Start } from "../../core/converge";
import { ChangeoverError } from "../../core/errors";
import { waitingIn } from "../../core/promotion";
import { type Generation, mayBeServing, openSlots, recordOf, type State, stateOf, withUsed } from "../../core/state";
import { valuesOf } from "../../core/watch/releases";
import type { Context } from "../context";
import type { Result } from "../events";
import { locked } from "../journal/locked";
import { undoReleases } from "../planning/undo";
import type { PulumiStackDriver } from "../stack-driver";
import { goBack } from "./rollback";
import { apply, approved, requestFor, startOf } from "./up";

function toRetry(driver: PulumiStackDriver, state: State, name: string): Generation[] {
  const named = driver.named([name], "retry", state);
  const found = named.filter((generation) => canRetry(state, generation));
  if (found.length > 0) return found;
  const tainted = named.findLast((generation) => stateOf(state, generation) === "tainted");
  const why = tainted?.seal
    ? "failed after it was verified"
    : "did not stop at one of its steps, so how far it got is not known";
  throw new ChangeoverError(
    tainted ? `${tainted.id} cannot be retried: it ${why}.` : `${name} has no failed generation to retry.`,
    {
      code: "not-found",
      fix: "`changeover up` builds a clean generation.",
    },
  );
}

export function retry(context: Context, names: string[]): Promise<Result> {
  return locked(context, `retry ${names.join(" ")}`, async (driver) => {
    const start = await startOf(driver);
    const { state } = start;
    const ids = names.flatMap((name) => toRetry(driver, state, name)).map(({ id }) => id);
    // The steps that passed ran on these values, whatever has been released since.
    Object.assign(context.watched, state.ledger.watched);
    return apply(driver, await driver.prepare(state, { ...requestFor(driver, state, true), retry: ids }), start);
  });
}

/** With no names, all that wait. A fleet's candidates wait together, so naming one names them all. */
function candidatesFor(driver: PulumiStackDriver, state: State, names: string[], command: string): Generation[] {
  const waiting = waitingIn(state);
  const unitOf = ({ slot }: Generation): string | undefined => recordOf(state, slot)?.unit;
  const none = (what: string): ChangeoverError =>
    new ChangeoverError(`${what} has no candidate that waits to be promoted.`, {
      code: "not-found",
      fix:
        waiting.length > 0
          ? `These wait: ${waiting.map(({ id }) => id).join(", ")}.`
          : "`changeover up --no-promote` builds one.",
    });
  if (waiting.length === 0) throw none(`Stack ${driver.context.stack.name}`);
  const units = names.flatMap((name) => {
    const found = driver.named([name], command, state).filter((generation) => waiting.includes(generation));
    if (found.length === 0) throw none(name);
    return found.map(unitOf);
  });
  return names.length > 0 ? waiting.filter((generation) => units.includes(unitOf(generation))) : waiting;
}

export function promote(context: Context, names: string[]): Promise<Result> {
  return locked(context, ["promote", ...names].join(" "), async (driver) => {
    const start = await startOf(driver);
    const { state } = start;
    const candidates = candidatesFor(driver, state, names, "promote");
    const ids = candidates.map(({ id }) => id);
    // Healing another unit may have put the stack's own values back meanwhile.
    Object.assign(context.watched, valuesOf(state, candidates));
    const request = { ...requestFor(driver, state, true), promote: ids, ageless: true };
    return apply(driver, await driver.prepare(state, request), start);
  });
}

async function remove(driver: PulumiStackDriver, start: Start, going: Generation[]): Promise<Ending | undefined> {
  const { state } = start;
  const slots = Object.fromEntries(going.map(({ slot }) => [slot, recordOf(state, slot)?.live ?? 0]));
  // A switch that an earlier run left open is repeated first, and that must be held to what the program reads.
  if (openSlots(state).length > 0) driver.prepared = await driver.tryPlan(state, new Map());
  const undone = await undoReleases(driver, state, slots, true);
  const cleanup = going.map((generation) => ({ generation: generation.id, state: stateOf(state, generation) }));
  const stack = driver.context.stack.name;
  if (
    !(await approved(driver, { stack, units: [], resources: [], cleanup, warnings: undone.notices, hasChanges: true }))
  )
    return undefined;
  const leaving = going.map(({ id }) => id);
  const intent = {
    kind: "rollback" as const,
    discards: true,
    slots,
    leaving,
    keepFailed: false,
    deleteData: [],
    skipRetire: [],
  };
  return converge(driver, intent, { ...start, state: { ...state, ledger: undone.ledger } });
}

export function discard(context: Context, names: string[]): Promise<Result> {
  return locked(context, ["discard", ...names].join(" "), async (driver) => {
    const start = await startOf(driver);
    const { state } = start;
    const going = candidatesFor(driver, state, names, "discard");
    const onTrial = going.filter((generation) => mayBeServing(state, generation)).map(({ slot }) => slot);
    const unserved = going.filter(({ slot }) => !onTrial.includes(slot));
    // A generation that was built on a candidate would keep it from being deleted.
    const isBuiltOn = (each: Generation): boolean =>
      !mayBeServing(state, each) && unserved.some(({ id }) => withUsed(state.generations, [each]).has(id));
    const others = state.generations.filter((each) => unserved.includes(each) || isBuiltOn(each));
    const removed = others.length > 0 ? await remove(driver, start, others) : undefined;
    if (onTrial.length === 0 || (others.length > 0 && removed?.failures.length !== 0)) return removed;
    return goBack(driver, onTrial);
  });
}
