// The old and new values behind a plan, for `--diff`.
import { canonical, isRecord, type Json, mapValues, own, secretKey, unknownValue } from "../../core/data";
import type { ValueChange, ValueChanges } from "../../core/plan";
import { compareFingerprints, isWithin, orderPath } from "../../core/planning/differences";
import type { Seal } from "../../core/records";
import { type EngineStep, isChange, mainStep, propertiesOf, topProperty } from "../../core/stack/update";
import { generationTypeOf, isBookkeeping, nameOf } from "../../core/stack/urn";
import { blinded, checksum, isAsset, isPartlyUnknown, isSameValue } from "../../core/stack/values";
import { liveIn, slotOf } from "../../core/state";
import { childPath } from "../../format/fingerprint";
import type { Redactor } from "../../steps/redact";
import { addShown, changesBetween, maskedText, type ShownValues, unknownText } from "../../steps/shown-values";
import type { PreparedPlan } from "../stack-driver";

/** From the marks of Pulumi's events to our own. */
function dataOf(value: Json): Json {
  if (value === maskedText) return { [secretKey]: null };
  if (Array.isArray(value)) return value.map(dataOf);
  if (!isRecord(value)) return isPartlyUnknown(value) ? unknownValue : value;
  if (isAsset(value)) return `asset ${String(value.hash ?? checksum(value)).slice(0, 7)}`;
  return mapValues(Object.fromEntries(Object.entries(value).filter(([key]) => !key.startsWith("__"))), dataOf);
}

function compared(path: string, key: string, values: (Json | undefined)[], redactor: Redactor): ValueChange[] {
  const [before = {}, after = {}] = values.map((value) => {
    const shown: ShownValues = {};
    addShown(shown, path, dataOf(value ?? null), redactor, key);
    return shown;
  });
  return changesBetween(before, after, redactor);
}

function secretChange(path: string): ValueChange {
  return { path, kind: "changed", before: maskedText, after: maskedText };
}

/** The engine's events are the source, since only they know what a provider's schema makes secret. */
export function propertyChanges(step: EngineStep, prefix: string, redactor: Redactor): ValueChange[] {
  const [old, current] = [step.op === "create" ? undefined : step.old, step.new];
  const named = [...new Set(propertiesOf(step).map(topProperty))];
  const keys = old && named.length > 0 ? named : Object.keys({ ...old?.inputs, ...current?.inputs });
  return keys
    .filter((key) => !key.startsWith("__"))
    .flatMap((key): ValueChange[] => {
      const path = childPath(prefix, key).replace(/^\./, "");
      const [was, is, inCloud] = [old?.inputs, current?.inputs, old?.outputs].map((values) => own(values ?? {}, key));
      const isSecret = [inCloud, own(current?.outputs ?? {}, key)].includes(maskedText);
      const hidden = (value: Json | undefined): Json | undefined =>
        isSecret && value !== undefined ? maskedText : value;
      const edits = compared(path, key, [hidden(was), hidden(is)], redactor);
      if (edits.length > 0 || !named.includes(key)) return edits;
      // The inputs look the same. So a secret has changed, or the cloud has.
      if (isSecret || canonical(is).includes(maskedText)) return [secretChange(path)];
      const drift = compared(path, key, [inCloud, is], redactor);
      return drift.length > 0 ? drift : [{ path, kind: "changed" }];
    });
}

function resourceChanges(steps: EngineStep[], redactor: Redactor): ValueChange[] {
  return steps.flatMap((step): ValueChange[] =>
    step.op === "delete"
      ? [{ path: nameOf(step.urn), kind: "removed" }]
      : propertyChanges(step, nameOf(step.urn), redactor),
  );
}

