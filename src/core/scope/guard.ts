// Stops a forward pass before it does something that the plan did not show.
import { translated } from "../addresses";
import { canonical, type Json, stringsIn } from "../data";
import { ChangeoverError } from "../errors";
import { compareFingerprints, phraseOf } from "../planning/differences";
import type { Seal } from "../records";
import { type Served, withFields } from "../served";
import { isChange, isProvided, mainStep, propertiesOf, type Registration, topProperty } from "../stack/update";
import { generationTypeOf, isBookkeeping, isPlain, isProvider, labelOf, nameOf, typeOf, types } from "../stack/urn";
import { holdsAsset, isPartlyUnknown, isSameValue } from "../stack/values";
import type { Scope, Setting } from "./scope";

/** The inputs that the plan knew, and that are something else now. */
function departures(planned: Registration, actual: Registration): string[] {
  const valuesOf = ({ inputs, trigger = null }: Registration): Record<string, Json> => ({
    ...inputs,
    replacementTrigger: trigger,
  });
  const [before, after] = [valuesOf(planned), valuesOf(actual)];
  return Object.keys({ ...before, ...after }).filter(
    (key) => !isPartlyUnknown(before[key] ?? null) && canonical(before[key]) !== canonical(after[key]),
  );
}

/** For a resource of a generation that the pass builds. */
export function guardOwn({ preview }: Setting, { built }: Scope, registration: Registration): void {
  const { urn, where } = registration;
  const build = built.get(generationTypeOf(urn) ?? "");
  if (!build || build.mode === "create" || !isProvided(registration) || isProvider(urn)) return;
  const planned = preview?.registrations.get(urn);
  if (!planned && build.mode !== "update" && build.mode !== "finish")
    throw surprise(build.id, `${nameOf(urn)} added`, where);
  const [key] = planned ? departures(planned, registration) : [];
  if (key !== undefined) throw surprise(build.id, `${nameOf(urn)}.${key} changed`, where);
}

export function guardPlain({ preview, stored, lessons }: Setting, registration: Registration): void {
  const { urn, where, reads, inputs } = registration;
  if (!preview || !isProvided(registration) || isProvider(urn)) return;
  const planned = preview.registrations.get(urn);
  const current = stored.checkpoint.get(urn);
  // A preview cannot run an `apply` on the outputs of a unit that changes.
  const wasHidden = registration.inApply && preview.units.some(({ moves }) => moves.length > 0);
  if (!planned && !current && !lessons.hasActed && !wasHidden) throw surprise(labelOf(urn), "it is new", where);
  const step = mainStep(preview.steps.get(urn));
  if (!planned || !current || !step) return;
  const listed = propertiesOf(step).map(topProperty);
  if (step.op === "create" || (isChange(step) && listed.length === 0)) return;
  // A preview can only guess at what comes from a unit, or from a resource that changes.
  const isOpen = (source: string): boolean =>
    !isPlain(source) ||
    isBookkeeping(source) ||
    isChange(mainStep(preview.steps.get(source))) ||
    [...preview.readers.values()].some((all) => all.has(source));
  // A value that is not the stored one and yet makes no diff may differ on every run, to no effect.
  const wasSteady = (key: string): boolean =>
    holdsAsset(inputs[key] ?? null) || isSameValue(planned.inputs[key], current.inputs?.[key]);
  const key = departures(planned, registration).find(
    (each) => !listed.includes(each) && each !== "replacementTrigger" && !reads[each]?.some(isOpen) && wasSteady(each),
  );
  if (key !== undefined && !registration.inApply) throw surprise(labelOf(urn), `${key} changed`, where);
}

/** Stops a reader from losing an input because a generation that still serves was built before `build` returned it. */
export function guardOutdated(
  { preview, stored }: Setting,
  { built, replayed }: Scope,
  registration: Registration,
): void {
  const current = stored.checkpoint.get(registration.urn);
  const isOutdated = (source: string): boolean => {
    const type = generationTypeOf(source) ?? "";
    return (
      typeOf(source) === types.seal &&
      !built.has(type) &&
      !replayed.some((each) => stored.placementOf(each).type === type) &&
      preview?.registrations.has(source) === true
    );
  };
  for (const [key, sources] of Object.entries(registration.reads))
    if (sources.some(isOutdated) && !registration.ignored.includes(key))
      refuseHole(registration, key, current?.inputs?.[key]);
}

/** Stands for a field of `build`'s result that a generation does not have. It never reaches a provider. */
export const missingField = "changeover:missing:7c1f0e6a";

/** The program may read any field that `build` returns today, and an older generation may lack some. */
export function withMissingFields(served: Served, { preview, state }: Setting): Served {
  const { fields = [] } = preview?.units.find(({ name }) => name === served.unit) ?? {};
  const { birth } = state.generations.find(({ id }) => id === served.id) ?? {};
  const known = translated(preview?.addedOutputs.get(birth?.name ?? ""), served.moved);
  const missing = Object.fromEntries(fields.map((field) => [field, missingField]));
  return { ...served, outputs: withFields(served.outputs, { ...missing, ...known }) };
}

export function lacksField(value: Json): boolean {
  return stringsIn(value).some((text) => text.includes(missingField));
}

/** The last check on what a provider is sent, whatever path it has taken. */
export function guardMissing(registration: Registration, overrides: Record<string, unknown> = {}): void {
  for (const [key, value] of Object.entries(registration.inputs))
    if (!(key in overrides) && lacksField(value)) refuseHole(registration, key, undefined);
}

export function hasHole(value: Json | undefined, before: Json | undefined): boolean {
  if (value === undefined || value === null) return before !== undefined && before !== null;
  const count = (item: Json | undefined): number =>
    JSON.stringify(item ?? "").match(/\bundefined\b|\bNaN\b|[[,]null\b/g)?.length ?? 0;
  return JSON.stringify(value).includes(missingField) || count(value) > count(before);
}

export function refuseHole({ urn, inputs, where }: Registration, key: string, before: Json | undefined): void {
  if (!hasHole(inputs[key], before)) return;
  throw new ChangeoverError(
    `${labelOf(urn)} would lose its ${key}: the program reads something that the generation it would move to does not return.`,
    {
      code: "plan-refused",
      fix: "Read a field that both generations have, or go back to the program that built that generation.",
      where,
    },
  );
}

/** Called before a generation is sealed again: by then, all its resources have been declared. */
export function guardComplete(
  { preview }: Setting,
  { built }: Scope,
  id: string,
  registered: Map<string, Registration>,
): void {
  const [type, build] = [...built].find(([, each]) => each.id === id) ?? [];
  if (build?.mode === "create" || build?.mode === "update") return;
  const missing = [...(preview?.registrations.values() ?? [])].find(
    (each) =>
      generationTypeOf(each.urn) === type && isProvided(each) && !isBookkeeping(each.urn) && !registered.has(each.urn),
  );
  if (missing) throw surprise(id, `${nameOf(missing.urn)} removed`, missing.where);
}

export function guardFingerprint(id: string, stored: Seal, current: Seal): void {
  const [difference] = compareFingerprints(stored.fingerprint, current.fingerprint);
  if (difference) throw surprise(id, phraseOf(difference), undefined);
}

export function surprise(what: string, difference: string, where: string | undefined): ChangeoverError {
  return new ChangeoverError(`${what} is not what it was in the plan (${difference}), so it was left as it is.`, {
    code: "plan-refused",
    fix: "Run again. If the value differs each time that the program runs, make it stable, or list it in ignoreChanges.",
    where,
  });
}
