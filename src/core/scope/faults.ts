// What a failure in the engine means for a pass.
import type { Failure } from "../pass";
import { typeOfGeneration } from "../stack/stored";
import { generationTypeOf, isBookkeeping, labelOf } from "../stack/urn";
import type { State } from "../state";
import type { Scope } from "./scope";

/** What went wrong in the engine, as far as its events tell. */
export interface EngineFault {
  urn?: string | undefined;
  op?: string | undefined;
  message: string;
}

/** Finds the generation that a resource belongs to. */
export function subjectsIn(state: State, built: Scope["built"] = new Map()): (urn: string) => string | undefined {
  const ids = new Map(state.generations.map((generation) => [typeOfGeneration(generation), generation.id]));
  return (urn) => ids.get(generationTypeOf(urn) ?? "") ?? built.get(generationTypeOf(urn) ?? "")?.id;
}

/** `subject` is the resource's generation, and `unit` the unit whose switch it is a reader in. */
export function failureOf({ urn, op, message }: EngineFault, subject: string | undefined, unit?: string): Failure {
  const isDelete = op?.startsWith("delete") === true;
  if (!urn || isBookkeeping(urn)) return { phase: isDelete ? "delete" : "resource", message };
  const phase = unit !== undefined ? "switch" : isDelete ? "delete" : subject ? "create" : "resource";
  // Providers have no code for this, so their words only choose a hint.
  const collides = phase === "create" && /already (exists|in use|taken)|duplicate|unique|conflict/i.test(message);
  return {
    ...{ phase, subject, unit },
    message: `${labelOf(urn)}: ${message}`,
    fix: collides
      ? "Two generations exist side by side for a moment, so a fixed name collides. Name the resource with gen.name."
      : undefined,
  };
}
