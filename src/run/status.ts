import { liveGenerations } from "../core/baseline";
import { type Json, mapSecrets } from "../core/data";
import { awaitsPromotion } from "../core/promotion";
import type { Checkpoint } from "../core/stack/checkpoint";
import { leaksIn } from "../core/stack/leaks";
import { addressOf } from "../core/stack/server-address";
import type { Stored } from "../core/stack/stored";
import { isBookkeeping, isProvider, nameOf } from "../core/stack/urn";
import { blinded } from "../core/stack/values";
import { type Generation, liveIn, marksOf, mayBeServing, recordOf, stateOf } from "../core/state";
import { fateOf } from "../pulumi/owner";
import type { GenerationStatus, Status, UnitStatus } from "./events";
import { holderOf, type Started } from "./journal/history";

/** Release 0.1.0 could store a later time than a Date can hold. */
const lastDate = 8.64e15;

const byName = new Intl.Collator("en", { numeric: true }).compare;

export function outputsIn({ root }: Checkpoint): Record<string, Json> {
  return root?.outputs ?? {};
}

export function statusOf(stack: string, stored: Stored, unfinished?: Started): Status {
  const { state, checkpoint } = stored;
  const owner = unfinished && fateOf(unfinished.owner);
  const unitOf = ({ slot }: Generation): string | undefined => recordOf(state, slot)?.unit;
  const live = liveGenerations(state);
  const waiting = live.filter((generation) => marksOf(state, generation).outdated);
  const begun = new Set(live.filter((generation) => !waiting.includes(generation)).map(unitOf));
  const describe = (generation: Generation): GenerationStatus => {
    const { number, name, createdAt, reason, why } = generation.birth;
    const { keepUntil, awaiting, mended } = marksOf(state, generation);
    const building =
      unfinished &&
      owner !== "dead" &&
      !generation.seal &&
      createdAt >= unfinished.at &&
      ["tainted", "unverified"].includes(stateOf(state, generation));
    const managed = stored
      .placementOf(generation)
      .resources.filter(({ urn, custom, external }) => custom && !external && !isProvider(urn) && !isBookkeeping(urn));
    return {
      ...{ number, name, reason, why },
      state: building ? "building" : stateOf(state, generation),
      serving: mayBeServing(state, generation) && !recordOf(state, generation.slot)?.switching?.drained,
      outdated: (waiting.includes(generation) && begun.has(unitOf(generation))) || undefined,
      waiting: awaitsPromotion(state, generation) ? { percent: awaiting?.percent } : undefined,
      mended,
      origin: generation.seal?.updatedBy ?? generation.birth.origin,
      address: addressOf(stored, generation),
      createdAt: new Date(createdAt).toISOString(),
      keptUntil: keepUntil ? new Date(Math.min(keepUntil, lastDate)).toISOString() : undefined,
      resources: managed.map(({ urn, type, id = "" }) => ({ type, name: nameOf(urn), id })),
    };
  };
  const slots = [...new Set(state.generations.map(({ slot }) => slot))].sort(byName);
  const units = slots.map((slot): UnitStatus => {
    const { unit = slot, member, switching } = recordOf(state, slot) ?? {};
    const generations = state.generations
      .filter((generation) => generation.slot === slot)
      .sort((a, b) => b.number - a.number);
    const returned = state.ledger.rolledBack?.includes(slot) ? liveIn(state, slot) : undefined;
    const left = returned && marksOf(state, returned).left;
    return {
      ...{ unit, member, switching: switching !== undefined, paused: switching?.paused },
      rolledBackFrom: left && { number: left.number, source: left.source },
      generations: generations.map(describe),
    };
  });
  return {
    stack,
    units,
    // While a run is going, its creates are pending and not lost.
    leaks: owner === "alive" ? [] : leaksIn(checkpoint),
    outputs: blinded(outputsIn(checkpoint)) as Record<string, Json>,
    params: mapSecrets(state.ledger.params, () => "[secret]") as Record<string, Json>,
    unfinished: unfinished && holderOf(unfinished),
  };
}
