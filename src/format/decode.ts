import * as z from "zod/mini";
import { canonical, type Json } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Attempt, Birth, Ledger, Seal } from "../core/records";
import { releaseSchema, releaseSource, versionsSchema } from "../core/watch/stored";

export const formatVersion = 2;

const json = z.custom<Json>((value) => value !== undefined);
const table = <T>(value: z.ZodMiniType<T>): z.ZodMiniType<Record<string, T>> => z.record(z.string(), value);
const flag = z.optional(z.boolean());
const count = z.int().check(z.nonnegative());
const place = { unit: z.string(), member: z.optional(z.string()) };
const showing = z.object({ serve: z.optional(count), trial: z.optional(count), percent: z.optional(z.number()) });
const source = z.optional(z.object({ commit: z.string(), dirty: z.boolean() }));
const origin = z.optional(z.object({ by: z.string(), source }));

export const birthSchema: z.ZodMiniType<Birth> = z.object({
  ...place,
  number: count,
  name: z.string(),
  createdAt: z.number(),
  reason: z.enum(["first", "changed", "replace", "maxAge", "unhealthy", "watched"]),
  why: z.string(),
  adopted: flag,
  origin,
});

const fingerprint = z.object({
  digests: table(z.string()),
  files: table(z.object({ path: z.string(), entries: table(z.string()) })),
  extraDigests: z.optional(table(z.string())),
  secretPaths: z.optional(z.array(z.string())),
});
const previous = z.optional(z.object({ number: count, outputs: json, addresses: z.array(z.string()) }));

export const attemptSchema: z.ZodMiniType<Attempt> = z.object({
  passed: count,
  complete: z.boolean(),
  fingerprint,
  results: table(json),
  memory: table(z.string()),
  pending: z.array(z.string()),
  previous,
});

const sealedResource = z.object({
  type: z.string(),
  id: z.string(),
  name: z.string(),
  declared: z.optional(table(z.string())),
  checked: z.optional(table(z.string())),
  addresses: table(z.string()),
});

export const sealSchema: z.ZodMiniType<Seal> = z.object({
  fingerprint,
  outputs: json,
  results: table(json),
  steps: z.array(
    z.object({
      phase: z.enum(["verify", "activate", "handOver", "takeOver", "retire"]),
      name: z.string(),
      kind: z.string(),
      args: json,
      timing: z.object({ timeout: count, retries: count, interval: count, stableFor: count }),
      optional: flag,
      secret: flag,
      onFailure: z.optional(z.object({ kind: z.string(), args: json })),
    }),
  ),
  memory: table(z.string()),
  host: z.optional(json),
  login: z.optional(json),
  previous,
  updatedBy: origin,
  shown: z.optional(table(json)),
  resources: z.optional(z.array(sealedResource)),
});

export const ledgerSchema: z.ZodMiniType<Ledger> = z.object({
  slots: table(
    z.object({
      ...place,
      last: count,
      live: z.optional(count),
      switching: z.optional(
        z.object({
          to: z.optional(count),
          exposed: z.array(count),
          shown: z.optional(showing),
          opened: flag,
          back: flag,
          paused: flag,
          drained: flag,
        }),
      ),
      marks: table(
        z.object({
          served: flag,
          failed: flag,
          mended: flag,
          awaiting: z.optional(z.object({ percent: z.optional(z.number()), readers: table(z.string()) })),
          rejected: flag,
          updating: flag,
          resealed: flag,
          outdated: flag,
          joined: z.optional(json),
          inPlace: flag,
          lastOfCluster: flag,
          scratch: z.optional(z.union([z.literal(true), z.array(z.string())])),
          keepUntil: z.optional(z.number()),
          stopped: flag,
          namedBy: z.optional(table(z.number())),
          cachedUntil: z.optional(z.number()),
          dead: flag,
          retiring: flag,
          retired: flag,
          results: z.optional(table(json)),
          lost: z.optional(z.array(z.string())),
          resources: z.optional(z.array(sealedResource)),
          addedOutputs: z.optional(table(json)),
          unexplained: z.optional(z.array(z.string())),
          release: z.optional(releaseSchema),
          left: z.optional(z.object({ number: count, source, digests: table(z.string()) })),
        }),
      ),
    }),
  ),
  renames: z.array(z.object({ from: z.object(place), to: z.string(), upTo: count })),
  confirmed: table(table(json)),
  params: table(json),
  watched: table(json),
  bases: z.optional(
    z.array(
      z.object({
        watched: table(json),
        served: z.array(z.object({ ...place, id: z.string(), outputs: json, results: table(json) })),
        source: releaseSource,
        left: flag,
      }),
    ),
  ),
  workflow: z.optional(z.object({ id: z.string(), name: z.string(), stack: z.string() })),
  source,
  versions: z.optional(versionsSchema),
  rolledBack: z.optional(z.array(z.string())),
  readers: z.optional(
    table(
      z.object({
        units: z.array(z.string()),
        inputs: z.optional(table(json)),
        reads: z.optional(table(z.array(z.string()))),
      }),
    ),
  ),
});

const envelope = z.object({ format: z.int().check(z.positive()), data: z.unknown() });

export function encode(data: unknown): string {
  return canonical({ format: formatVersion, data });
}

/** The format that a record was written in. */
export function formatOf(text: unknown): number | undefined {
  return typeof text === "string" ? envelope.safeParse(JSON.parse(text)).data?.format : undefined;
}

/** Reads a record that `encode` wrote. `where` names its resource in the error. */
export function decode<T>(schema: z.ZodMiniType<T>, text: unknown, where: string): T {
  const damaged = (detail: string): ChangeoverError =>
    new ChangeoverError(`The stored record ${where} is damaged: ${detail}. Nothing was changed.`, {
      fix: "Restore an earlier checkpoint with `pulumi stack import --file FILE`. A self-managed backend keeps them under .pulumi/history and .pulumi/backups.",
      exitCode: 4,
    });
  let parsed: unknown;
  try {
    parsed = JSON.parse(String(text));
  } catch {
    throw damaged("it is not JSON");
  }
  const outer = envelope.safeParse(parsed);
  if (!outer.success) throw damaged("it has no format version");
  if (outer.data.format > formatVersion) {
    throw new ChangeoverError(
      `This stack was written by a newer changeover (format ${outer.data.format}; this one reads up to ${formatVersion}).`,
      { code: "state-too-new", fix: "Upgrade: npm install changeover@latest" },
    );
  }
  const inner = schema.safeParse(outer.data.data);
  if (!inner.success) throw damaged(`"${inner.error.issues[0]?.path.join(".")}" is not valid`);
  return inner.data;
}
