// What a stack stores about releases. A change here is a change of format: see docs/format.md.
import * as z from "zod/mini";
import type { Json } from "../data";
import type { Source } from "../origin";

/** By name. */
export type Values = Record<string, Json>;

/** What last described a generation. Going back to the generation, or building it again, goes back to this. */
export interface Release {
  watched: Values;
  source?: Source | undefined;
  /** Rises with each generation of the slot that an edit caused. */
  edition: number;
  /** While its watched values are new: the last ones on which a generation of the slot has lasted. */
  fallback?: Values | undefined;
}

/** By the name of a watched value, or "program" for commits: which versions are taken. */
export interface Versions {
  pinned: Values;
  skipped: Record<string, Json[]>;
  /** The version that a run set out to apply, and that a later run left for the one before it. */
  failed: Values;
}

const json = z.custom<Json>((value) => value !== undefined);
const values = z.record(z.string(), json);

export const releaseSource: z.ZodMiniType<Source | undefined> = z.optional(
  z.object({ commit: z.string().check(z.regex(/^[\da-f]+$/)), dirty: z.boolean() }),
);

export const releaseSchema: z.ZodMiniType<Release> = z.object({
  watched: values,
  source: releaseSource,
  edition: z.int(),
  fallback: z.optional(values),
});

export const versionsSchema: z.ZodMiniType<Versions> = z.object({
  pinned: values,
  skipped: z.record(z.string(), z.array(json)),
  failed: values,
});
