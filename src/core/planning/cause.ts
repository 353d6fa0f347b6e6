// Why a provider wants to change a resource of a sealed generation.
import { mapValues } from "../data";
import type { Marks } from "../records";
import { declaredIn, sealedAs } from "../stack/contents";
import type { Stored } from "../stack/stored";
import { type EngineStep, type Exchange, mainStep, propertiesOf, topProperty } from "../stack/update";
import { labelOf, nameOf, providerUrn } from "../stack/urn";
import { checksum, isSameValue } from "../stack/values";
import type { PlanRequest } from "./request";

/**
 * - `edit`: the program describes something else.
 * - `outside`: the program is the same, and the cloud or the provider's settings have changed.
 * - `spurious`: nothing is known to have changed, so a new generation would most likely show the same diff.
 */
export type Cause = "edit" | "outside" | "spurious";

/** Such as "vm.size", or just "vm" if the provider names no property. */
export function pathsOf(step: EngineStep): string[] {
  const paths = propertiesOf(step).map((property) => `${nameOf(step.urn)}.${property}`);
  return paths.length > 0 ? paths : [nameOf(step.urn)];
}

export function causeOf(
  step: EngineStep,
  exchange: Exchange,
  stored: Stored,
  request: PlanRequest,
  marks: Marks,
): Cause {
  const registration = exchange.registrations.get(step.urn);
  const resource = stored.checkpoint.get(step.old?.urn ?? "");
  const sealed = sealedAs(stored.placementAround(step.urn)?.contents, resource);
  const properties = propertiesOf(step).map(topProperty);
  if (!registration || !resource || !sealed || properties.includes("provider")) return "edit";
  if (registration.replaceWith.some((urn) => mainStep(exchange.steps.get(urn))?.op === "replace")) return "edit";
  const differ = (before: Record<string, string>, after: Record<string, string>): boolean =>
    Object.keys({ ...before, ...after }).some(
      (key) => before[key] !== after[key] && !registration.ignored.includes(key) && key !== "__defaults",
    );
  const checked = mapValues(step.new?.inputs ?? {}, checksum);
  const inputsMoved = differ(mapValues(step.old?.inputs ?? {}, checksum), checked);
  if (sealed.declared) {
    // A trigger that is added or removed does not fire.
    const { replacementTrigger: before, ...was } = sealed.declared;
    const { replacementTrigger: after, ...is } = declaredIn(registration);
    if (differ(was, is) || (before && after && before !== after)) return "edit";
  } else {
    // A seal of format 1 has no checksums, and the engine's events hide secrets.
    const edited = properties.some(
      (key) => key in registration.inputs && !isSameValue(registration.inputs[key], resource.inputs?.[key]),
    );
    if (inputsMoved || edited || registration.trigger !== undefined) return "edit";
  }

  if (pathsOf(step).every((path) => marks.unexplained?.includes(path))) return "spurious";
  const isOtherVersion = providerUrn(step.old?.provider ?? "") !== providerUrn(step.new?.provider ?? "");
  if (sealed.checked && !isOtherVersion && differ(sealed.checked, checked)) return "outside";
  const before = request.beforeRefresh?.get(resource.urn);
  if (!before) return "spurious";
  const watched = properties.length > 0 ? properties : Object.keys(registration.inputs);
  const drifted = watched.some((key) => !isSameValue(before.outputs?.[key], resource.outputs?.[key]));
  return drifted || inputsMoved ? "outside" : "spurious";
}

export function spuriousWarning(step: EngineStep, id: string, { registrations }: Exchange, refreshed: boolean): string {
  const where = registrations.get(step.urn)?.where;
  const properties = propertiesOf(step);
  const list = JSON.stringify(properties.length > 0 ? properties : ["*"]).replaceAll(",", ", ");
  return (
    `The provider of ${labelOf(step.urn)}${where ? ` (${where})` : ""} shows a diff${properties.length > 0 ? ` in ${properties.join(", ")}` : ""}, ` +
    `and the program has not changed it, so ${id} is left as it is. If the provider does that on every run, add ignoreChanges: ${list}. ` +
    `If it was changed in the cloud, \`changeover ${refreshed ? "replace" : "up --refresh"}\` puts it right.`
  );
}
