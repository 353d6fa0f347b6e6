// The order of events inside one pass. Every fact is stored before the act that relies on it.
import { markFailed } from "./attempt";
import { cancelHealIfRecovered } from "./cancel-heal";
import { joinNext } from "./cluster";
import { mustAnswer } from "./confirming";
import { own } from "./data";
import { awaitsTakeOver, expectTakeOver, handOver, pauses, takeOver, withArrival } from "./hand-over";
import { checkAfter, checkBefore, lastThatWork, proveSwitches } from "./health";
import { markUpdates, releaseUntouched } from "./in-place";
import { beginSwitch, expose, mark } from "./ledger";
import {
  type Failure,
  isSwitch,
  type Moved,
  type Outcome,
  type Pass,
  type SlotOrder,
  slotOrders,
  type UnitOrder,
} from "./pass";
import { type BuildStatus, type PassDriver, PassState } from "./pass-driver";
import { haltedBy } from "./progress";
import { promoted } from "./promotion";
import { retire } from "./retire";
import { withMissingFields } from "./scope/guard";
import type { Served } from "./served";
import { idOf, type State } from "./state";

/** Carries out a pass, and notes in `outcome` how far it gets. If it returns before the update has ended, that must be failed. */
export async function sequencePass(pass: Pass, state: State, driver: PassDriver, outcome: Outcome): Promise<Failure[]> {
  const run = new PassState(pass, state, driver);
  if (pass.proves) {
    await run.store(driver.scope.setting.stored.state.ledger);
    await driver.start();
    await driver.idle();
    const dead = await proveSwitches(run, pass.proves);
    if (dead.length > 0) return dead;
  }
  await run.store(markUpdates(pass.ledger, pass.units, { resealed: undefined }));
  outcome.stored = true;
  if (!pass.proves) await driver.start();
  const { opened, failures, again } = await buildAndOpen(run);
  outcome.again = again;
  outcome.readdressed = driver.scope.hasReaddressed;
  if (again) return [];
  if (failures.length > 0) {
    await releaseUntouched(run);
    return failures;
  }
  return isSwitch(pass) ? finishSwitch(run, opened, outcome) : removeOld(run, outcome);
}

/** Only an update that has ended proves that the readers have moved, so that comes before any confirm step. */
async function finishSwitch(run: PassState, opened: UnitOrder[], outcome: Outcome): Promise<Failure[]> {
  const isMisaddressed = awaitsTakeOver(run) && run.driver.scope.hasReaddressed;
  if (!isMisaddressed) await expectTakeOver(run);
  const { failures, again } = await run.driver.end();
  // The next try comes after a refresh, so its takeOver steps have the server's new address.
  outcome.again = again || isMisaddressed;
  if (failures.length > 0 || outcome.again) return failures;
  const unstarted = await takeOver(run);
  const units = opened.filter((unit) => unit.confirm || isSwitch({ units: [unit] }));
  const isDue = ({ name, linked = [name], confirm, interim }: UnitOrder): boolean =>
    confirm && !interim && !unstarted.some(({ subject }) => linked.includes(unitOf(units, subject)));
  const exposed = Object.entries(run.state.ledger.slots).flatMap(([slot, { live, switching }]) =>
    switching?.paused || switching?.exposed.some((number) => number !== live) ? slot : [],
  );
  const moved: Moved = { purpose: run.pass.purpose, units, confirmed: {}, down: [...run.down], exposed };
  const refused = await inEach(units, async (unit) => (isDue(unit) ? confirm(run, unit, moved) : []));
  outcome.moved = moved;
  return [...unstarted, ...refused];
}

function unitOf(units: UnitOrder[], id: string | undefined): string {
  return slotOrders({ units }).find(({ slot, serve = 0 }) => idOf(slot, serve) === id)?.unit ?? "";
}

/** Pulumi deletes only when the update ends well, so every check and every retire step comes first. */
async function removeOld(run: PassState, outcome: Outcome): Promise<Failure[]> {
  const { pass, state, driver } = run;
  const checked = state.generations.filter(({ id }) => pass.check?.includes(id));
  const unfit = await inEach(checked, async ({ slot, number }) =>
    run.has(slot, number, "verify") ? (await run.steps(slot, number, "verify")).failures : [],
  );
  if (unfit.length > 0) return unfit;
  driver.scope.checkReaders();
  outcome.spared = await lastThatWork(run);
  outcome.again = outcome.spared.length > 0;
  if (outcome.again) return [];
  const retireFailures = await retire(run);
  if (retireFailures.length > 0) return retireFailures;
  const { units = [], down = [] } = pass.concludes ?? {};
  const unhealthy = await inEach(units, async (unit) =>
    unit.health?.minimum === undefined ? [] : checkAfter(run, unit, down),
  );
  if (unhealthy.length > 0) return unhealthy;
  const { failures, again } = await driver.end();
  outcome.again = again;
  return failures;
}

