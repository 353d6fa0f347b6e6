// What a reader is sent in a settle pass. The program may have been edited since it was applied, so it is not trusted as it is.
import { liveGenerations } from "../baseline";
import { type Json, own } from "../data";
import { ChangeoverError } from "../errors";
import type { FormerReader } from "../records";
import { readsOf, type StoredResource } from "../stack/checkpoint";
import { mentions } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { type Exchange, isChange, mainStep, propertiesOf, type Registration, topProperty } from "../stack/update";
import { labelOf, relativeUrn } from "../stack/urn";
import { exportedToWire, isEmpty, isSameValue } from "../stack/values";
import { hasHole, refuseHole } from "./guard";
import type { Scope, Setting } from "./scope";

/** By property: a value in place of the program's, or none for one that is to be left out, and where the value came from. */
export type Overrides = Record<string, { value: Json | undefined; reads: string[] }>;

export interface Reader {
  registration: Registration;
  current: StoredResource | undefined;
  /** Present if it is to be put back as it was. */
  former: FormerReader | undefined;
  /** It is on a generation that this pass takes readers off. Otherwise it must stay just as it is. */
  moves: boolean;
  /** Whether a resource is the seal of a unit that switches, or a reader that this pass has moved. */
  isSeal(urn: string): boolean;
  hasMoved(urn: string): boolean;
  /** The unit of a seal. */
  unitOf(urn: string): string | undefined;
}

/** See `Lessons.edits`. The preview's gates showed the live generations. A reader that an open switch has moved is compared with what it was. */
export function editsInApply({ registrations, steps }: Exchange, stored: Stored): [string, string[]][] {
  const { state } = stored;
  const lost = state.generations.filter((each) => each.lost).flatMap((each) => stored.identityOf(each));
  const undeclared = stored.undeclaredIn({ registrations, steps }).filter((urn) => stored.declaredInApply().has(urn));
  const dropped = stored.naming(undeclared, liveGenerations(state)).map((urn): [string, string[]] => [urn, []]);
  const changed = [...registrations.values()].flatMap(({ urn, inApply, inputs }): [string, string[]][] => {
    const step = mainStep(steps.get(urn));
    if (!inApply || !step || !isChange(step)) return [];
    const was = own(state.ledger.readers, relativeUrn(urn))?.inputs;
    const edited = Object.keys(inputs).filter((key) => !isSameValue(inputs[key], was?.[key]));
    if (was) return edited.length > 0 ? [[urn, edited]] : [];
    // It went with its server.
    if (step.op === "create" && mentions(inputs, lost)) return [];
    return [[urn, step.op === "create" ? edited : propertiesOf(step).map(topProperty)]];
  });
  return [...dropped, ...changed];
}

export function settledInputs(setting: Setting, scope: Scope, reader: Reader): Overrides {
  const { registration, current, former } = reader;
  const keys = Object.keys({ ...registration.inputs, ...current?.inputs, ...former?.inputs }).filter(
    (key) =>
      (!key.startsWith("__") || key in registration.inputs) &&
      !registration.ignored.includes(key) &&
      !registration.ignored.includes("*"),
  );
  const overrides: Overrides = {};
  for (const key of keys) {
    // A dynamic provider's code is not a setting of the resource, and the way back needs today's credentials.
    if (key === "__provider") continue;
    const override = former?.inputs ? restored(setting, scope, reader, key) : limited(setting, scope, reader, key);
    if (override && !isSameValue(override.value, registration.inputs[key])) overrides[key] = override;
  }
  return overrides;
}

function namesGeneration({ state, stored }: Setting, value: Json | undefined): boolean {
  return mentions(
    value,
    state.generations.flatMap((each) => stored.identityOf(each)),
  );
}

