// Generations, as the program is shown them.
import { type MovedAddresses, translated } from "./addresses";
import { isRecord, type Json, own, secretKey } from "./data";
import type { Ledger, StoredStep } from "./records";
import { type Generation, type GenerationId, idOf, type State } from "./state";

/** `unknown`: no check could be run. Such a generation is never counted as healthy, and never removed as dead. */
export type Health = "healthy" | "dead" | "unknown";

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

/** What `build` returned, with `fields` where it has none of that name. */
export function withFields(outputs: Json, fields: Record<string, Json> | undefined): Json {
  if (!fields || Object.keys(fields).length === 0) return outputs;
  if (!isRecord(outputs)) return outputs ?? fields;
  return secretKey in outputs
    ? { [secretKey]: withFields(outputs[secretKey] ?? null, fields) }
    : { ...fields, ...outputs };
}

/** The fields of `outputs` that `older` does not have. */
export function fieldsBeyond(older: Json, outputs: Json): Record<string, Json> {
  const fieldsOf = (value: Json): [string, Json][] => {
    if (!isRecord(value)) return [];
    if (!(secretKey in value)) return Object.entries(value);
    return fieldsOf(value[secretKey] ?? null).map(([key, item]) => [key, { [secretKey]: item }]);
  };
  const known = new Set(fieldsOf(older).map(([key]) => key));
  return Object.fromEntries(fieldsOf(outputs).filter(([key]) => !known.has(key)));
}

export function servedOf(
  ledger: Ledger,
  { slot, number, seal, moved }: Pick<Generation, "slot" | "number" | "seal" | "moved">,
): Served {
  const record = own(ledger.slots, slot);
  const { joined = null, results = {}, addedOutputs } = record?.marks[number] ?? {};
  return {
    id: idOf(slot, number),
    unit: record?.unit ?? slot,
    member: record?.member,
    outputs: translated(seal ? withFields(seal.outputs, addedOutputs) : joined, moved),
    steps: seal?.steps ?? [],
    memory: seal?.memory ?? {},
    results,
    onTrial: false,
    moved,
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
