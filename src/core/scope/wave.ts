// Finds the resources that an `apply` on a unit's outputs declares. They have no dependency to show for it.

import type { Served } from "../served";
import { isTelling, mentions, wordsIn } from "../stack/mentions";
import { isProvided, type Registration } from "../stack/update";
import { isBookkeeping } from "../stack/urn";
import { isEmpty } from "../stack/values";

/** Gates open only while the program is idle, so whatever it registers until it is idle again follows from them. */
export class Wave {
  private gates: { seals: string[]; words: string[] }[] = [];
  private hasEmptyFleet = false;
  private readers = new Set<string>();

  opened({ seals, served }: { seals: string[]; served?: Served[] | undefined }): void {
    this.hasEmptyFleet ||= seals.length === 0;
    if (seals.length === 0) return;
    const words = wordsIn(served?.map(({ outputs }) => outputs)).filter(isTelling);
    this.gates.push({ seals, words });
    for (const seal of seals) this.readers.add(seal);
  }

  /** The program is idle. */
  passed(): void {
    this.gates = [];
    this.hasEmptyFleet = false;
    this.readers = new Set();
  }

  /** Gives a registration the dependencies that it lacks, and returns them. */
  attribute(registration: Registration): string[] {
    const { gates, readers } = this;
    if (gates.length === 0) return [];
    const { urn, needs, inputs } = registration;
    const isLinked = needs.some((need) => readers.has(need));
    if (isProvided(registration)) readers.add(urn);
    if (isLinked || isBookkeeping(urn)) return [];
    // Where several gates opened together, its inputs usually tell which it follows from.
    const named = gates.filter(({ words }) => mentions(inputs, words));
    // A fleet with no member has no seal for its readers to depend on. They have an empty list or text to show for it.
    if (named.length === 0 && this.hasEmptyFleet && Object.values(inputs).some(isEmpty)) return [];
    const seals = (named.length > 0 ? named : gates).flatMap((gate) => gate.seals);
    registration.inApply = true;
    needs.push(...seals);
    return seals;
  }
}
