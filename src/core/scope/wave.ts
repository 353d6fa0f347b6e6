// Finds the resources that an `apply` on a unit's outputs declares. They have no dependency to show for it.

import type { Served } from "../served";
import { mentions, wordsIn } from "../stack/mentions";
import { isProvided, type Registration } from "../stack/update";
import { isBookkeeping } from "../stack/urn";

/** Gates open only while the program is idle, so whatever it registers until it is idle again follows from them. */
export class Wave {
  private gates: { seals: string[]; words: string[] }[] = [];
  private readers = new Set<string>();

  opened({ seals, served }: { seals: string[]; served?: Served[] | undefined }): void {
    if (seals.length === 0) return;
    // A word of a character or two could be any count or index.
    const words = wordsIn(served?.map(({ outputs }) => outputs)).filter((word) => word.length > 2);
    this.gates.push({ seals, words });
    for (const seal of seals) this.readers.add(seal);
  }

  /** The program is idle. */
  passed(): void {
    this.gates = [];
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
    const named = gates.length > 1 ? gates.filter(({ words }) => mentions(inputs, words)) : [];
    const seals = (named.length > 0 ? named : gates).flatMap((gate) => gate.seals);
    registration.inApply = true;
    needs.push(...seals);
    return seals;
  }
}
