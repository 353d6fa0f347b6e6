// Which plain resources read each unit, and so which units share a fate.
import { reach } from "../stack/checkpoint";
import type { Stored } from "../stack/stored";
import type { Registration } from "../stack/update";
import { generationTypeOf, isPlain } from "../stack/urn";
import { recordOf, type State } from "../state";

export interface Links {
  /** By unit: the plain resources that read it, in the program or in the stack. */
  readers: Map<string, Set<string>>;
  /** By unit: itself, and the units that it reads, is read by or shares a reader with, however indirectly. */
  linked: Map<string, string[]>;
}

/** `built` has the unit of each generation that the preview built, by its type. */
export function linksOf(
  registrations: Map<string, Registration>,
  built: Map<string, string>,
  stored: Stored,
  state: State,
): Links {
  const dependents = new Map<string, string[]>();
  for (const { urn, needs } of registrations.values())
    for (const need of needs) dependents.set(need, [...(dependents.get(need) ?? []), urn]);
  const units = new Map(built);
  const members = new Map<string, string[]>();
  const note = (unit: string, urns: string[]): void => void members.set(unit, [...(members.get(unit) ?? []), ...urns]);
  for (const generation of state.generations) {
    const unit = recordOf(state, generation.slot)?.unit ?? generation.slot;
    units.set(stored.placementOf(generation).type, unit);
    note(unit, stored.urnsOf([generation]));
  }
  for (const urn of registrations.keys()) {
    const unit = built.get(generationTypeOf(urn) ?? "");
    if (unit !== undefined) note(unit, [urn]);
  }

  const readers = new Map<string, Set<string>>();
  const groups = new Map([...members.keys()].map((unit) => [unit, new Set([unit])]));
  const firstReached = new Map<string, string>();
  for (const [unit, urns] of members) {
    const reached = [...reach(urns, (urn) => dependents.get(urn) ?? []), ...stored.checkpoint.withDependents(urns)];
    const declared = reach(urns, (urn) => (dependents.get(urn) ?? []).filter(isPlain));
    readers.set(unit, new Set([...declared, ...stored.checkpoint.withDependents(urns, isPlain)].filter(isPlain)));
    for (const urn of reached) {
      const other = units.get(generationTypeOf(urn) ?? "") ?? firstReached.get(urn) ?? unit;
      firstReached.set(urn, other);
      if (groups.get(other) === groups.get(unit)) continue;
      const merged = new Set([...(groups.get(unit) ?? []), ...(groups.get(other) ?? [])]);
      for (const name of merged) groups.set(name, merged);
    }
  }
  return { readers, linked: new Map([...groups].map(([unit, group]) => [unit, [...group]])) };
}
