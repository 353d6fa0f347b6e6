import type { Stage, Strategy } from "changeover";

/** Replaces one member to see that the change works, then the rest of its zone, then each other zone in turn. */
export function byZone(zoneOf: (member: string) => string): Strategy {
  return {
    stages({ outdated }) {
      const rest = outdated.slice(1);
      const zones = [...new Set(outdated.map(zoneOf))];
      return [outdated.slice(0, 1), ...zones.map((zone) => rest.filter((member) => zoneOf(member) === zone))]
        .filter((members) => members.length > 0)
        .map((members): Stage => ({ members, method: "replace" }));
    },
  };
}