/** Going back gives a property the value that it had. */
function restored(setting: Setting, { traces }: Scope, reader: Reader, key: string): Overrides[string] | undefined {
  const { stored, lessons } = setting;
  const { registration, current, former } = reader;
  const [declared, now, was] = [registration.inputs[key], current?.inputs?.[key], former?.inputs?.[key]];
  const reads = (former?.reads?.[key] ?? []).map((relative) => stored.absolute(relative));
  const isProvidersOwn =
    declared === undefined &&
    now !== undefined &&
    was !== undefined &&
    reads.length === 0 &&
    !namesGeneration(setting, now);
  if (isProvidersOwn) return undefined;
  if (!hasHole(declared, was) && !mentions(declared, traces)) {
    // Another reader may have been replaced on the way back, and then it has new outputs.
    if (registration.reads[key]?.some(reader.hasMoved)) return undefined;
    // A provider that rewrites an input would rewrite the stored one a second time.
    const applied = lessons.applied.get(registration.urn)?.[key];
    if (applied !== undefined && now !== undefined && !isSameValue(applied, now) && !isSameValue(now, was))
      return undefined;
    if (isSameValue(now, was) && isUnedited({ lessons, preview: undefined }, registration, key)) return undefined;
  }
  return { value: was, reads };
}

/** Otherwise only what reads the unit changes. */
function limited(
  setting: Setting,
  { traces, namesOnlyResting }: Scope,
  reader: Reader,
  key: string,
): Overrides[string] | undefined {
  const { registration, current, moves } = reader;
  const now = current?.inputs?.[key];
  const isMoving = (source: string): boolean => reader.isSeal(source) || reader.hasMoved(source);
  const reads = current ? (readsOf(current)[key] ?? []) : [];
  const { pass, state, lessons } = setting;
  // No preview shows the edits to what is declared for a candidate, so a rollback repeats only the move itself.
  const mayBeEdited = (): boolean =>
    !pass.underPlan &&
    (pass.purpose === "repeat" || namesOnlyResting(registration.inputs)) &&
    !namesGeneration(setting, registration.inputs[key]);
  const isEdited = (lessons.edits.get(registration.urn)?.includes(key) || mayBeEdited()) && !mentions(now, traces);
  // A property that reads the unit only since an edit is none of a rollback's business.
  const readsSame = (source: string): boolean =>
    reader.hasMoved(source) ||
    registration.reads[key]?.some((each) => reader.unitOf(each) === reader.unitOf(source)) === true;
  const didRead =
    pass.underPlan ||
    now === undefined ||
    mentions(now, traces) ||
    reads.some((source) => isMoving(source) && readsSame(source)) ||
    (pass.purpose === "repeat" && own(state.ledger.readers, relativeUrn(registration.urn)));
  // A fleet with no member has no seal for its readers to depend on.
  const isEmptied = reads.some(isMoving) && !registration.reads[key]?.length && isEmpty(registration.inputs[key]);
  const readsUnit =
    isEmptied ||
    (didRead && registration.reads[key]?.some(isMoving)) ||
    (registration.inApply && key in registration.inputs && !isEdited);
  const isRewired = !readsUnit && reads.some(isMoving) && mentions(now, traces);
  if (isRewired && moves && setting.pass.purpose !== "repeat") {
    throw new ChangeoverError(
      `${labelOf(registration.urn)} has a generation that is going as its ${key}, and the program as it is now takes that from elsewhere.`,
      { code: "plan-refused", fix: "Undo that edit, or run `changeover up` first.", where: registration.where },
    );
  }
  const follows = readsUnit || (mentions(now, traces) && !isRewired);
  if (!current || (moves && follows)) {
    refuseHole(registration, key, now);
    return undefined;
  }
  if (!follows && isUnedited(setting, registration, key)) return undefined;
  if (
    isSameValue(setting.lessons.applied.get(registration.urn)?.[key], registration.inputs[key]) &&
    key in registration.inputs
  )
    return undefined;
  return { value: now === undefined ? undefined : exportedToWire(now), reads };
}

/** The program's value is known to be the one that the stored input was made from. */
function isUnedited(
  { lessons, preview }: Pick<Setting, "lessons" | "preview">,
  { urn, inputs }: Registration,
  key: string,
): boolean {
  const applied = lessons.applied.get(urn);
  if (applied) return isSameValue(applied[key], inputs[key]);
  const step = mainStep(preview?.steps.get(urn));
  const [before, after] = [step?.old?.inputs?.[key], step?.new?.inputs?.[key]];
  const isSecret = JSON.stringify([before, after]).includes("[secret]") && step?.op !== "same";
  const planned = preview?.registrations.get(urn)?.inputs;
  return planned !== undefined && isSameValue(planned[key], inputs[key]) && !isSecret && isSameValue(before, after);
}
