// The order of events inside one pass. Every fact is stored before the act that relies on it.

import { cancelHealIfRecovered } from "./cancel-heal";
import { checkHealth, joinNext } from "./cluster";
import { type Json, own } from "./data";
import { markUpdates, releaseUntouched } from "./in-place";
import { beginSwitch, commit, expose, mark } from "./ledger";
import type { Failure, Outcome, Pass, SlotOrder, UnitOrder } from "./pass";
import { type BuildStatus, type PassDriver, PassState } from "./pass-driver";
import type { Ledger } from "./records";
import { retire } from "./retire";
import type { Served } from "./served";
import { idOf, liveIn, type State } from "./state";

export async function sequencePass(
  pass: Pass,
  state: State,
  driver: PassDriver,
  committed: () => void,
): Promise<Outcome> {
  const run = new PassState(pass, state, driver);
  await run.store(markUpdates(pass.ledger, pass.units, { resealed: undefined }));
  const failures = await switchAll(run);
  if (failures.length > 0) {
    await releaseUntouched(run);
    return { committed: false, failures };
  }
  if (!(await driver.readersMoved())) return { committed: false, failures: [], again: true };

  const ledger = pass.units
    .flatMap(({ slots }) => slots)
    .reduce((before, order) => final(run, before, order), run.ledger);
  const stuck = await retire(run, pass.last ? { ...ledger, bases: undefined } : ledger, committed);
  if (stuck.length > 0) return { committed: true, failures: stuck };
  return { committed: true, failures: await inEach(pass.units, (unit) => checkHealth(run, unit, "after")) };
}

/** Records that a slot's readers have moved for good. */
function final(
  run: PassState,
  before: Ledger,
  { slot, serve, switches, commits, keepUntil, build, heals }: SlotOrder,
): Ledger {
  if (!switches || !commits) return before;
  const old = liveIn(run.state, slot);
  const ledger = commit(before, slot, serve, keepUntil);
  if (build?.mode === "update")
    return mark(ledger, slot, build.number, { updating: undefined, resealed: undefined, outdated: undefined });
  const dead = old !== undefined && old.number !== serve && (heals || run.down.has(old.id));
  return dead ? mark(ledger, slot, old.number, { dead }) : ledger;
}

async function inEach<T>(items: T[], act: (item: T) => Promise<Failure[]>): Promise<Failure[]> {
  return (await Promise.all(items.map(act))).flat();
}

/** Each time the program goes idle, does the next thing that lets it go on. Returns once every reader has moved and is confirmed. */
async function switchAll(run: PassState): Promise<Failure[]> {
  const { pass, driver } = run;
  const closed = new Set(pass.units);
  const unconfirmed = new Set(pass.units.filter(({ confirm }) => confirm));
  await driver.start();
  if (pass.units.some(({ health }) => health)) {
    await driver.idle();
    const failures = await inEach(pass.units, (unit) => checkHealth(run, unit, "before"));
    if (failures.length > 0) return failures;
    await driver.release();
  }

  for (;;) {
    const builds = await cancelHealIfRecovered(run, await driver.idle());
    await run.sealReady(builds);
    const failures = Object.values(builds).flatMap(({ failure }) => failure ?? []);
    if (failures.length > 0) return failures;

    const joined = await joinNext(run, builds);
    if (joined) {
      if (joined.length > 0) return joined;
      continue;
    }

    // Gates that move nobody open first, so that a build which waits behind one can fail before any switch.
    const ready = [...closed].filter((unit) => canOpen(run, unit));
    const quiet = ready.filter(({ slots }) => slots.every(({ switches }) => !switches));
    const opening = quiet.length > 0 ? quiet : ready;
    if (opening.length > 0) {
      const failures = await open(run, opening);
      if (failures.length > 0) return failures;
      for (const unit of opening) closed.delete(unit);
      continue;
    }

    const confirming = [...unconfirmed].filter((unit) => !closed.has(unit));
    if (confirming.length === 0) return stalled([...closed], builds, pass);
    if (!(await driver.readersMoved())) return [];
    const refused = await inEach(confirming, (unit) => confirm(run, unit));
    if (refused.length > 0) return refused;
    for (const unit of confirming) unconfirmed.delete(unit);
  }
}

