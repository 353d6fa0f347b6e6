import { converge, type Ending } from "../../core/converge";
import { ChangeoverError } from "../../core/errors";
import { urnsAround } from "../../core/evidence";
import { followed } from "../../core/forward";
import type { ForcedRebuild } from "../../core/goal";
import { mayHold } from "../../core/hand-over";
import { dataOf, keptDataWarning } from "../../core/holders";
import { type Intent, next } from "../../core/next";
import { refusePulling } from "../../core/planning/hand-over-refusals";
import { freshProgress } from "../../core/progress";
import type { Ledger } from "../../core/records";
import { leftByRollback, rollbackTargets } from "../../core/rollback";
import { liveIn, recordOf, type State } from "../../core/state";
import type { Context } from "../context";
import type { Result, UnitChange } from "../events";
import { locked } from "../journal/locked";
import { rehearse } from "../pass/rehearse";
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
  const readers = goal.units.filter((unit) => !unit.members && followed(unit).some((name) => names.includes(name)));
  return plan.units.filter(({ unit, action }) => action === "update" && readers.some(({ name }) => name === unit));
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
  const skipRetire = driver.named(options.skipRetire, "--skip-retire", state).map(({ id }) => id);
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
  const setting = { state, stored, preview: driver.prepared?.preview, lessons: driver.lessons };
  const resources = pass.kind === "settle" ? await rehearse(context, { ...setting, pass }) : [];
  const plan = { stack: context.stack.name, units, resources, cleanup: [], pauses, warnings, hasChanges: true };
  if (!(await approved(driver, plan))) return undefined;
  const noted = { ...start, stored, state: { ...state, ledger: healing?.marked(undone.ledger) ?? undone.ledger } };
  return converge(driver, { ...intent, followers }, noted);
}

export function rollback(context: Context, names: string[]): Promise<Result> {
  return locked(context, `rollback ${names.join(" ")}`, (driver) => goBack(driver, names));
}
