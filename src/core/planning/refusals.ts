// Plans that could not keep the promises. They are refused before anything changes.
import { ChangeoverError } from "../errors";
import { followed } from "../forward";
import type { Declared } from "../program";
import { exactly, Targets } from "../scope/patterns";
import { fieldsBeyond, servedOf, withFields } from "../served";
import type { Stored } from "../stack/stored";
import { deletesFirst, type EngineStep, type Exchange, isProvided, mainStep, propertiesOf } from "../stack/update";
import {
  generationTypeOf,
  isBookkeeping,
  isDefaultProvider,
  isPlain,
  isProvider,
  labelOf,
  providerUrn,
} from "../stack/urn";
import { type Generation, generationsOf, liveIn, type State, slotsOf } from "../state";
import type { SlotDiff } from "./diff";
import type { Preview } from "./request";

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
      code: "plan-refused",
      fix: generation.seal
        ? "Remove `protect` and run `up` with no other change first. If it must outlive the servers, move it out of the unit."
        : `It never served, so release it: pulumi state unprotect '${first.urn}'`,
      where: whereOf(first.urn),
    });
  }
}

/** Two generations of one slot must never share a number, and each name has had numbers of its own. */
export function refuseTakenName(state: State, { name, where }: Declared, formerly: string): void {
  const former = formerly.replace(/\[.*\]$/s, "");
  const taken = slotsOf(state, former).map((slot) => name + slot.slice(former.length));
  const left = former === name ? undefined : state.generations.find(({ slot }) => taken.includes(slot));
  if (!left) return;
  throw new ChangeoverError(`${former} cannot be renamed to ${name} while the stack still has ${left.id}.`, {
    code: "plan-refused",
    fix: `Call it ${former} for one run, which deletes what an earlier ${name} has left.`,
    where,
  });
}

/** A variable that `build` assigns would carry an unverified generation's outputs past the gate. */
function refuseLeaks(registrations: Preview["registrations"]): void {
  for (const registration of registrations.values()) {
    const { urn, reads, where } = registration;
    const isHidden = (read: string): boolean =>
      !isBookkeeping(read) && (generationTypeOf(read) ?? generationTypeOf(urn)) !== generationTypeOf(urn);
    const source = isProvided(registration) ? Object.values(reads).flat().find(isHidden) : undefined;
    if (!source) continue;
    throw new ChangeoverError(
      `${labelOf(urn)} reads ${labelOf(source)} from inside a unit, without waiting for it to be verified.`,
      {
        code: "plan-refused",
        fix: "Return the value from build, and read it from the unit's outputs.",
        where,
      },
    );
  }
}

/** A member that no check can be run on is never counted as healthy, so no roll could keep such a minimum. */
export function refuseUnmeasured({ name, minHealthy, hasHealth, cluster, where }: Declared, { draft }: SlotDiff): void {
  if (!minHealthy || hasHealth || draft.seal.steps.some(({ phase }) => phase === "verify")) return;
  throw new ChangeoverError(
    `Nothing can measure the minHealthy of ${name}${cluster ? ", which is a cluster" : ""}: it has no health check, and no verify step that can be stored.`,
    {
      code: "plan-refused",
      fix: "Add health: (member) => action, or a verify step that is not made with call. Or set minHealthy: 0.",
      where,
    },
  );
}

