// Plans that would pull a volume from a running server, attach it to two, or let two generations hold what only one may.
import { type Json, own } from "../data";
import { ChangeoverError } from "../errors";
import { awaitsOutputs, onlyFollowsOthers } from "../forward";
import { slotsIn, type UnitGoal } from "../goal";
import { hasSteps, isGone, mayHold } from "../hand-over";
import { isManaged, readsOf, type StoredResource } from "../stack/checkpoint";
import { mentions } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { attachesVolume, isMachine, isVolumeAttachment } from "../stack/stores";
import { deletesFirst, mainStep, propertiesOf, type Registration, topProperty } from "../stack/update";
import { generationTypeOf, isPlain, labelOf, nameOf, relativeUrn } from "../stack/urn";
import { isSameValue, plain } from "../stack/values";
import { type Generation, liveIn, marksOf, mayBeServing, recordOf, type State } from "../state";
import { idIn } from "./data-loss";
import type { Preview } from "./request";

function refusal(message: string, fix: string, where?: string): ChangeoverError {
  return new ChangeoverError(message, { code: "plan-refused", fix, where });
}

/** `stopped` has `gen.name` of the generations that a person has said are stopped. */
function mayRun(state: State, generation: Generation, stopped: string[]): boolean {
  return !isGone(generation) && !marksOf(state, generation).stopped && !stopped.includes(generation.birth.name);
}

function cannotStop(id: string, isDeclared: boolean): string {
  const first = isDeclared
    ? "Deploy the handOver step first"
    : "Add a gen.handOver step that stops its users and unmounts it, and deploy that first";
  return `${first}, in a run that changes nothing else. Or stop ${id} yourself, and add --assume-stopped '${id}'.`;
}

/** The serving generations that this resource puts a volume on. */
function holdersOf(resource: StoredResource, state: State, stored: Stored): Generation[] {
  return state.generations.filter(
    (each) =>
      mayBeServing(state, each) &&
      mentions(resource.inputs, stored.identityOf(each)) &&
      [...stored.readersOf([each]), ...stored.naming([resource.urn], [each])].includes(resource.urn),
  );
}

function attachmentsIn({ checkpoint }: Stored): StoredResource[] {
  return checkpoint.resources.filter(
    (each) =>
      isManaged(each) && !each.delete && !each.pendingReplacement && isPlain(each.urn) && attachesVolume(each.urn),
  );
}

/** For a rollback, which takes readers off these generations. */
export function refusePulling(state: State, stored: Stored, leaving: Generation[], stopped: string[]): void {
  for (const resource of attachmentsIn(stored)) {
    const holder = holdersOf(resource, state, stored).find(
      (each) => leaving.includes(each) && mayRun(state, each, stopped) && !hasSteps(each.seal, "handOver"),
    );
    if (holder)
      throw refusal(
        `${labelOf(resource.urn)} would pull a volume from ${holder.id}, which has no handOver step.`,
        cannotStop(holder.id, false),
      );
  }
}

/** The slots whose live generation the unit's moves take readers off. */
function vacatedBy({ moves }: UnitGoal): string[] {
  return moves.flatMap((move) => slotsIn(move).filter((slot) => !move.update.includes(slot)));
}

