// Tells when an update would store nothing new, so that the survey was all the work there is.
import { canonical, type Json } from "../../core/data";
import type { Goal } from "../../core/goal";
import { types } from "../../program/protocol";
import { needsOf, type StoredResource } from "../../pulumi/checkpoint";
import type { EngineStep } from "../../pulumi/engine-events";
import type { Registration } from "../../pulumi/registration";
import { exportedToWire } from "../../pulumi/secrets";
import type { Stored } from "../../pulumi/stored";
import { generationTypeOf, isDefaultProvider, typeOf } from "../../pulumi/urn";
import type { Proposal } from "../world";

function isAsStored(registration: Registration, stored: StoredResource | undefined): boolean {
  if (!stored || !registration.options) return false;
  const { protect, retainOnDelete } = registration.options;
  const sorted = (urns: string[]): string => canonical(urns.filter((urn) => !isDefaultProvider(urn)).sort());
  const outputs: Json = exportedToWire(stored.outputs ?? {});
  return (
    protect === (stored.protect ?? false) &&
    retainOnDelete === (stored.retainOnDelete ?? false) &&
    canonical(registration.options.lasting) === canonical(lastingOptionsOf(stored)) &&
    sorted(registration.needs) === sorted(needsOf(stored)) &&
    (registration.outputs === undefined || canonical(registration.outputs) === canonical(outputs))
  );
}

function lastingOptionsOf({ additionalSecretOutputs = [], ignoreChanges = [] }: StoredResource): string[][] {
  return [additionalSecretOutputs.toSorted(), ignoreChanges.toSorted()];
}

function changesNothing({ op, urn, old, new: current }: EngineStep): boolean {
  // A survey leaves out the ledger and the generations that it does not compare, and the plan accounts for those.
  if (op === "delete" || op === "discard") return typeOf(urn) === types.ledger || generationTypeOf(urn) !== undefined;
  const essence = (state: EngineStep["old"]): string => canonical([state?.urn, state?.provider, state?.inputs]);
  return op === "same" && essence(old) === essence(current);
}

export function isQuiet({ plan, survey, goal }: Proposal, { checkpoint, state }: Stored): boolean {
  const values = ({ params, watched, bases }: Pick<Goal, "params" | "watched" | "bases">): string =>
    canonical([params, watched, bases]);
  return (
    !plan.hasChanges &&
    !survey.askedIfPreview &&
    !state.ledger.rolledBack &&
    values(goal) === values(state.ledger) &&
    state.generations.every(({ slot }) => !state.ledger.slots[slot]?.switching) &&
    [...survey.steps.values()].flat().every(changesNothing) &&
    [...survey.registrations].every(([urn, registration]) => isAsStored(registration, checkpoint.get(urn)))
  );
}