async function inEach<T>(items: T[], act: (item: T) => Promise<Failure[]>): Promise<Failure[]> {
  return (await Promise.all(items.map(act))).flat();
}

interface Opened {
  opened: UnitOrder[];
  failures: Failure[];
  /** A gate cannot open in this update, and can in the next. */
  again?: boolean;
}

/** Each time the program goes idle, does the next thing that lets it go on. Returns once every gate that can open has. */
async function buildAndOpen(run: PassState): Promise<Opened> {
  const { pass, driver } = run;
  const opened: UnitOrder[] = [];
  const ending = (failures: Failure[]): Opened => ({ opened, failures });
  let isReleased = !pass.units.some(({ health }) => health);
  for (;;) {
    const builds = await cancelHealIfRecovered(run, await driver.idle());
    await run.sealReady(builds);
    const failures = Object.values(builds).flatMap(({ failure }) => failure ?? []);
    if (failures.length > 0) return ending(await joinOthers(run, builds, []));

    // A build that reads a unit needs it at work, so that takes over now, though the update has not ended.
    if (awaitsTakeOver(run) && Object.values(builds).some(({ isHeld }) => isHeld)) {
      if (driver.scope.hasReaddressed) return { ...ending([]), again: true };
      await expectTakeOver(run);
      const unstarted = await takeOver(run);
      if (unstarted.length > 0) return ending(unstarted);
      await driver.holdSteps(false);
      continue;
    }

    const joined = await joinNext(run, pass.units, builds);
    if (joined?.length) return ending(await joinOthers(run, builds, joined));
    if (joined) continue;

    const closed = pass.units.filter((unit) => !opened.includes(unit));
    const ready = closed.filter((unit) => canOpen(run, unit));
    const quiet = ready.filter((unit) => !isSwitch({ units: [unit] }));
    // A check that is a function may read a unit that stays as it is, so the probes wait for those gates.
    if (!isReleased && quiet.length === 0) {
      const unfit = await inEach(pass.units, (unit) => checkBefore(run, unit));
      if (unfit.length > 0) return ending(unfit);
      isReleased = true;
      await driver.release();
      continue;
    }

    // Gates that move nobody open first, so that a build which waits behind one can fail before any switch.
    // On the way back, a reader behind any gate may get its former inputs, so none opens before the activate steps.
    const unpaused = ready.filter(({ slots }) => !slots.some((order) => moves(order) && pauses(run, order)));
    const opening = (pass.kind === "forward" && [quiet, unpaused].find((units) => units.length > 0)) || ready;
    if (opening.length === 0 && closed.length > 0 && driver.scope.hasRenamed) return { ...ending([]), again: true };
    // A build may wait for the result of another unit's confirm step. It gets its turn in the next pass.
    if (opening.length === 0) return ending(opened.some(({ confirm }) => confirm) ? [] : stalled(closed, builds, pass));
    const refused = await open(run, opening);
    if (refused.length > 0) return ending(refused);
    opened.push(...opening);
  }
}

/**
 * Ends the builds after a failure, and returns all that have failed. A member that waits to join has nothing on record,
 * and would be lost to a failure that is not its own, so the units that share nothing with one still join.
 */
async function joinOthers(run: PassState, builds: Record<string, BuildStatus>, refused: Failure[]): Promise<Failure[]> {
  const { pass, driver } = run;
  await run.store(markFailed(run.ledger, pass, builds));
  const failures = [...Object.values(builds).flatMap(({ failure }) => failure ?? []), ...refused];
  const halted = haltedBy(pass.units, failures, run.state);
  const sound = pass.units.filter(({ name }) => halted !== "all" && !halted.includes(name));
  const joined = await joinNext(run, sound, builds);
  if (!joined) return failures;
  const after = await cancelHealIfRecovered(run, await driver.idle());
  await run.sealReady(after);
  return joinOthers(run, after, [...refused, ...joined]);
}