function refuseAttachment(
  preview: Preview,
  stored: Stored,
  resource: StoredResource,
  vacated: string[],
  stopped: string[],
): void {
  const { state, builds, registrations, readers } = preview;
  const [urn, steps] = [...preview.steps].find(([, all]) => mainStep(all)?.old?.urn === resource.urn) ?? [
    resource.urn,
    [],
  ];
  const [step, registration] = [mainStep(steps), registrations.get(urn)];
  const [label, where] = [labelOf(urn), registration?.where];
  const holders = holdersOf(resource, state, stored);
  const unitOf = ({ slot }: Generation): string => recordOf(state, slot)?.unit ?? slot;
  const reads = [...readers].flatMap(([unit, urns]) =>
    registration && urns.has(urn) && Object.values(registration.reads).flat().length > 0 ? unit : [],
  );
  const movesServer =
    step?.op === "replace" ||
    (step?.op === "update" &&
      propertiesOf(step)
        .map(topProperty)
        .some((key) => isServerProperty(key, resource, registration)));

  const before = own(state.ledger.readers, relativeUrn(resource.urn))?.inputs ?? resource.inputs;
  const isEdited = Object.entries(registration?.inputs ?? {}).some(
    ([key, value]) =>
      step?.op === "replace" &&
      (step.keys?.map(topProperty).includes(key) || before !== resource.inputs) &&
      !registration?.reads[key]?.some((source) => !isPlain(source)) &&
      !isSameValue(value, before?.[key]),
  );

  if (holders.length === 0) {
    const server = Object.values(readsOf(resource))
      .flat()
      .find((source) => isPlain(source) && isMachine(source));
    const isAdopted = preview.units.some(({ slots }) => slots.some(({ adopted }) => adopted?.includes(server ?? "")));
    if (server && movesServer && reads.length > 0 && !isAdopted)
      throw refusal(
        `${label} would pull a volume from ${labelOf(server)}, which is in no unit and so has no handOver step.`,
        "Adopt that server into the unit first, with `adopt: true` and a gen.handOver step.",
        where,
      );
  }
  for (const holder of holders.filter((each) => !isGone(each))) {
    const { slot, seal } = holder;
    const id = idIn(stored.state, holder);
    const isLeft = vacated.includes(slot) || liveIn(state, slot) !== holder;
    const isOwn =
      reads.every((unit) => unit === unitOf(holder)) && preview.units.some(({ name }) => name === unitOf(holder));
    // What it reads of its own unit changes only in a switch. Any other edit is made there too, if there is one.
    const isOutside = movesServer && (!isOwn || (isEdited && !vacated.includes(slot)));
    // The run first puts back to work what an earlier one left stopped.
    const restarts = preview.units.some(({ slots }) =>
      slots.some((goal) => goal.slot === slot && (goal.matches === holder.number || liveIn(state, slot) === holder)),
    );
    const isUnsettled = (isOwn || restarts) && recordOf(state, slot)?.switching !== undefined;
    if (isOutside && (mayRun(state, holder, stopped) || isUnsettled)) {
      const otherWay = isOwn
        ? `Make that edit in a release of ${unitOf(holder)}. Or`
        : "If the unit was renamed, give it an alias. Otherwise";
      throw refusal(
        `${label} would pull a volume from ${id} outside a switch of ${unitOf(holder)}, so no handOver step would run.`,
        isUnsettled
          ? `The last switch of ${slot} is not settled. Undo the edit to ${nameOf(urn)} for one run.`
          : `${otherWay} stop ${id} yourself, and add --assume-stopped '${id}'.`,
        where,
      );
    }
    const isDropped = !registration && !stored.declaredInApply().has(urn);
    if (isDropped && isOwn && !isLeft && mayRun(state, holder, stopped))
      throw refusal(
        `${label} is no longer in the program, so this would pull a volume from ${id}, which stays at work.`,
        `Unmount it there yourself, and add --assume-stopped '${id}'. Or remove it in a release, so that ${id} hands over first.`,
      );
    if (!isLeft) continue;
    const isEmptied = preview.units.some(({ name, members }) => name === unitOf(holder) && members?.length === 0);
    // Like a `destroy`, this ends the unit's work altogether, and a person or a workflow has asked for that.
    if (isEmptied && !hasSteps(seal, "handOver"))
      preview.warnings.push(`${label} loses its server, and ${id} has no handOver step to unmount it first.`);
    if (isEmptied) continue;
    const draft = builds.find((build) => build.slot === slot)?.seal;
    if (mayRun(state, holder, stopped) && !hasSteps(seal, "handOver"))
      throw refusal(
        `${label} would pull a volume from ${id}, which has no handOver step.`,
        cannotStop(id, hasSteps(draft, "handOver")),
        where,
      );
    if (draft && !hasSteps(draft, "handOver") && (registration || stored.declaredInApply().has(urn)))
      throw refusal(
        `${label} would move a volume to a generation of ${slot} that has no handOver step, so going back would pull it.`,
        "Add a gen.handOver step that stops its users and unmounts it.",
        where,
      );
    if (draft && step?.op === "replace" && !deletesFirst(steps))
      throw refusal(
        `${label} would attach its volume to the next generation of ${slot} while ${id} still has it.`,
        "Give it { deleteBeforeReplace: true }.",
        where,
      );
    if (draft && stored.declaredInApply().has(urn) && mentions(nameOf(urn), stored.identityOf(holder)))
      throw refusal(
        `${label} is named for its server, so its volume would be attached to the next generation of ${slot} while ${id} still has it.`,
        "Give it a name that stays the same, with an alias, and { deleteBeforeReplace: true }.",
      );
  }
}

/** A volume that names its own server can also grow, or be given a label, and neither moves it. */
function isServerProperty(key: string, resource: StoredResource, registration: Registration | undefined): boolean {
  const sources = [...(readsOf(resource)[key] ?? []), ...(registration?.reads[key] ?? [])];
  return Boolean(resource.inputs?.[key]) && sources.some((source) => !isPlain(source) || isMachine(source));
}

