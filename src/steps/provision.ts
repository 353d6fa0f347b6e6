import { hasUnknown, type Json, reveal, unknownValue } from "../core/data";
import type { Provision } from "../format/fingerprint";
import { definitionOf, isFunctionCall } from "./action";

/** The part of a step whose change builds a new generation. */
export function provisionOf({ name, kind, args }: { name: string; kind: string; args: Json }): Provision {
  const step = { name, kind: isFunctionCall({ kind }) ? "function" : kind };
  try {
    return { ...step, essence: definitionOf(kind)?.fingerprint(reveal(args)) };
  } catch (error) {
    if (!hasUnknown(args)) throw error;
    return { ...step, essence: unknownValue };
  }
}
