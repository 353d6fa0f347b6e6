// `--target`: a run that changes some plain resources, and nothing else.
import { ChangeoverError } from "../errors";
import type { Goal } from "../goal";
import { Targets } from "../scope/patterns";
import { reach } from "../stack/checkpoint";
import type { Stored } from "../stack/stored";
import { mainStep } from "../stack/update";
import { isBookkeeping, isPlain, isProvider, labelOf, nameOf } from "../stack/urn";
import type { Preview } from "./request";

function refusal(message: string, fix: string): ChangeoverError {
  return new ChangeoverError(message, { code: "plan-refused", fix });
}

export function withTargets(goal: Goal, preview: Preview, stored: Stored, targets: string[]): Goal {
  const { steps, registrations, state } = preview;
  const open = Object.keys(state.ledger.slots).find((slot) => state.ledger.slots[slot]?.switching);
  if (open)
    throw refusal(
      `--target cannot be used while a switch of ${open} is not settled.`,
      "Settle it first, with `changeover up`, `promote` or `discard`.",
    );

  const all = [...new Set([...registrations.keys(), ...stored.checkpoint.resources.map(({ urn }) => urn)])];
  const only = targets.flatMap((target) => {
    const pattern = new Targets([target]);
    const found = all.filter((urn) => urn === target || nameOf(urn) === target || pattern.has(urn));
    const plain = found.filter((urn) => isPlain(urn) && !isBookkeeping(urn));
    if (plain.length > 0) return plain;
    if (found.length > 0)
      throw refusal(
        `--target ${target} is a unit or part of one, and a unit changes only as a whole.`,
        "Run `changeover up`, or `changeover replace UNIT`.",
      );
    throw new ChangeoverError(`--target ${target} is no resource of the program or the stack.`, {
      code: "not-found",
      fix: "Give its name, or its URN as `pulumi stack --show-urns` prints it.",
    });
  });

  const isNew = (urn: string): boolean => mainStep(steps.get(urn))?.op === "create" && !isProvider(urn);
  const needed = reach(only, (urn) => registrations.get(urn)?.needs.filter(isNew) ?? []);
  const components = [...needed].filter((urn) => isPlain(urn) && registrations.get(urn)?.kind === "component");
  const missing = [...needed].find((urn) => !only.includes(urn) && !components.includes(urn));
  if (missing)
    throw refusal(
      `A target needs ${isPlain(missing) ? labelOf(missing) : "a unit"}, which does not exist yet.`,
      isPlain(missing) ? `Add --target '${missing}'.` : "Run `changeover up` first.",
    );
  const dropped = stored.undeclaredIn(preview).filter((urn) => only.includes(urn));
  const user = [...stored.checkpoint.withDependents(dropped)].find((urn) => !only.includes(urn));
  if (user)
    throw refusal(
      `A target would be deleted, and ${labelOf(user)} depends on it.`,
      "Target that too, or run `changeover up`.",
    );
  return {
    ...goal,
    only: [...new Set([...only, ...components])],
    aside: { units: goal.units.map(({ name }) => name), resources: [] },
  };
}
