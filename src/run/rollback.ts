import { converge } from "../core/converge";
import { ChangeoverError } from "../core/errors";
import { rollbackTargets } from "../core/next";
import { liveIn, recordOf } from "../core/state";
import type { Result, UnitChange } from "./events";
import { locked } from "./locked";
import type { RunOptions } from "./options";
import { approved, startOf } from "./up";

export function rollback(names: string[], options: RunOptions): Promise<Result> {
  return locked(options, `rollback ${names.join(" ")}`, async (world) => {
    const { context } = world;
    const start = await startOf(world);
    const { state } = start;
    const slots: Record<string, number> = {};
    for (const name of names) {
      const named = new Set(world.named([name], "rollback", state).map(({ slot }) => slot));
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
    const left = state.generations.filter(({ slot, number }) => number > (slots[slot] ?? number)).map(({ id }) => id);
    const warnings = state.generations
      .filter((generation) => liveIn(state, generation.slot) === generation && !(generation.slot in slots))
      .flatMap(({ id, uses }) =>
        uses
          .filter((used) => left.includes(used))
          .map((used) => `${id} was built from ${used}, and goes on using it. Roll both back together.`),
      );
    if (
      !(await approved(world, {
        stack: context.stack.name,
        units,
        resources: [],
        cleanup: [],
        warnings,
        hasChanges: true,
      }))
    )
      return undefined;
    const skipRetire = world.named(options.skipRetire, "--skip-retire", state).map(({ id }) => id);
    const rolledBack = [...new Set([...(state.ledger.rolledBack ?? []), ...Object.keys(slots)])];
    const noted = { ...start, state: { ...state, ledger: { ...state.ledger, rolledBack } } };
    return converge(world, { kind: "rollback", slots, keepFailed: options.keepFailed ?? false, skipRetire }, noted);
  });
}