/** A volume that `build` attaches and does not make would be on the old generation and the new at once. */
function refuseSharedVolume({ registrations }: Preview, stored: Stored, live: Generation, type: string): void {
  const ownWords = stored.identityOf(live);
  for (const { urn, inputs, where } of registrations.values()) {
    if (generationTypeOf(urn) !== type || !(isMachine(urn) || isVolumeAttachment(urn))) continue;
    const before = stored
      .placementOf(live)
      .resources.find((each) => isManaged(each) && nameOf(each.urn) === nameOf(urn));
    const idsIn = (values: Record<string, Json> = {}, key: string): Json[] => [plain(own(values, key) ?? null)].flat();
    const key = Object.keys(inputs)
      .filter((each) => /^(volume|disk|managedDisk)(Ids?)?$/.test(each))
      .find((each) =>
        idsIn(inputs, each).some(
          (id) => id && !ownWords.includes(String(id)) && idsIn(before?.inputs, each).includes(id),
        ),
      );
    const isShareable = stored.checkpoint.resources.some(
      (each) => each.inputs?.multiAttachEnabled === true && key && idsIn(inputs, key).includes(each.id ?? ""),
    );
    if (key === undefined || isShareable) continue;
    throw refusal(
      `The ${key} of ${labelOf(urn)} would attach a volume to the next generation of ${live.slot} while ${live.id} still has it.`,
      "Attach it outside the unit, to the unit's outputs, and give the unit gen.handOver and gen.takeOver steps.",
      where,
    );
  }
}

/** A unit that has left the program stops last of all, so one that takes its place would run beside it. */
function refuseSuccession({ state, units, builds }: Preview, stopped: string[]): void {
  const isDropped = ({ slot }: Generation): boolean => units.every(({ name }) => name !== recordOf(state, slot)?.unit);
  const old = state.generations.find(
    (each) => isDropped(each) && mayHold(state.ledger, each) && mayRun(state, each, stopped),
  );
  const heir = builds.find(({ slot, seal }) => !liveIn(state, slot) && hasSteps(seal, "handOver"));
  if (!old || !heir) return;
  throw refusal(
    `${heir.slot} is new and ${old.slot} has left the program, so ${heir.slot} would take over before ${old.id} has handed over.`,
    `If the unit was renamed, give it an alias. Otherwise remove the one and add the other in separate runs, or stop ${old.id} yourself and add --assume-stopped '${old.id}'.`,
  );
}

/** The run would first put the volume back where an open switch took it from, and only then move it to another unit. */
function refuseDiverting({ state, units, readers, registrations }: Preview, stored: Stored): void {
  for (const [relative, { units: former, inputs }] of Object.entries(state.ledger.readers ?? {})) {
    const urn = stored.absolute(relative);
    const unit = units.find(({ name, isNew }) => former.includes(name) && !isNew);
    const heir = units.find(({ name }) => !former.includes(name) && readers.get(name)?.has(urn));
    if (!inputs || !unit || !heir || !attachesVolume(urn)) continue;
    throw refusal(
      `${labelOf(urn)} would pull a volume from ${unit.name}, and give it to ${heir.name}.`,
      `The last switch of ${unit.name} is not settled. Undo the edit to ${nameOf(urn)} for one run.`,
      registrations.get(urn)?.where,
    );
  }
}

export function refuseUnsafeHandOver(preview: Preview, stored: Stored, stopped: string[]): void {
  const { state, builds } = preview;
  // What only follows an update in place is planned again once that is done, and may then not change at all.
  const units = preview.units.filter((unit) => !(awaitsOutputs(preview, unit) && onlyFollowsOthers(unit)));
  for (const unit of units) {
    const replaced = unit.moves.flatMap(({ replace }) => replace);
    const emptied = unit.moves.flatMap(({ withdraw }) => withdraw);
    for (const { slot, seal, type } of builds.filter((build) => replaced.includes(build.slot))) {
      const live = liveIn(state, slot);
      if (!live?.seal || isGone(live)) continue;
      if (!emptied.includes(slot)) refuseSharedVolume(preview, stored, live, type);
      const isExclusive = [seal, live.seal].some((each) => hasSteps(each, "handOver") || hasSteps(each, "takeOver"));
      if (isExclusive && unit.moves.some(({ trial }) => trial))
        throw refusal(
          `${unit.name} hands over, so two generations of ${slot} cannot serve side by side in a trial.`,
          "Use rolling(), or move what only one may have to a unit of its own.",
        );
      if (hasSteps(seal, "handOver") && !hasSteps(live.seal, "handOver") && mayRun(state, live, stopped))
        throw refusal(
          `${live.id} was built before ${unit.name} had a handOver step, so nothing would stop it.`,
          cannotStop(idIn(stored.state, live), true),
        );
    }
  }
  refuseSuccession(preview, stopped);
  refuseDiverting(preview, stored);
  const vacated = units.flatMap(vacatedBy);
  for (const resource of attachmentsIn(stored)) refuseAttachment(preview, stored, resource, vacated, stopped);
}

/** The slots whose work stands still for a moment in this plan. */
export function pausesIn({ units, state }: Preview): string[] {
  const slots = new Set(units.flatMap(vacatedBy));
  return [...slots].filter((slot) => hasSteps(liveIn(state, slot)?.seal, "handOver"));
}