function stalled(closed: UnitOrder[], builds: Record<string, BuildStatus>, pass: Pass): Failure[] {
  return closed
    .filter(({ slots }) => pass.kind === "forward" || slots.some(({ switches }) => switches))
    .map(({ name, slots }) => ({
      phase: "program",
      message: `${name} waits for ${slots.map(({ slot }) => own(builds, slot)?.waitsFor).find(Boolean) ?? "a resource that it depends on"}, which never finishes.`,
      fix: "Look for a cycle: a unit cannot read its own outputs, nor anything that reads them.",
    }));
}

function shown({ serve, trial }: SlotOrder): number[] {
  return [serve, trial].flatMap((number) => number ?? []);
}

function canOpen(run: PassState, { slots }: UnitOrder): boolean {
  if (slots.some((order) => order.member === undefined) && !slots.some((order) => shown(order).length > 0))
    return false;
  return slots.every((order) =>
    shown(order).every((number) =>
      order.build?.number === number ? run.isSealed(order.slot) : run.driver.canHold(idOf(order.slot, number)),
    ),
  );
}

/** A trial leaves the live generation as it is, unless an earlier run had already taken the readers off it. */
function toActivate(run: PassState, order: SlotOrder): number[] {
  const before = own(run.ledger.slots, order.slot)?.switching?.shown;
  const returns = before !== undefined && before.serve !== order.serve;
  const arriving = order.trial === undefined || returns ? shown(order) : [order.trial];
  return order.activate ? arriving.filter((number) => run.has(order.slot, number, "activate")) : [];
}

async function open(run: PassState, units: UnitOrder[]): Promise<Failure[]> {
  // An in-place update moves no reader, unless an earlier run left them on another generation.
  const moves = ({ switches, build, activate }: SlotOrder): boolean =>
    switches && (activate || build?.mode !== "update");
  const moving = units.flatMap(({ slots }) => slots.filter(moves));
  const unfit = await inEach(moving, async (order) => {
    const arriving = order.trial ?? order.serve;
    return order.recheck && arriving !== undefined ? (await run.steps(order.slot, arriving, "verify")).failures : [];
  });
  if (unfit.length > 0) return unfit;

  let ledger = markUpdates(run.ledger, units, { resealed: true });
  for (const { slot, serve, trial } of moving) ledger = beginSwitch(ledger, slot, trial ?? serve);
  const activations = moving.map((order) => ({ slot: order.slot, numbers: toActivate(run, order) }));
  if (activations.some(({ numbers }) => numbers.length > 0)) await run.store(ledger);
  const failures = await inEach(activations, async ({ slot, numbers }) => {
    for (const number of numbers) {
      const { results, failures } = await run.steps(slot, number, "activate");
      if (failures.length > 0) return failures;
      ledger = mark(ledger, slot, number, { results });
    }
    return [];
  });
  if (failures.length > 0) return failures;
  for (const { slots, percent } of units) {
    for (const { slot, serve, trial } of slots.filter(moves)) ledger = expose(ledger, slot, { serve, trial, percent });
  }
  await run.store(ledger);

  for (const unit of units) {
    const served = unit.slots.flatMap((order) => shown(order).map((number): Served => run.served(order, number)));
    await run.driver.open(unit, served, unit.confirm ? undefined : (own(run.ledger.confirmed, unit.name) ?? {}));
  }
  return [];
}

async function confirm(run: PassState, unit: UnitOrder): Promise<Failure[]> {
  const onTrial = unit.slots.flatMap((order) => (order.trial === undefined ? [] : [run.served(order, order.trial)]));
  const judged = onTrial.length > 0 ? await run.driver.judge(unit.name, onTrial, unit.percent ?? 0) : [];
  if (judged.length > 0) return judged;
  const { results, failures } = await run.driver.confirm(unit.name);
  if (Object.keys(results).length > 0) {
    const confirmed: Record<string, Record<string, Json>> = { ...run.ledger.confirmed, [unit.name]: results };
    run.ledger = { ...run.ledger, confirmed };
  }
  return failures.length > 0 ? failures : checkHealth(run, unit, "switched");
}
