// What a plan says about readers that cannot move traffic at once.
import { formatDuration } from "../duration";
import type { Stored } from "../stack/stored";
import { deletesFirst, type EngineStep, type Registration } from "../stack/update";
import { generationTypeOf, labelOf, typeOf } from "../stack/urn";
import { liveIn, marksOf, type State } from "../state";
import { dnsRecordsIn, longestWait, recordsNaming } from "./caches";
import { canOverlap, gapOf } from "./kinds";

/** The rest of a sentence about a resource outside all units, if it reads one and leaves a gap when it moves. */
export function gapIn({ urn, inputs, needs, reads, inApply }: Registration, steps: EngineStep[]): string | undefined {
  const gap = gapOf(typeOf(urn));
  const readsUnit = (key: string): boolean => (inApply && key in inputs) || (reads[key] ?? []).some(generationTypeOf);
  const property = gap?.properties.find(readsUnit);
  if (property)
    return `leaves a gap: when its ${property} changes, it is detached from the old server before it is attached to the new one. Use ${gap?.instead} in its place.`;
  if (!needs.some(generationTypeOf) || !deletesFirst(steps)) return undefined;
  const remedy = canOverlap(typeOf(urn)) ? " Without deleteBeforeReplace, it leaves no gap." : "";
  return `is deleted before its replacement is made, so traffic that it carries stops in between.${remedy}`;
}

/** What it means for this run that clients cache records. `isLeft` accepts the slots whose live generation readers leave. */
export function cacheWarnings(state: State, stored: Stored, isLeft: (slot: string) => boolean): string[] {
  const records = dnsRecordsIn(stored);
  return state.generations.flatMap((generation) => {
    const { id, slot, lingers } = generation;
    const isLive = liveIn(state, slot) === generation;
    if (isLive && !isLeft(slot)) return [];
    const [longest] = recordsNaming(isLive ? records : [], stored, generation).sort((a, b) => b.ttl - a.ttl);
    if (longest && generation.seal?.steps.some(({ phase }) => phase === "handOver"))
      return `${labelOf(longest.resource.urn)} leaves a gap: clients may reach ${id} for ${formatDuration(longest.ttl)} after it has handed over. Let the record name a floating address, and move that in its place.`;
    if (longest && longest.ttl > longestWait)
      return `Clients cache ${labelOf(longest.resource.urn)} for ${formatDuration(longest.ttl)}, so ${id} stays for that long after the switch, and a later \`up\` deletes it. With a TTL of up to 5m, the run waits instead.`;
    const until = new Date(marksOf(state, generation).cachedUntil ?? 0).toISOString().replace(/\.\d+/, "");
    return lingers ? `${id} stays until ${until}, because clients may have cached a DNS record that named it.` : [];
  });
}