export function refuseUnsafe(preview: Preview, stored: Stored, diffs: Map<string, SlotDiff>): void {
  const { units, state, steps, registrations } = preview;
  const whereOf = (urn: string): string | undefined => registrations.get(urn)?.where;
  refuseLeaks(registrations);
  const updated = units.flatMap(({ moves }) => moves).flatMap(({ update }) => update);
  for (const slot of updated) {
    const urn = diffs.get(slot)?.replaced;
    if (!urn) continue;
    throw new ChangeoverError(
      `${slot} is updated in place, but its provider can only change ${labelOf(urn)} by replacing it.`,
      {
        code: "plan-refused",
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
  for (const [urn, all] of steps) {
    const from = mainStep(all)?.old?.urn;
    if (generationTypeOf(urn) || !from || !generationTypeOf(from) || settled.has(from)) continue;
    throw new ChangeoverError(`${labelOf(urn)} would be taken out of a generation that is not staying as it is.`, {
      code: "plan-refused",
      fix: "Move it out in a run that changes nothing else. To leave changeover altogether, apply this program with `pulumi up`.",
      where: whereOf(urn),
    });
  }

  refuseDeletingFirst(preview, stored);
  refuseReplacingProvider(preview, state, stored);
  refuseMissingFields(preview);
  refuseLeavingSwitch(preview, stored);
  refuseWildcards(preview, stored);
}

/** A unit that has left the program has no gate, so its open switch could be neither finished nor undone. */
function refuseLeavingSwitch({ units, state, readers }: Preview, stored: Stored): void {
  const readersNow = (unit: string): string[] => stored.readersOf(generationsOf(state, unit));
  for (const { unit, live, switching } of Object.values(state.ledger.slots)) {
    if (live === undefined || switching?.to === undefined || units.some(({ name }) => name === unit)) continue;
    const former = Object.entries(state.ledger.readers ?? {}).filter(([, entry]) => entry.units.includes(unit));
    const left = [...readersNow(unit), ...former.map(([relative]) => stored.absolute(relative))];
    const heir = units.find(({ name }) =>
      left.some((urn) => readers.get(name)?.has(urn) && !readersNow(name).includes(urn)),
    );
    if (!heir) continue;
    throw new ChangeoverError(
      `${heir.name} would take the readers of ${unit}, whose last switch is not settled, so there would be no way back.`,
      {
        code: "plan-refused",
        fix: `If the unit was renamed, give it an alias. Otherwise run \`changeover up\` or \`changeover rollback\` with ${unit} in the program first.`,
      },
    );
  }
}

/** In a roll, readers get old members beside new ones, and would find nothing in a field that only the new ones have. */
function refuseMissingFields({ units, state }: Preview): void {
  for (const unit of units) {
    const { name, members, moves, slots, fields } = unit;
    const [first] = moves;
    // A fleet that follows other units shows its old members until those have moved.
    const waits = members && followed(unit).length > 0 && !first?.urgent;
    const goingFirst = first && !waits ? [...first.replace, ...first.update, ...first.withdraw] : [];
    for (const slot of first ? slotsOf(state, name).filter((each) => !goingFirst.includes(each)) : []) {
      const live = liveIn(state, slot);
      const { matches, addedOutputs } = slots.find((goal) => goal.slot === slot) ?? {};
      if (!live?.seal || matches === live.number) continue;
      const known = fieldsBeyond({}, withFields(servedOf(state.ledger, live).outputs, addedOutputs));
      const field = fields.find((each) => !Object.hasOwn(known, each));
      if (field === undefined) continue;
      throw new ChangeoverError(
        `The build of ${name} now returns "${field}". ${live.id} serves during the roll, and its value for that cannot be known.`,
        {
          code: "plan-refused",
          fix: "Add the field in a run that changes nothing else, and roll the fleet after that.",
        },
      );
    }
  }
}

/** `--target` has no escape for `*`, so an update that takes in such a resource takes in its neighbours too. */
function refuseWildcards({ units, state, steps, registrations, readers }: Preview, stored: Stored): void {
  const dropped = stored.undeclaredIn({ steps, registrations });
  const opOf = (urn: string): string | undefined => (dropped.includes(urn) ? "delete" : mainStep(steps.get(urn))?.op);
  const all = [...steps.keys(), ...dropped];
  // One that has nothing to delete is simply left out of the update that deletes.
  const starred = all.filter(
    (urn) => urn.includes("*") && isPlain(urn) && ["delete", "replace"].includes(opOf(urn) ?? ""),
  );
  if (starred.length === 0) return;
  const moving = units.filter(({ moves }) => moves.length > 0);
  const needed = stored.checkpoint.withDependencies(stored.urnsOf(state.generations));
  const keeps = units.some(({ keepPrevious }) => keepPrevious > 0);
  const deletesInSwitch = moving.some(({ name }) =>
    [...(readers.get(name) ?? [])].some((urn) => opOf(urn) === "replace" || stored.declaredInApply().has(urn)),
  );
  const mustWait = (urn: string): boolean =>
    opOf(urn) === "delete"
      ? (deletesInSwitch && !stored.declaredInApply().has(urn)) || (needed.has(urn) && keeps)
      : opOf(urn) === "replace" && needed.has(urn) && (keeps || deletesInSwitch);
  for (const urn of starred) {
    const matches = new Targets([exactly(urn)]);
    const isAlike = (other: string): boolean =>
      opOf(urn) === "delete" && opOf(other) === "delete" && !needed.has(other);
    const other = all.find((each) => each !== urn && matches.has(each) && mustWait(each) && !isAlike(each));
    if (!other) continue;
    throw new ChangeoverError(
      `${labelOf(other)} must stay until the old generation has gone, and Pulumi cannot update ${labelOf(urn)} without it: it reads the * as a wildcard.`,
      {
        code: "plan-refused",
        fix: "Make the two changes in separate runs, or give the resource a name without *, with an alias.",
        where: registrations.get(urn)?.where,
      },
    );
  }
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
    const user = !generationTypeOf(urn) && deletesFirst(list) && userOf(mainStep(list)?.old?.urn ?? urn, state, stored);
    if (!user) continue;
    throw new ChangeoverError(
      `${labelOf(urn)} would be deleted before its replacement exists, and ${user.id} depends on it.`,
      {
        code: "plan-refused",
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
export function refuseReplacingProvider({ steps, registrations }: Exchange, state: State, stored: Stored): void {
  for (const urn of new Set([...steps.values()].flat().flatMap((step) => replacedProvider(step) ?? []))) {
    const user = !generationTypeOf(urn) && userOf(urn, state, stored);
    if (!user) continue;
    throw new ChangeoverError(`${labelOf(urn)} would be replaced, and that would leave no way back to ${user.id}.`, {
      code: "plan-refused",
      fix: isDefaultProvider(urn)
        ? "Put its configuration back, and give the new settings to an explicit provider."
        : "Give the provider a new name along with its new settings. The old one then stays for as long as it is needed.",
      where: registrations.get(urn)?.where,
    });
  }
}
