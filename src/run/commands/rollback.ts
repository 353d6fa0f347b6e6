import { baselineWith, liveGenerations } from "../../core/baseline";
import { converge, type Ending } from "../../core/converge";
import { ChangeoverError } from "../../core/errors";
import { urnsAround } from "../../core/evidence";
import { followed } from "../../core/forward";
import type { ForcedRebuild } from "../../core/goal";
import { mayHold } from "../../core/hand-over";
import { dataOf, keptDataWarning } from "../../core/holders";
import { type Intent, next } from "../../core/next";
import type { Pass } from "../../core/pass";
import type { ResourceChange } from "../../core/plan";
import { refusePulling } from "../../core/planning/hand-over-refusals";
import { freshProgress } from "../../core/progress";
import type { Ledger } from "../../core/records";
import { leftByRollback, rollbackTargets } from "../../core/rollback";
import { editsInApply } from "../../core/scope/settled-inputs";
import { liveIn, openSlots, recordOf, type State } from "../../core/state";
import type { Context } from "../context";
import type { Result, UnitChange } from "../events";
import { locked } from "../journal/locked";
import { rehearse } from "../pass/rehearse";
import { previewProgram } from "../planning/preview";
import { undoReleases } from "../planning/undo";
import type { PulumiStackDriver } from "../stack-driver";
import { approved, startOf } from "./up";

/** The units that are updated in place and read these slots. A preview that treats the slots as changing finds them. */
async function followersOf(driver: PulumiStackDriver, state: State, slots: string[]): Promise<UnitChange[]> {
  const moving = state.generations.filter(({ slot }) => slots.includes(slot)).map(({ id }) => id);
  const forced = new Map(
    moving.map((id): [string, ForcedRebuild] => [id, { reason: "replace", why: "rollback requested" }]),
  );
  const isRead = state.generations.some(
    ({ id, uses }) => !moving.includes(id) && uses.some((used) => moving.includes(used)),
  );
  driver.prepared = await driver.tryPlan(state, forced, isRead);
  if (!driver.prepared) return [];
  const { goal, plan } = driver.prepared;
  const names = slots.map((slot) => recordOf(state, slot)?.unit);
  const readers = goal.units.filter(
    (unit) => !unit.members && !liveIn(state, unit.name)?.lost && followed(unit).some((name) => names.includes(name)),
  );
  return plan.units.filter(({ unit, action }) => action === "update" && readers.some(({ name }) => name === unit));
}

/**
 * What the pass does to plain resources. Where that may be an `apply`'s doing, a preview on the live generations tells
 * the program's edits from what the move itself changes.
 */
async function readerChanges(driver: PulumiStackDriver, state: State, pass: Pass): Promise<ResourceChange[]> {
  const { context, stored, lessons } = driver;
  const setting = { pass, state, stored, preview: driver.prepared?.preview, lessons };
  const changes = await rehearse(context, setting);
  const inApply = stored.declaredInApply();
  // A switch that an earlier run left open is repeated first, whichever unit's it is.
  const repeats = inApply.size > 0 && openSlots(state).length > 0;
  if (!repeats && !changes.some(({ urn, action }) => action === "create" || inApply.has(urn))) return changes;
  const { params, watched } = state.ledger;
  const pinned = { baseline: baselineWith(state, watched, liveGenerations(state)), unsettled: [] };
  const known = { ...context.watched };
  // Going back must not depend on a program that works.
  const asItIs = await previewProgram(context, stored, state, {
    params,
    forced: new Map(),
    probes: false,
    pinned,
  }).catch((error) => (ChangeoverError.is(error) && error.exitCode === 2 ? undefined : Promise.reject(error)));
  context.watched = known;
  for (const [urn, keys] of asItIs ? editsInApply(asItIs, stored) : []) lessons.edits.set(urn, keys);
  return lessons.edits.size > 0 ? rehearse(context, setting) : changes;
}

/** Each unit returns in batches as large as those of its strategy, or one member at a time if the program cannot say. */
function batchesOf({ prepared }: PulumiStackDriver, changes: UnitChange[]): Record<string, number> {
  const sizeOf = (unit: string): number => {
    const { moves = [] } = prepared?.goal.units.find(({ name }) => name === unit) ?? {};
    return Math.max(1, ...moves.map(({ replace }) => replace.length));
  };
  return Object.fromEntries(changes.map(({ unit }) => [unit, sizeOf(unit)]));
}

