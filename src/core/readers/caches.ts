// Clients go on reaching a generation for as long as they may cache a DNS record that named it. It stays until then.
import { canonical, own } from "../data";
import { mark } from "../ledger";
import { type Pass, slotOrders } from "../pass";
import type { Marks } from "../records";
import { isManaged, type StoredResource } from "../stack/checkpoint";
import { mentions } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { generationTypeOf, relativeUrn } from "../stack/urn";
import { find, type Generation, type GenerationId, marksOf, mayBeServing, recordOf, type State } from "../state";
import { ttlOf } from "./kinds";

/** For a change to reach all name servers, and a request that was sent at the last moment to be answered. */
const margin = 5000;

/** A run waits this long at most, which covers a TTL of five minutes. Otherwise it leaves the generation to a later run. */
export const longestWait: number = 300_000 + margin;

export interface CacheWait {
  until: number;
  generations: GenerationId[];
}

interface DnsRecord {
  resource: StoredResource;
  /** In milliseconds. */
  ttl: number;
}

export function dnsRecordsIn({ checkpoint }: Stored): DnsRecord[] {
  return checkpoint.resources.filter(isManaged).flatMap((resource) => {
    const zones = (resource.dependencies ?? []).flatMap((urn) => checkpoint.get(urn) ?? []);
    const ttl = 1000 * ttlOf(resource, zones);
    return ttl > 0 ? [{ resource, ttl }] : [];
  });
}

/** A record that reads a generation through another resource, such as a floating address, may never change with it. */
export function recordsNaming(records: DnsRecord[], stored: Stored, generation: Generation): DnsRecord[] {
  if (records.length === 0) return [];
  const urns = stored.urnsOf([generation]);
  const dependents = stored.checkpoint.withDependents(urns);
  return records.filter(
    ({ resource: { urn, dependencies, inputs } }) =>
      generationTypeOf(urn) !== stored.placementOf(generation).type &&
      (dependencies?.some((each) => urns.includes(each)) ||
        (dependents.has(urn) && mentions(inputs, stored.identityOf(generation)))),
  );
}

export interface Memory {
  /** This run's last answer, whose marks may not be stored yet. */
  earlier?: State | undefined;
  /** The generations that a person has said need not retire. */
  skipped: GenerationId[];
}

/**
 * Notes which records name each generation. When one no longer does, or has a shorter TTL, its former TTL starts to run.
 * A kill only makes that start later.
 */
export function withCaches(state: State, stored: Stored, now: number, { earlier, skipped }: Memory): State {
  const records = dnsRecordsIn(stored);
  let { ledger } = state;
  const generations = state.generations.map((generation) => {
    const { slot, number } = generation;
    const marks = marksOf(state, generation);
    const before = earlier && find(earlier, slot, number) ? marksOf(earlier, generation) : marks;
    // While a switch is open, a record may be on any generation that readers have been shown, whatever the state says.
    const { switching } = recordOf(state, slot) ?? {};
    const isOpen = switching !== undefined && !switching.drained && mayBeServing(state, generation);
    const named = isOpen ? state.generations.filter((each) => each.slot === slot) : [generation];
    const after = observed(
      before,
      named.flatMap((each) => recordsNaming(records, stored, each)),
      isOpen,
      now,
    );
    if (canonical(after) !== canonical({ namedBy: marks.namedBy, cachedUntil: marks.cachedUntil }))
      ledger = mark(ledger, slot, number, after);
    const isLong = (after.cachedUntil ?? 0) - now > longestWait;
    const lingers = isLong && isReachable(state, generation) && !skipped.includes(generation.id);
    return lingers === (generation.lingers ?? false) ? generation : { ...generation, lingers };
  });
  return { ...state, ledger, generations };
}

function observed(before: Marks, records: DnsRecord[], isOpen: boolean, now: number): Marks {
  const namedBy: Record<string, number> = isOpen ? { ...before.namedBy } : {};
  for (const { resource, ttl } of records)
    namedBy[relativeUrn(resource.urn)] = Math.max(ttl, own(namedBy, relativeUrn(resource.urn)) ?? 0);
  const ends = Object.entries(before.namedBy ?? {})
    .filter(([urn, ttl]) => (own(namedBy, urn) ?? 0) < ttl)
    .map(([urn, ttl]) => {
      // A TTL may have been lowered long ago, by the last update of an earlier run.
      const { modified } = records.find(({ resource }) => relativeUrn(resource.urn) === urn)?.resource ?? {};
      return Math.min(Date.parse(modified ?? "") || now, now) + ttl + margin;
    });
  const cachedUntil = Math.max(before.cachedUntil ?? 0, ...ends);
  return { namedBy: Object.keys(namedBy).length > 0 ? namedBy : undefined, cachedUntil: cachedUntil || undefined };
}

/** Nothing is gained by keeping a generation that answers nobody. */
function isReachable(state: State, generation: Generation): boolean {
  const { dead, retiring } = marksOf(state, generation);
  return !generation.lost && !dead && !retiring;
}

/** The wait that must come before a pass retires a generation, or updates one that has been drained. */
export function waitBefore(pass: Pass, state: State, now: number): CacheWait | undefined {
  const isStopped = (generation: Generation): boolean =>
    pass.remove.includes(generation.id) ||
    (recordOf(state, generation.slot)?.switching?.drained === true &&
      slotOrders(pass).some(({ slot, build }) => slot === generation.slot && build?.mode === "update"));
  const untilOf = (generation: Generation): number => marksOf(state, generation).cachedUntil ?? 0;
  const cached = state.generations.filter(
    (each) => untilOf(each) > now && isStopped(each) && isReachable(state, each) && !pass.skipRetire.includes(each.id),
  );
  return cached.length > 0 && pass.purpose !== "destroy"
    ? { until: Math.max(...cached.map(untilOf)), generations: cached.map(({ id }) => id) }
    : undefined;
}
