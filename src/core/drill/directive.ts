/** What a drill changes in the program. */
export interface DrillDirective {
  units: string[];
  /** Counts as an input of those units, so another number releases them in their own way. The first is 0. */
  release: number;
  /** Their switches fail once the confirm steps have passed, which is when going back is hardest. */
  fails: boolean;
}

/** The number of this unit's release, unless the drill leaves it alone. */
export function releaseOf(drill: DrillDirective | undefined, unit: string): number | undefined {
  return (drill?.units.includes(unit) && drill.release) || undefined;
}

/** The name of the confirm step that a drill adds. */
export const drillStep = "failing on purpose";

export function failsOnPurpose(drill: DrillDirective | undefined, unit: string): boolean {
  return drill?.fails === true && drill.units.includes(unit);
}