function stalled(closed: UnitOrder[], builds: Record<string, BuildStatus>, pass: Pass): Failure[] {
  const isExpected = (order: SlotOrder): boolean =>
    order.switches || (pass.kind === "forward" && shown(order).length > 0);
  return closed
    .filter(({ slots, aside }) => !aside && slots.some(isExpected))
    .map(({ name, slots }) => ({
      phase: "program",
      message: `${name} waits for ${slots.map(({ slot }) => own(builds, slot)?.waitsFor).find(Boolean) ?? "a resource that it depends on"}, which never finishes.`,
      fix: "Look for a cycle: a unit cannot read its own outputs, nor anything that reads them.",
    }));
}

function shown({ serve, trial, standIn }: SlotOrder): number[] {
  return [serve ?? standIn, trial].flatMap((number) => number ?? []);
}

function canOpen(run: PassState, { slots }: UnitOrder): boolean {
  if (slots.some((order) => order.member === undefined) && !slots.some((order) => shown(order).length > 0))
    return false;
  return slots.every((order) =>
    shown(order).every((number) =>
      order.build?.number === number && order.build.mode !== "replay"
        ? run.isSealed(order.slot)
        : run.driver.canHold(idOf(order.slot, number)),
    ),
  );
}

/** A trial leaves the live generation as it is, unless an earlier run had already taken the readers off it. */
function toActivate(run: PassState, order: SlotOrder): number[] {
  const before = own(run.ledger.slots, order.slot)?.switching?.shown;
  const returns = before !== undefined && before.serve !== order.serve;
  const arriving = order.trial === undefined || returns ? shown({ ...order, standIn: undefined }) : [order.trial];
  return order.activate ? arriving.filter((number) => run.has(order.slot, number, "activate")) : [];
}

/** An in-place update moves no reader, unless they are off its generation. */
function moves({ switches, build, activate }: SlotOrder): boolean {
  return switches && (activate || build?.mode !== "update");
}

async function open(run: PassState, units: UnitOrder[]): Promise<Failure[]> {
  const moving = units.flatMap(({ slots }) => slots.filter(moves));
  const unfit = await inEach(moving, async (order) => {
    const arriving = order.trial ?? order.serve;
    return order.recheck && arriving !== undefined ? (await run.steps(order.slot, arriving, "verify")).failures : [];
  });
  if (unfit.length > 0) return unfit;

  let ledger = markUpdates(run.ledger, units, { resealed: true });
  for (const { slot, serve, trial, restores } of moving) {
    ledger = beginSwitch(ledger, slot, trial ?? serve, restores);
    // One that is put back to work must retire all over again.
    if (serve !== undefined && run.marks(slot, serve).retired)
      ledger = mark(ledger, slot, serve, { retired: undefined });
  }
  const advancing = moving.filter(({ restores }) => !restores).map(({ unit }) => unit);
  ledger = run.driver.scope.remember(ledger, [...new Set(advancing)]);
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
  run.ledger = ledger;
  const unstopped = await handOver(run, moving);
  if (unstopped.length > 0) return unstopped;

  ledger = run.ledger;
  for (const { slots, percent, cluster } of units) {
    for (const order of slots.filter(moves)) {
      const { slot, serve, trial, build, drains } = order;
      ledger = expose(withArrival(run, ledger, order), slot, { serve, trial, percent }, drains);
      ledger = promoted(ledger, slot, trial ?? serve);
      // An adopted member is in its cluster already.
      if (cluster && build?.mode === "adopt")
        ledger = mark(ledger, slot, build.number, { joined: run.served(order, build.number).outputs });
    }
  }
  await run.store(ledger);
  if (awaitsTakeOver(run)) await run.driver.holdSteps(true);
  if (isSwitch({ units })) run.driver.scope.acted();

  for (const unit of units) {
    const served = unit.slots.flatMap((order) => shown(order).map((number): Served => run.served(order, number)));
    await run.driver.open(
      unit,
      served.map((each) => withMissingFields(each, run.driver.scope.setting)),
      unit.confirm && !unit.interim ? undefined : (own(run.ledger.confirmed, unit.name) ?? {}),
    );
  }
  return [];
}

async function confirm(run: PassState, unit: UnitOrder, moved: Moved): Promise<Failure[]> {
  const onTrial = unit.slots.flatMap((order) => (order.trial === undefined ? [] : [run.served(order, order.trial)]));
  const judged = onTrial.length > 0 ? await run.driver.judge(unit.name, onTrial, unit.percent ?? 0) : [];
  if (judged.length > 0) return judged;
  const { results, failures } = await run.driver.confirm(unit.name, mustAnswer(run, unit));
  if (Object.keys(results).length > 0) moved.confirmed[unit.name] = results;
  // A trial makes nothing final, so no later pass checks on it.
  return failures.length > 0 || onTrial.length === 0 ? failures : checkAfter(run, unit, run.down);
}
