// What a refresh shows: whether readers are where the run believes, and whether the generation that they are on is whole.
import { canonical, type Json, own } from "./data";
import type { Failure } from "./pass";
import { isManaged, readsOf, type StoredResource } from "./stack/checkpoint";
import { isTelling, mentions } from "./stack/mentions";
import type { Stored } from "./stack/stored";
import { isPlain, labelOf, relativeUrn, typeOf, types } from "./stack/urn";
import { isSameValue } from "./stack/values";
import { type Generation, type GenerationId, generationsOf, marksOf, recordOf, type State } from "./state";

/** A look at the cloud, to see that each slot's readers are on the generation named, and on no other. */
export interface Look {
  kind: "look";
  slots: { slot: string; serve?: number | undefined; restores?: boolean | undefined }[];
  /** This run has not applied the program to the readers, so the state is no evidence of where they are meant to be. */
  strict: boolean;
  /** See `Pass.courtesy`. */
  courtesy?: boolean | undefined;
}

export interface Sighting {
  /** Generations that nothing reads, and whose successors are whole. They may be deleted. */
  cleared: GenerationId[];
  /** Generations that were seen whole, with their readers on them. */
  serving: GenerationId[];
  findings: { slot: string; failure: Failure }[];
}

function generationsIn(state: State, slots: string[]): Generation[] {
  return state.generations.filter(({ slot }) => slots.includes(slot));
}

function readersIn(stored: Stored, state: State, slots: string[]): string[] {
  const units = slots.map((slot) => recordOf(state, slot)?.unit ?? slot);
  const former = Object.entries(state.ledger.readers ?? {})
    .filter(([, entry]) => entry.units.some((unit) => units.includes(unit)))
    .map(([relative]) => stored.absolute(relative));
  return [...new Set([...stored.readersOf(units.flatMap((unit) => generationsOf(state, unit))), ...former])];
}

/** What a look at these slots reads from the cloud: their readers, and their verified generations. */
export function urnsAround(stored: Stored, state: State, slots: string[]): string[] {
  const readers = readersIn(stored, state, slots).filter((urn) => {
    const resource = stored.checkpoint.get(urn);
    return resource && isManaged(resource);
  });
  return [...readers, ...stored.managedIn(generationsIn(state, slots).filter(({ seal }) => seal))];
}

/** `state` is that of `after`, with this run's renames. */
export function sightingOf(look: Look, before: Stored, after: Stored, state: State): Sighting {
  const sighting: Sighting = { cleared: [], serving: [], findings: [] };
  const inApply = before.declaredInApply();
  for (const { slot, serve, restores } of look.slots) {
    const unit = recordOf(state, slot)?.unit ?? slot;
    const all = generationsIn(state, [slot]);
    const staying = all.find(({ number }) => number === serve);
    const going = all.filter((generation) => generation !== staying && marksOf(state, generation).served);
    const fellows = state.generations.filter(
      (each) => !going.includes(each) && recordOf(state, each.slot)?.unit === unit,
    );
    const [taken, left] = [fellows, going].map((list) =>
      list.flatMap((generation) => after.identityOf(generation)),
    ) as [string[], string[]];
    const here = staying ? after.identityOf(staying).filter((word) => !left.includes(word)) : [];
    const there = left.filter((word) => !taken.includes(word));

    const faults = readersIn(before, state, [slot]).flatMap((urn) => {
      const [was, is] = [before.checkpoint.get(urn), after.checkpoint.get(urn)];
      const former = restores ? own(state.ledger.readers, relativeUrn(urn)) : undefined;
      const fault =
        (former?.inputs &&
          (was || !isRenamed(after, urn, former.inputs)) &&
          unrestored(former.inputs, former.reads ?? {}, was, is)) ||
        (was && isManaged(was) && strayed(was, is, here, there, look.strict, inApply.has(urn))) ||
        (look.strict && lingers(after, urn, there));
      return fault ? `${labelOf(urn)} ${fault}` : [];
    });
    if (staying?.lost) {
      const message = `${staying.id} has lost ${staying.lost.join(", ")}: the cloud no longer has it.`;
      sighting.findings.push({ slot, failure: { phase: "verify", subject: staying.id, message } });
    } else if (faults.length > 0) {
      const message = `The cloud does not have the readers of ${unit} ${staying ? `on ${staying.id}` : "where they belong"}: ${faults.join("; ")}.`;
      sighting.findings.push({ slot, failure: { phase: "switch", unit, message } });
    } else {
      sighting.cleared.push(...going.map(({ id }) => id));
      if (staying) sighting.serving.push(staying.id);
    }
  }
  return sighting;
}

/** The stack has the reader just as it was, under another name. */
function isRenamed({ checkpoint, state }: Stored, urn: string, inputs: Record<string, Json>): boolean {
  return checkpoint.resources.some(
    (each) =>
      each.type === typeOf(urn) &&
      !each.delete &&
      !own(state.ledger.readers, relativeUrn(each.urn)) &&
      isSameValue(each.inputs, inputs),
  );
}

function lingers({ checkpoint }: Stored, urn: string, there: string[]): string | undefined {
  const isThere = checkpoint.oldCopies.some(
    (copy) => copy.urn === urn && mentions(copy.inputs, there.filter(isTelling)),
  );
  return isThere ? "has an old copy on a generation that is going" : undefined;
}

function isSeal(urn: string): boolean {
  return typeOf(urn) === types.seal;
}

/** How a reader differs from what it was before the switch, in what it takes from a unit. */
function unrestored(
  inputs: Record<string, Json>,
  reads: Record<string, string[]>,
  was: StoredResource | undefined,
  is: StoredResource | undefined,
): string | undefined {
  if (!was || !is || is.pendingReplacement) return "does not exist";
  const key = Object.keys(reads).find((each) => {
    const sources = reads[each] ?? [];
    const isDirect = sources.length > 0 && sources.every((relative) => isSeal(`::::${relative}`));
    return isDirect && !isSameValue(inputs[each], was.inputs?.[each]);
  });
  return key === undefined ? undefined : `does not have the ${key} that it had`;
}

/**
 * How the refresh found a reader on a generation that is going, or off the one that stays. Only those generations' IDs
 * and addresses count, because a refresh may also spell an input another way.
 */
function strayed(
  was: StoredResource,
  is: StoredResource | undefined,
  here: string[],
  there: string[],
  strict: boolean,
  inApply: boolean,
): string | undefined {
  if (!is) return mentions(was.inputs, here) ? "does not exist" : undefined;
  const telling = there.filter(isTelling);
  for (const key of Object.keys(was.inputs ?? {})) {
    const sides = (["inputs", "outputs"] as const).map((side) => [was[side]?.[key], is[side]?.[key]] as const);
    const sources = readsOf(was)[key] ?? [];
    const isCandidates = sources.some((urn) => isPlain(urn) && typeOf(urn).startsWith("changeover:"));
    const mustHaveLeft = strict && !isCandidates && (sources.length > 0 || inApply);
    if (
      sides.some(
        ([old, now]) => (mustHaveLeft && mentions(now, telling)) || (mentions(now, there) && !mentions(old, there)),
      )
    )
      return `has a generation that is going as its ${key}`;
    const changed = sides.filter(
      ([old, now]) => canonical(old) !== canonical(now) && mentions(old, here) && !mentions(now, here),
    );
    // A provider may leave a property out of what it reads, but then it keeps the input.
    if (changed.some(([, now]) => now !== undefined) || changed.length === 2) return `has another ${key}`;
  }
  return undefined;
}
