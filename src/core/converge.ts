// The run loop: read, decide, carry out. Recovery is the same loop, started on whatever a crash left.

import { canonical } from "./data";
import { ChangeoverError, Interrupted } from "./errors";
import { type Look, sightingOf, urnsAround } from "./evidence";
import { movesLeft } from "./forward";
import { declaredSlots, type Goal, type UnitGoal, withRenames } from "./goal";
import { leftStopped } from "./hand-over";
import { withDataMarks } from "./holders";
import { asKnown, type Inspection, type Intent, next } from "./next";
import type { Failure, Outcome, Pass } from "./pass";
import type { PassDriver } from "./pass-driver";
import { advance, afterLook, freshProgress, isHalted, type Progress, replanned, stillSpared } from "./progress";
import { waitBefore, withCaches } from "./readers/caches";
import { leftByRollback } from "./rollback";
import { sequencePass } from "./sequence";
import { isManaged } from "./stack/checkpoint";
import type { Stored } from "./stack/stored";
import { isPlain } from "./stack/urn";
import { isSameValue } from "./stack/values";
import { find, type GenerationId, generationsOf, marksOf, openSlots, recordOf, type State, slotsOf } from "./state";

/** The stack, the cloud and the clock. */
export interface StackDriver {
  read(): Promise<Stored>;
  /** Reads these resources from the cloud into the stack. Throws a ChangeoverError if the cloud does not answer. */
  refresh(urns: string[]): Promise<void>;
  plan(state: State): Promise<Goal>;
  /** Runs one update on the stack as it was last read. If `direct` does not end the update, it is failed, and deletes nothing. */
  execute(
    pass: Pass,
    state: State,
    direct: (driver: PassDriver) => Promise<Failure[]>,
  ): Promise<Pick<Outcome, "failures" | "again">>;
  wait(milliseconds: number): Promise<void>;
  /** Waits while clients may have cached the addresses of these generations. Throws if the run is interrupted. */
  outwait(generations: GenerationId[], milliseconds: number): Promise<void>;
  now(): number;
}

export interface Start {
  stored: Stored;
  state: State;
  /** A reader's update was cut short, and the cloud shows no trace of it. */
  switchUnconfirmed: boolean;
  /** The URNs of such readers, if no switch can be repeated to make sure of them. */
  unrepeatable?: string[] | undefined;
}

export interface Ending {
  state: State;
  failures: Failure[];
  /** Going back was tried, and cannot be shown to have worked. */
  stranded: boolean;
  /** The generations that this run has read from the cloud, with their readers on them. */
  seen: GenerationId[];
}

/** What may be in the middle of a change: all around an open switch, an update in place, and what was left pending. */
function unsettledIn(stored: Stored, state: State): string[] {
  const { checkpoint } = stored;
  const cutShort = checkpoint.pending
    .filter(({ type, resource }) => type !== "creating" && checkpoint.get(resource.urn) && isManaged(resource))
    .map(({ resource }) => resource.urn);
  const updating = state.generations.filter((generation) => marksOf(state, generation).updating);
  return [...new Set([...urnsAround(stored, state, openSlots(state)), ...stored.managedIn(updating), ...cutShort])];
}

/** Reads the state that a plan can trust. */
export async function recover(driver: StackDriver): Promise<Start> {
  const before = await driver.read();
  if (openSlots(before.state).length === 0 && !before.state.interrupted)
    return { stored: before, state: before.state, switchUnconfirmed: false };
  await driver.refresh(unsettledIn(before, before.state));
  const stored = await driver.read();
  const outputsIn = ({ checkpoint }: Stored, urn: string): string => canonical(checkpoint.get(urn)?.outputs);
  const unconfirmed = before.checkpoint.pending.flatMap(({ type, resource: { urn } }) =>
    type === "updating" && isPlain(urn) && outputsIn(before, urn) === outputsIn(stored, urn) ? urn : [],
  );
  const { state } = stored;
  const canRepeat = openSlots(state).some((slot) => !find(state, slot, recordOf(state, slot)?.switching?.to)?.lost);
  return { stored, state, switchUnconfirmed: unconfirmed.length > 0, unrepeatable: canRepeat ? [] : unconfirmed };
}

/** A run is going in circles after this many decisions in a row in which no move finishes. */
const idleLimit = 40;