function nothingToReturnTo(name: string, state: State, slots: Set<string>): ChangeoverError {
  const lost = state.generations.find((generation) => slots.has(generation.slot) && generation.lost);
  return new ChangeoverError(
    `${name} has no earlier generation to go back to${lost ? `: ${lost.id} has lost ${lost.lost?.join(", ")}` : ""}.`,
    {
      code: "not-found",
      fix: `Revert the program and run \`changeover up\`.${lost ? "" : ' With keepPrevious: "1h" on the unit, the next switch leaves one.'}`,
    },
  );
}

/** The watcher's say in a rollback. `notices` gets what a person should know of it. */
interface Healing {
  skips: boolean;
  notices: string[];
  marked(ledger: Ledger): Ledger;
}

export async function goBack(
  driver: PulumiStackDriver,
  names: string[],
  healing?: Healing,
): Promise<Ending | undefined> {
  const { context } = driver;
  const { options } = context;
  const start = await startOf(driver);
  if (!options.refresh) {
    const named = driver.named(names, "rollback", start.state).map(({ slot }) => slot);
    await driver.refresh(urnsAround(start.stored, start.state, named));
  }
  const stored = options.refresh ? start.stored : await driver.read();
  const { state } = stored;
  const slots: Record<string, number> = {};
  for (const name of names) {
    const named = new Set(driver.named([name], "rollback", state).map(({ slot }) => slot));
    const targets = [...named].flatMap((slot) =>
      Object.entries(rollbackTargets(state, recordOf(state, slot)?.unit ?? slot)).filter(([key]) => key === slot),
    );
    if (targets.length === 0) throw nothingToReturnTo(name, state, named);
    Object.assign(slots, Object.fromEntries(targets));
  }
  const units = Object.entries(slots).map(([slot, to]): UnitChange => {
    const { unit = slot, member, switching, live } = recordOf(state, slot) ?? {};
    return {
      unit,
      member,
      action: "return",
      from: switching?.exposed.findLast((number) => number !== to) ?? live,
      to,
      why: ["rollback requested"],
    };
  });
  const updates = await followersOf(driver, state, Object.keys(slots));
  const followers = updates.map(({ unit }) => unit);
  units.push(...updates);
  const left = state.generations.filter(({ slot, number }) => number > (slots[slot] ?? number)).map(({ id }) => id);
  const warnings = state.generations
    .filter((generation) => liveIn(state, generation.slot) === generation && !(generation.slot in slots))
    .filter(({ slot }) => !followers.includes(slot))
    .flatMap(({ id, uses }) =>
      uses
        .filter((used) => left.includes(used))
        .map((used) => `${id} was built from ${used}, and goes on using it. Roll both back together.`),
    );
  const skipRetire = driver.skipped(state);
  const deleteData = driver.namedData(state);
  const assumeStopped = driver.assumedStopped(state);
  const leaving = state.generations.filter(({ id }) => leftByRollback(state, slots).includes(id));
  refusePulling(state, stored, leaving, driver.stoppedNames(state));
  const pauses = leaving.filter((each) => mayHold(state.ledger, each)).map(({ slot }) => slot);
  for (const generation of state.generations.filter(({ id }) => left.includes(id))) {
    if (dataOf(state, generation) && !deleteData.includes(generation.birth.name))
      warnings.push(keptDataWarning(state, generation, generation.id));
  }
  const intent: Intent = {
    kind: "rollback",
    slots,
    keepFailed: options.keepFailed ?? false,
    deleteData,
    skipRetire,
    assumeStopped,
  };
  const undone = await undoReleases(driver, state, slots, healing?.skips ?? true);
  for (const list of [warnings, healing?.notices]) list?.push(...undone.notices);
  const pass = next(intent, state, { ...freshProgress(), recovered: true, swept: true }, driver.now());
  const resources = pass.kind === "settle" ? await readerChanges(driver, state, pass) : [];
  const plan = { stack: context.stack.name, units, resources, cleanup: [], pauses, warnings, hasChanges: true };
  if (!(await approved(driver, plan))) return undefined;
  const noted = { ...start, stored, state: { ...state, ledger: healing?.marked(undone.ledger) ?? undone.ledger } };
  return converge(driver, { ...intent, followers, batches: batchesOf(driver, units) }, noted);
}

export function rollback(context: Context, names: string[]): Promise<Result> {
  return locked(context, `rollback ${names.join(" ")}`, (driver) => goBack(driver, names));
}
