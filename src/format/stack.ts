// Decodes changeover's own records in a checkpoint.
import type { Ledger } from "../core/records";
import type { Checkpoint, StoredResource } from "../core/stack/checkpoint";
import { type Records, Stored } from "../core/stack/stored";
import { plain } from "../core/stack/values";
import { attemptSchema, birthSchema, decode, ledgerSchema, sealSchema } from "./decode";

export function recordIn(resource: StoredResource): unknown {
  return plain(resource.inputs?.record ?? null);
}

const records: Records = {
  textOf: recordIn,
  ledger: (resource) => decode(ledgerSchema, recordIn(resource), resource.urn),
  birth: (resource) => decode(birthSchema, recordIn(resource), resource.urn),
  attempt: ({ outputs, urn }) => (outputs?.attempt ? decode(attemptSchema, plain(outputs.attempt), urn) : undefined),
  seal: (resource) => decode(sealSchema, recordIn(resource), resource.urn),
};

/** See `Stored` for `counters` and `earlier`. */
export function readStack(checkpoint: Checkpoint, counters: Ledger["slots"] = {}, earlier?: Stored): Stored {
  return new Stored(checkpoint, records, counters, earlier);
}