export async function converge(driver: StackDriver, initial: Intent, start: Start): Promise<Ending> {
  let { stored, state } = start;
  let intent = initial.kind === "rollback" ? { leaving: leftByRollback(state, initial.slots), ...initial } : initial;
  let progress: Progress = { ...freshProgress(), switchUnconfirmed: start.switchUnconfirmed };
  // A second plan is made on the renamed state, and may come before any pass has stored that.
  const slots = intent.kind === "up" ? intent.goal.units.flatMap((unit) => unit.slots) : [];
  const named = (from: State): State =>
    intent.kind === "up" ? withDataMarks(withRenames(from, slots), intent.goal.units) : from;
  const reread = async (): Promise<void> => {
    stored = await driver.read();
    state = stored.state;
  };
  const look = async (decision: Look, known: State): Promise<Progress> => {
    const before = stored;
    const seen = [...decision.slots.map(({ slot }) => slot), ...openSlots(known)];
    const error = await driver.refresh(urnsAround(stored, known, seen)).then(() => undefined, unreadable);
    await reread();
    if (error?.phase === "interrupted") return { ...progress, failures: [...progress.failures, error] };
    const after = asKnown(named(state), progress);
    return afterLook(progress, decision, error ?? sightingOf(decision, before, stored, after), after);
  };

  const refresh = async (optional: boolean, known: State): Promise<Progress> => {
    if (progress.tries > 0) await driver.wait(1000 * 4 ** (progress.tries - 1));
    const error = await driver.refresh(unsettledIn(stored, known)).then(() => undefined, unreadable);
    await reread();
    if (!error || (optional && error.phase !== "interrupted")) return { ...progress, readers: "fresh" };
    // The readers may be anywhere, so no way back can be trusted.
    const gaveUp =
      openSlots(known).length > 0 ? [...progress.gaveUp, "back" as const, "rollback" as const] : progress.gaveUp;
    return {
      ...progress,
      readers: "fresh",
      recovered: true,
      halted: "all",
      failures: [...progress.failures, error],
      gaveUp,
    };
  };
  const inspect = async ({ units, adopted }: Inspection, known: State): Promise<Progress> => {
    const before = stored.checkpoint;
    const generations = known.generations.filter(({ slot }) => units.includes(recordOf(known, slot)?.unit ?? slot));
    const urns = [...stored.managedIn(generations), ...adopted.filter((urn) => before.get(urn)?.custom)];
    const error = await driver.refresh(urns).then(() => undefined, unreadable);
    await reread();
    if (error) return { ...progress, halted: "all", failures: [...progress.failures, error] };
    const replan = urns.some((urn) => !isSameValue(before.get(urn)?.inputs, stored.checkpoint.get(urn)?.inputs));
    return { ...progress, replan, inspected: [...progress.inspected, ...units] };
  };

  let earlier: State | undefined;
  let waitedUntil = 0;
  const now = (): number => Math.max(driver.now(), waitedUntil);
  for (let idle = 0; ; idle++) {
    const skipped = intent.kind === "up" ? intent.goal.skipRetire : intent.skipRetire;
    const known = withCaches(asKnown(named(state), progress), stored, now(), { earlier, skipped });
    earlier = known;
    if (idle === idleLimit) progress = { ...progress, halted: "all", failures: [...progress.failures, circling] };
    const decision = idle < 2 * idleLimit ? next(intent, known, progress, driver.now()) : ({ kind: "end" } as const);
    const { moves } = progress;
    switch (decision.kind) {
      case "end": {
        const spared = stillSpared(known, progress).map(({ failure }) => failure);
        const declared = intent.kind === "up" ? intent.goal.units.flatMap(({ name }) => slotsOf(known, name)) : [];
        const stopped =
          progress.failures.length === 0
            ? leftStopped(
                named(state),
                declared,
                progress.gaveUp.some((what) => what === "retreat" || what === "repeat"),
              )
            : [];
        const failures = [...progress.failures, ...progress.retireFailures, ...spared, ...stopped];
        return {
          state: named(state),
          failures,
          stranded:
            stopped.length > 0 ||
            progress.gaveUp.includes("back") ||
            (progress.failures.length > 0 && isUnsettled(state, progress)),
          seen: progress.seen,
        };
      }
      case "replan": {
        const goal = await driver.plan(known).catch(refused);
        if ("phase" in goal) {
          progress = { ...progress, replan: false, halted: "all", failures: [...progress.failures, goal] };
          continue;
        }
        intent = { kind: "up", goal };
        progress = replanned(progress);
        continue;
      }
      case "refresh":
        progress = await refresh(decision.optional, known);
        break;
      case "inspect":
        progress = await inspect(decision, known);
        break;
      case "look":
        progress = await look(decision, known);
        break;
      default: {
        const cached = waitBefore(decision, known, now());
        if (cached) {
          const stop = await driver.outwait(cached.generations, cached.until - now()).catch(unreadable);
          if (stop) progress = { ...progress, failures: [...progress.failures, stop] };
          else waitedUntil = cached.until;
          continue;
        }
        const outcome: Outcome = { failures: [], stored: false };
        const result = await driver.execute(decision, known, (passDriver) =>
          sequencePass(decision, known, passDriver, outcome),
        );
        await reread();
        progress = advance(
          progress,
          decision,
          { ...outcome, ...result, again: result.again || outcome.again },
          named(state),
        );
      }
    }
    if (moves !== progress.moves && canonical(moves) !== canonical(progress.moves)) idle = 0;
    if (intent.kind !== "up" || progress.halted === "all") continue;
    const after = asKnown(named(state), progress);
    const isFirstRead =
      !progress.switch && intent.goal.units.some((unit) => missesDrain(unit, progress, stored, after));
    if (isFirstRead || (progress.failures.length === 0 && hasNewLoss(known, after)))
      progress = { ...progress, replan: true };
  }
}

