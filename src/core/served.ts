// Generations, as the program is shown them.
import type { MovedAddresses } from "./addresses";
import { type Json, own } from "./data";
import type { Ledger, StoredStep } from "./records";
import { type Generation, type GenerationId, idOf, type State } from "./state";

/** A generation as steps and readers see it. */
export interface Served {
  id: GenerationId;
  unit: string;
  member?: string | undefined;
  outputs: Json;
  steps: StoredStep[];
  memory: Record<string, string>;
  /** The results of its activate steps. */
  results: Record<string, Json>;
  onTrial: boolean;
  /** `outputs` has today's addresses already. The steps and the memory have the sealed ones. */
  moved?: MovedAddresses | undefined;
}

export function servedOf(ledger: Ledger, { slot, number, seal }: Pick<Generation, "slot" | "number" | "seal">): Served {
  const record = own(ledger.slots, slot);
  const { joined = null, results = {} } = record?.marks[number] ?? {};
  return {
    id: idOf(slot, number),
    unit: record?.unit ?? slot,
    member: record?.member,
    outputs: seal ? seal.outputs : joined,
    steps: seal?.steps ?? [],
    memory: seal?.memory ?? {},
    results,
    onTrial: false,
  };
}

/** What `candidates` shows for generations that the program does not build. */
export function outputsByUnit({ ledger }: State, generations: Generation[]): Record<string, Json[]> {
  const byUnit: Record<string, Json[]> = {};
  for (const generation of generations.filter(({ seal }) => seal)) {
    const { unit, outputs } = servedOf(ledger, generation);
    byUnit[unit] = [...(own(byUnit, unit) ?? []), outputs];
  }
  return byUnit;
}
