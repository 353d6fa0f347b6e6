import { converge, type Ending } from "../../core/converge";
import { ChangeoverError } from "../../core/errors";
import { followed } from "../../core/forward";
import { rollbackTargets } from "../../core/next";
import { liveIn, recordOf, type State } from "../../core/state";
import type { Context } from "../context";
import type { Result, UnitChange } from "../events";
import { locked } from "../journal/locked";
import type { ForcedRebuild } from "../planning/verdict";
import type { PulumiStackDriver } from "../stack-driver";
import { approved, startOf } from "./up";

/** The units that are updated in place and read these slots. A preview that treats the slots as changing finds them. */
async function followersOf(driver: PulumiStackDriver, state: State, slots: string[]): Promise<UnitChange[]> {
  const moving = state.generations.filter(({ slot }) => slots.includes(slot)).map(({ id }) => id);
  const isRead = state.generations.some(
    ({ id, uses }) => !moving.includes(id) && uses.some((used) => moving.includes(used)),
  );
  if (!isRead) return [];
  const forced = new Map(
    moving.map((id): [string, ForcedRebuild] => [id, { reason: "replace", why: "rollback requested" }]),
  );
  // Going back must not depend on a look-up, nor apply what one would find.
  Object.assign(driver.context.watched, state.ledger.watched);
  driver.prepared = await driver.prepare(state, { params: state.ledger.params, forced, probes: false });
  const { goal, plan } = driver.prepared;
  const names = slots.map((slot) => recordOf(state, slot)?.unit);
  const readers = goal.units.filter((unit) => !unit.members && followed(unit).some((name) => names.includes(name)));
  return plan.units.filter(({ unit, action }) => action === "update" && readers.some(({ name }) => name === unit));
}

async function goBack(driver: PulumiStackDriver, names: string[]): Promise<Ending | undefined> {
  const { context } = driver;
  const { options } = context;
  const start = await startOf(driver);
  const { state } = start;
  const slots: Record<string, number> = {};
  for (const name of names) {
    const named = new Set(driver.named([name], "rollback", state).map(({ slot }) => slot));
    const targets = [...named].flatMap((slot) =>
      Object.entries(rollbackTargets(state, recordOf(state, slot)?.unit ?? slot)).filter(([key]) => key === slot),
    );
    if (targets.length === 0) {
      throw new ChangeoverError(`${name} has no earlier generation to go back to.`, {
        fix: 'Revert the program and run `changeover up`. With keepPrevious: "1h" on the unit, the next switch leaves one.',
      });
    }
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
  if (
    !(await approved(driver, {
      stack: context.stack.name,
      units,
      resources: [],
      cleanup: [],
      warnings,
      hasChanges: true,
    }))
  )
    return undefined;
  const skipRetire = driver.named(options.skipRetire, "--skip-retire", state).map(({ id }) => id);
  const rolledBack = [...new Set([...(state.ledger.rolledBack ?? []), ...Object.keys(slots)])];
  const noted = { ...start, state: { ...state, ledger: { ...state.ledger, rolledBack } } };
  return converge(
    driver,
    { kind: "rollback", slots, followers, keepFailed: options.keepFailed ?? false, skipRetire },
    noted,
  );
}

export function rollback(context: Context, names: string[]): Promise<Result> {
  return locked(context, `rollback ${names.join(" ")}`, (driver) => goBack(driver, names));
}