/** Readers have been taken off a live generation or given a new member, and nothing has made that final or undone it. */
function isUnsettled({ ledger }: State, { gaveUp, failures }: Progress): boolean {
  const isHalfMade = gaveUp.includes("repeat") || gaveUp.includes("rollback");
  const records = Object.values(ledger.slots);
  return records.some(({ unit, live, switching, marks }) => {
    if (!switching) return false;
    if (isHalfMade && switching.shown) return true;
    if (live === undefined)
      return (
        switching.shown && switching.exposed.length > 0 && records.some((other) => other.unit === unit && other.live)
      );
    const { drained, exposed, paused, shown } = switching;
    const sharesReaders = Object.values(ledger.readers ?? {}).some(
      ({ units }) => units.length > 1 && units.includes(unit),
    );
    if (
      shown &&
      (sharesReaders || !marks[live]?.updating) &&
      failures.some((each) => each.phase === "switch" && each.unit === unit)
    )
      return true;
    // A member whose update in place has failed is meant to stay out of service.
    if (drained) return !marks[live]?.updating || exposed.some((number) => number !== live);
    return paused || (shown && shown.serve !== live);
  });
}

/** The plan took a fleet for unread, because no preview could see the `apply` that has since declared its first readers. */
function missesDrain(unit: UnitGoal, progress: Progress, stored: Stored, state: State): boolean {
  if (
    unit.isRead ||
    isHalted(progress, unit.name) ||
    new Set([...declaredSlots(unit), ...slotsOf(state, unit.name)]).size < 2
  )
    return false;
  const members = generationsOf(state, unit.name);
  return movesLeft(unit, progress).some(({ update }) => update.length > 0) && stored.readersOf(members).length > 0;
}

/** The plan counted on a generation that a refresh has just found to be lost. */
function hasNewLoss(before: State, after: State): boolean {
  return after.generations.some(
    ({ lost, slot, number }) => lost && recordOf(after, slot)?.live === number && !find(before, slot, number)?.lost,
  );
}

const circling: Failure = {
  phase: "program",
  message: "The stack is still changing after many updates.",
  fix: "Look for resources whose names differ each time the program runs.",
};

/** The run may have changed things already, so a plan that is refused now is its failure. */
function refused(error: unknown): Failure {
  if (!ChangeoverError.is(error) || error.exitCode !== 2) throw error;
  return { code: error.code, phase: "program", message: error.message, fix: error.fix, where: error.where };
}

function unreadable(error: unknown): Failure {
  if (!ChangeoverError.is(error) || error.exitCode !== 1) throw error;
  return {
    code: error.code,
    phase: error instanceof Interrupted ? "interrupted" : "resource",
    message: error.message,
    fix: error.fix,
  };
}
