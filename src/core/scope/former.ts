// What readers were before a switch began. That says which readers there are, what going back gives them, and whether it has.
import { mapValues, own } from "../data";
import { isLeftDrained } from "../goal";
import type { FormerReader, Ledger } from "../records";
import { isManaged, readsOf, type StoredResource } from "../stack/checkpoint";
import { isTelling, mentions } from "../stack/mentions";
import { isChange, mainStep } from "../stack/update";
import { isPlain, relativeUrn, typeOf } from "../stack/urn";
import { exportedToWire } from "../stack/values";
import { type Generation, generationsOf, liveIn, marksOf, mayBeServing, recordOf, slotsOf } from "../state";
import { readersOf, type Scope, type Setting } from "./scope";

/** The ledger, with the readers that these units' switches may change. A reader's earliest entry stands. */
export function rememberReaders(
  ledger: Ledger,
  setting: Setting,
  { renames, readers: moved }: Scope,
  units: string[],
): Ledger {
  const { state, stored, preview, pass } = setting;
  const { checkpoint } = stored;
  const readers = { ...ledger.readers };
  const isPlanned = (urn: string): boolean => isChange(mainStep(preview?.steps.get(urn)));
  for (const unit of units) {
    const slots = slotsOf(state, unit);
    const strays = strayWords(setting, slots);
    for (const [relative, { inputs }] of Object.entries(readers))
      if (mentions(inputs, strays)) delete readers[relative];
    const hasMoved = slots.some((slot) => {
      const { exposed = [], shown } = recordOf(state, slot)?.switching ?? {};
      return exposed.length > 0 || shown !== undefined;
    });
    const hasLoss = slots.some((slot) => liveIn(state, slot)?.lost);
    const reading = new Set(stored.readersOf(generationsOf(state, unit)));
    const serving = state.generations.filter((each) => slots.includes(each.slot) && mayBeServing(state, each));
    const isLive = (each: Generation): boolean => liveIn(state, each.slot) === each;
    const kept = serving.filter(isLive).flatMap((each) => stored.identityOf(each));
    const candidates = serving
      .filter((each) => !isLive(each))
      .flatMap((each) => stored.identityOf(each))
      .filter((word) => !kept.includes(word));
    const inApply = candidates.length > 0 ? stored.declaredInApply() : new Set<string>();
    const urns = [...readersOf(setting, [unit]).keys()].filter((urn) =>
      pass.kind === "settle" ? moved.has(urn) : isPlanned(urn) || !preview?.steps.has(urn),
    );
    // A preview cannot run an `apply` on a new unit, so it takes what that would declare again for deleted.
    if (!slots.some((slot) => liveIn(state, slot)))
      urns.push(
        ...[...(preview?.steps ?? [])].flatMap(([urn, steps]) =>
          isPlain(urn) && mainStep(steps)?.op === "delete" ? urn : [],
        ),
      );
    for (const urn of urns) {
      const resource = checkpoint.get(urn) ?? checkpoint.get(renames.get(urn) ?? "");
      const isRenamed = [...renames.values()].includes(urn);
      if (isRenamed || (resource ? !isManaged(resource) : preview?.registrations.get(urn)?.kind !== "custom")) continue;
      // The program has dropped it, so nothing could make it anew if it went with another reader.
      const isDropped = mainStep(preview?.steps.get(urn))?.op === "delete" && !stored.declaredInApply().has(urn);
      if (isDropped && reading.has(urn)) continue;
      const earlier = own(readers, relativeUrn(urn));
      // A settle pass applies no edit, so it creates no reader that the program has added.
      if (!resource && !earlier && pass.kind === "settle") continue;
      // One that the open switch has already put on a candidate was not like that before. In an `apply`, it is new.
      const hasArrived = mentions(resource?.inputs, candidates) || (hasMoved && !earlier && inApply.has(urn));
      const isOwn = reading.has(urn) || (resource && Object.values(readsOf(resource)).flat().length === 0);
      const isDisplaced = isOwn && (hasMoved || hasLoss || resource?.pendingReplacement);
      // Nothing says where it began, so it goes back to the live generation.
      if (!earlier && !inApply.has(urn) && (hasArrived || isDisplaced || mentions(resource?.inputs, strays))) continue;
      const was =
        resource && !resource.pendingReplacement && !hasArrived
          ? {
              inputs: mapValues(resource.inputs ?? {}, exportedToWire),
              reads: mapValues(readsOf(resource), (sources) => sources.map(relativeUrn)),
            }
          : {};
      readers[relativeUrn(urn)] = { ...(earlier ?? was), units: [...new Set([...(earlier?.units ?? []), unit])] };
    }
  }
  return { ...ledger, readers: Object.keys(readers).length > 0 ? readers : undefined };
}

/** What no reader may be put back on: a generation that is lost or no longer serves. Such a reader goes back to the live one. */
function strayWords({ state, stored }: Setting, slots: string[]): string[] {
  const all = state.generations.filter(({ slot }) => slots.includes(slot));
  const strays = [
    ...all.filter((each) => !mayBeServing(state, each) || each.lost || isLeftDrained(state, each.slot)),
    ...state.generations.filter((each) => !all.includes(each) && marksOf(state, each).retiring),
  ];
  const serving = all.filter((each) => !strays.includes(each)).flatMap((each) => stored.identityOf(each));
  return strays.flatMap((each) => stored.identityOf(each)).filter((word) => isTelling(word) && !serving.includes(word));
}

/** A reader that the stack does not have: as a kill left its create, or else as it was before the switch. */
export function lastSeen({ state, stored }: Setting, urn: string): StoredResource | undefined {
  const begun = stored.checkpoint.pending.findLast(({ resource }) => resource.urn === urn)?.resource;
  const { inputs } = own(state.ledger.readers, relativeUrn(urn)) ?? {};
  return begun ?? (inputs && { urn, type: typeOf(urn), inputs });
}

/** A reader's entry, if every switch that has changed it is being undone. */
export function formerOf(ledger: Ledger, urn: string, restoring: string[], gone: string[]): FormerReader | undefined {
  const entry = own(ledger.readers, relativeUrn(urn));
  const units = entry?.units.filter((unit) => !gone.includes(unit)) ?? [];
  return units.length > 0 && units.every((unit) => restoring.includes(unit)) ? entry : undefined;
}
