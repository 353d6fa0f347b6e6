// What a run that heals leaves as it is: changes that wait for a person, and that the failing unit does not need.
import type { Goal } from "../goal";
import type { Plan } from "../plan";
import type { PlanRequest, Preview } from "../planning/request";
import { recordOf, slotOf } from "../state";
import { runsSkippedCommit } from "./releases";

/** `staying` has slots and URNs that must not change. Returns nothing if healing would change one of them. */
export function asideFor(
  { heals, isDeployed }: NonNullable<PlanRequest["watcher"]>,
  staying: string[],
  { units, readers, state }: Preview,
  plan: Plan,
): Goal["aside"] {
  if (heals.length === 0) return undefined;
  const linkedTo = (names: string[]): string[] => [
    ...new Set([...names, ...units.flatMap(({ name, linked }) => (names.includes(name) ? linked : []))]),
  ];
  const healed = linkedTo(heals);
  const isReader = (urn: string): boolean => healed.some((unit) => readers.get(unit)?.has(urn));
  const changes = plan.resources.filter(({ urn }) => staying.includes(urn));
  // A reader moves with the unit. It may get what the unit's own commit says of it, and nothing that was never deployed.
  if (changes.some(({ urn, action }) => isReader(urn) && !(isDeployed && action === "update"))) return undefined;
  const unitOf = (slot: string): string | undefined =>
    recordOf(state, slot)?.unit ?? plan.units.find(({ unit, member }) => slotOf(unit, member) === slot)?.unit;
  // Members that stayed on a commit when the rest of their fleet was rolled back follow now.
  const follows = (slot: string): boolean =>
    isDeployed && heals.includes(unitOf(slot) ?? "") && runsSkippedCommit(state, slot);
  const left = linkedTo(staying.filter((key) => !follows(key)).flatMap((key) => unitOf(key) ?? []));
  if (left.some((unit) => healed.includes(unit))) return undefined;
  return { units: left, resources: changes.map(({ urn }) => urn).filter((urn) => !isReader(urn)) };
}