export function sealChanges(before: Seal | undefined, after: Seal, redactor: Redactor): ValueChange[] {
  const shown = (after.shown ?? {}) as ShownValues;
  const differences = before ? compareFingerprints(before.fingerprint, after.fingerprint) : [];
  const isValue = (path: string): boolean => isWithin(path, "inputs") || isWithin(path, "provision");
  const bare = differences.map(({ path, kind }): ValueChange => {
    return { path: redactor.redact(path), kind: kind === "added" || kind === "removed" ? kind : "changed" };
  });
  const files = bare.filter(({ path }) => !isValue(path));
  if (before && !before.shown) {
    const today = changesBetween({}, shown, redactor);
    const values = bare.flatMap((change) => {
      const within = today.filter(({ path }) => isWithin(path, change.path));
      return within.length > 0 ? within.map((each) => ({ ...each, kind: change.kind })) : change;
    });
    return [...values.filter(({ path }) => isValue(path)), ...files];
  }
  const changes = changesBetween((before?.shown ?? {}) as ShownValues, shown, redactor);
  // These would only repeat that a step has come or gone.
  const steps = changes.filter(({ path, kind }) => kind !== "changed" && path.endsWith(" action"));
  const isImplied = ({ path, kind }: ValueChange): boolean =>
    path === orderPath
      ? steps.length > 0 || !before
      : steps.some((step) => {
          const stepPath = step.path.replace(/ action$/, "");
          return path !== step.path && isWithin(path, stepPath) && (kind === "removed" || path.endsWith(" limits"));
        });
  return [...changes.filter((change) => !isImplied(change)), ...files];
}

function unitChanges({ plan, preview }: PreparedPlan, redactor: Redactor): ValueChanges[] {
  const groups = new Map<string, ValueChanges>();
  for (const { slot, type, seal, compared: generation } of preview.builds) {
    const { action = "same" } = plan.units.find(({ unit, member }) => slotOf(unit, member) === slot) ?? {};
    // A waiting candidate is the program already, and what a reviewer needs is how it differs from what serves.
    const old = (action === "resume" && liveIn(preview.state, slot)) || generation;
    const steps = [...preview.steps]
      .filter(([urn]) => generationTypeOf(urn) === type && !isBookkeeping(urn) && action !== "same")
      .flatMap(([, all]) => mainStep(all) ?? [])
      .filter((step) => isChange(step) && (step.new ?? step.old)?.custom);
    const changes = [...sealChanges(old?.seal, seal, redactor), ...resourceChanges(steps, redactor)].filter(
      ({ after }) => action !== "same" || after !== unknownText,
    );
    if (changes.length === 0) continue;
    const isBare = old?.seal && !old.seal.shown;
    const note = isBare ? "An earlier changeover built it, and stored no values of inputs and steps." : undefined;
    const key = canonical([old?.birth.unit ?? slot.replace(/\[.*/s, ""), changes, note]);
    const alike = groups.get(key);
    groups.set(key, { subject: alike ? `${alike.subject}, ${slot}` : slot, changes, note });
  }
  return [...groups.values()];
}

/** `outputs` are the stack's stored ones. */
export function diffOf(prepared: PreparedPlan, outputs: Record<string, Json>, redactor: Redactor): ValueChanges[] {
  const { plan, preview } = prepared;
  const resources = plan.resources.map(({ urn, name, action, properties }): ValueChanges => {
    const step = mainStep(preview.steps.get(urn));
    if (action === "delete" || !step) return { subject: name, changes: [] };
    // What reads `candidates` looks unchanged to the engine.
    if (!isChange(step))
      return { subject: name, changes: properties.map((path) => ({ path, kind: "changed", after: unknownText })) };
    return { subject: name, changes: propertyChanges(step, "", redactor) };
  });
  // The outputs are not declared if one of them waits for a step.
  const { outputs: declared = outputs } = preview;
  const ofStack = Object.keys({ ...declared, ...outputs }).flatMap((key): ValueChange[] => {
    const [was = null, is = null] = [own(outputs, key), own(declared, key)];
    const changes = compared(key, key, [blinded(was), blinded(is)], redactor);
    return changes.length > 0 || isSameValue(was, is) ? changes : [secretChange(key)];
  });
  return [...unitChanges(prepared, redactor), ...resources, { subject: "outputs", changes: ofStack }]
    .filter(({ changes }) => changes.length > 0)
    .map((group) => ({ ...group, subject: redactor.redact(group.subject) }));
}
