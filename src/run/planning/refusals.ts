// Plans that could not keep the promises. They are refused before anything changes.
import { ChangeoverError } from "../../core/errors";
import {
  generationTypeOf,
  isBookkeeping,
  isDefaultProvider,
  isProvider,
  labelOf,
  providerUrn,
} from "../../core/stack/urn";
import { type Generation, liveIn, type State } from "../../core/state";
import type { EngineStep } from "../../pulumi/engine-events";
import type { Stored } from "../../pulumi/stored";
import type { Preview } from "./preview";
import { propertiesOf, type Verdict } from "./verdict";

export function deletesFirst(steps: EngineStep[]): boolean {
  return steps[0]?.op === "delete-replaced" && steps.some(({ op }) => op === "create-replacement");
}

export function refuseProtected(
  stored: Stored,
  going: Generation[],
  whereOf: (urn: string) => string | undefined = () => undefined,
): void {
  for (const generation of going) {
    const guarded = stored.placementOf(generation).resources.filter(({ protect }) => protect);
    const first = guarded.find(({ urn }) => !isBookkeeping(urn)) ?? guarded[0];
    if (!first) continue;
    throw new ChangeoverError(`${labelOf(first.urn)} is protected, and this would delete it with ${generation.id}.`, {
      fix: generation.seal
        ? "Remove `protect` and run `up` with no other change first. If it must outlive the servers, move it out of the unit."
        : `It never served, so release it: pulumi state unprotect '${first.urn}'`,
      where: whereOf(first.urn),
    });
  }
}

/** A variable that `build` assigns would carry an unverified generation's outputs past the gate. */
function refuseLeaks(registrations: Preview["registrations"]): void {
  for (const { urn, managed, reads, where } of registrations.values()) {
    const isHidden = (read: string): boolean =>
      !isBookkeeping(read) && (generationTypeOf(read) ?? generationTypeOf(urn)) !== generationTypeOf(urn);
    const source = managed ? reads.find(isHidden) : undefined;
    if (!source) continue;
    throw new ChangeoverError(
      `${labelOf(urn)} reads ${labelOf(source)} from inside a unit, without waiting for it to be verified.`,
      {
        fix: "Return the value from build, and read it from the unit's outputs.",
        where,
      },
    );
  }
}

export function refuseUnsafe(preview: Preview, stored: Stored, verdicts: Map<string, Verdict>): void {
  const { units, state, steps, registrations } = preview;
  const whereOf = (urn: string): string | undefined => registrations.get(urn)?.where;
  refuseLeaks(registrations);
  const updated = units.flatMap(({ moves }) => moves).flatMap(({ update }) => update);
  for (const slot of updated) {
    const urn = verdicts.get(slot)?.replaced;
    if (!urn) continue;
    throw new ChangeoverError(
      `${slot} is updated in place, but its provider can only change ${labelOf(urn)} by replacing it.`,
      {
        fix: `Undo that change. \`changeover replace '${slot}'\` builds a new server, and deletes this one with all that is on it.`,
        where: whereOf(urn),
      },
    );
  }

  const staying = units
    .flatMap(({ slots }) => slots)
    .flatMap(
      ({ slot, matches }) =>
        (updated.includes(slot)
          ? liveIn(state, slot)
          : state.generations.find((g) => g.slot === slot && g.number === matches)) ?? [],
    );
  refuseProtected(
    stored,
    state.generations.filter((generation) => !staying.includes(generation)),
    whereOf,
  );

  const settled = new Set(stored.urnsOf(staying));
  for (const [urn, [step]] of steps) {
    const from = step?.old?.urn;
    if (generationTypeOf(urn) || !from || !generationTypeOf(from) || settled.has(from)) continue;
    throw new ChangeoverError(`${labelOf(urn)} would be taken out of a generation that is not staying as it is.`, {
      fix: "Move it out in a run that changes nothing else. To leave changeover altogether, apply this program with `pulumi up`.",
      where: whereOf(urn),
    });
  }

  refuseDeletingFirst(preview, stored);
  refuseReplacingProvider(preview, stored);
}

/** A verified generation that depends on this resource. */
function userOf(urn: string, { generations }: State, stored: Stored): Generation | undefined {
  const dependents = stored.checkpoint.withDependents([urn]);
  return generations.find(
    (generation) => generation.seal && stored.urnsOf([generation]).some((own) => dependents.has(own)),
  );
}

function refuseDeletingFirst({ state, steps, registrations }: Preview, stored: Stored): void {
  for (const [urn, list] of steps) {
    const user = !generationTypeOf(urn) && deletesFirst(list) && userOf(list[0]?.old?.urn ?? urn, state, stored);
    if (!user) continue;
    throw new ChangeoverError(
      `${labelOf(urn)} would be deleted before its replacement exists, and ${user.id} depends on it.`,
      {
        fix: "Set deleteBeforeReplace: false and give it a new name, or declare its replacement beside it under another name.",
        where: registrations.get(urn)?.where,
      },
    );
  }
}

/** The provider that this step shows is being replaced. Default providers have no steps of their own to show it. */
function replacedProvider(step: EngineStep): string | undefined {
  if (step.op !== "replace") return undefined;
  if (isProvider(step.urn)) return step.old?.urn;
  const [before, after] = [providerUrn(step.old?.provider ?? ""), providerUrn(step.new?.provider ?? "")];
  return propertiesOf(step).includes("provider") && isDefaultProvider(before) && isDefaultProvider(after)
    ? before
    : undefined;
}

/** The engine cannot leave a resource out of an update once its provider waits to be deleted, so nothing could be held. */
function refuseReplacingProvider({ state, steps, registrations }: Preview, stored: Stored): void {
  for (const urn of new Set([...steps.values()].flat().flatMap((step) => replacedProvider(step) ?? []))) {
    const user = !generationTypeOf(urn) && userOf(urn, state, stored);
    if (!user) continue;
    throw new ChangeoverError(`${labelOf(urn)} would be replaced, and that would leave no way back to ${user.id}.`, {
      fix: isDefaultProvider(urn)
        ? "Put its configuration back, and give the new settings to an explicit provider."
        : "Give the provider a new name along with its new settings. The old one then stays for as long as it is needed.",
      where: registrations.get(urn)?.where,
    });
  }
}
