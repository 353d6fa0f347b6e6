// What is stored with a stack. A change here is a change of format: see docs/format.md.
import type { Json } from "./data";
import type { Origin, Source } from "./origin";
import type { Release, Versions } from "./watch/stored";

/** Why a generation was built. */
export type Reason = "first" | "changed" | "replace" | "maxAge" | "unhealthy" | "watched";

/** Stored when a generation starts, before any of its resources. */
export interface Birth {
  unit: string;
  member?: string | undefined;
  number: number;
  name: string;
  createdAt: number;
  reason: Reason;
  why: string;
  /** Its resources existed before it did. Such a generation is never tainted. */
  adopted?: boolean | undefined;
  origin?: Origin | undefined;
}

export interface Timing {
  timeout: number;
  retries: number;
  interval: number;
  stableFor: number;
}

export interface StoredStep {
  phase: "verify" | "activate" | "handOver" | "takeOver" | "retire";
  name: string;
  kind: string;
  args: Json;
  timing: Timing;
  optional?: boolean | undefined;
  /** Its output is kept out of logs and history. */
  secret?: boolean | undefined;
  /** Runs if it fails, to add to its log. */
  onFailure?: { kind: string; args: Json } | undefined;
}

/** Digests of inputs and provision arguments, by their path. */
export interface Fingerprint {
  digests: Record<string, string>;
  /** For each path that holds `files()`: what is needed to name the file that changed. */
  files: Record<string, { path: string; entries: Record<string, string> }>;
  /** Digests of a provision function's text, and of secrets that a step writes. Absent in a seal of format 1. */
  extraDigests?: Record<string, string> | undefined;
  /** The paths of secret objects. The keys below them are never shown. */
  secretPaths?: string[] | undefined;
}

/** One resource of a generation, as it was when the generation was sealed. */
export interface SealedResource {
  type: string;
  id: string;
  name: string;
  /** By property: a digest of the input as the program declared it, and as the provider's check left it. */
  declared?: Record<string, string> | undefined;
  checked?: Record<string, string> | undefined;
  /** By output: the addresses that the cloud gave it. */
  addresses: Record<string, string>;
}

/** The generation that another was built to replace, as it was then. */
export interface Predecessor {
  number: number;
  outputs: Json;
  addresses: string[];
}

/** Stored once a generation is verified. Nothing outside it sees its outputs before that. */
export interface Seal {
  fingerprint: Fingerprint;
  outputs: Json;
  results: Record<string, Json>;
  steps: StoredStep[];
  memory: Record<string, string>;
  /** What `gen.host` was given. */
  host?: Json | undefined;
  /** Without `gen.host`: the connection of its SSH steps, for `changeover ssh`. */
  login?: Json | undefined;
  /** Absent in a seal of format 1. */
  resources?: SealedResource[] | undefined;
  /** What `gen.previous` was, if `build` read it. */
  previous?: Predecessor | undefined;
  /** The last in-place update. */
  updatedBy?: Origin | undefined;
  /** By path: the inputs and provision arguments as `--diff` shows them, with secrets masked. It decides nothing. */
  shown?: Record<string, Json> | undefined;
}

/** How far a generation got. It is stored when a provision step fails, and before the verify steps begin. */
export interface Attempt {
  /** How many provision steps passed, and whether that is all of them. */
  passed: number;
  complete: boolean;
  /** Of its inputs and those steps. */
  fingerprint: Fingerprint;
  results: Record<string, Json>;
  memory: Record<string, string>;
  /** The resources that it had declared, and that did not exist yet. */
  pending: string[];
  previous?: Predecessor | undefined;
}

/** A candidate's wait for a person. */
export interface Awaiting {
  /** The share of the traffic that it has on trial. */
  percent?: number | undefined;
  /** By relative URN: a checksum of what the program said of each reader, apart from what that reads. */
  readers: Record<string, string>;
}

/** What has happened to a generation since it was built. */
export interface Marks {
  /** Readers may have seen it, so it must retire before it is deleted. */
  served?: boolean | undefined;
  /** One of its own steps failed, so only `retry` goes on with it. */
  failed?: boolean | undefined;
  /** `retry` has gone on with it. */
  mended?: boolean | undefined;
  /** Only `promote` makes it live. */
  awaiting?: Awaiting | undefined;
  /** It failed after it was verified, and is never chosen again. */
  rejected?: boolean | undefined;
  /** An in-place update began and has not been verified. */
  updating?: boolean | undefined;
  /** While `updating`: the update was sealed, and waits only for the switch to be final. */
  resealed?: boolean | undefined;
  /** It serves in a fleet, and a roll that has begun is still to change it. Only `status` reads this. */
  outdated?: boolean | undefined;
  /** Its outputs, stored before it first tried to join a cluster. */
  joined?: Json | undefined;
  /** What the seal of a cluster's member listed, stored as it retires: a delete that is cut short takes the seal first. */
  resources?: SealedResource[] | undefined;
  /** Its unit has been updated in place while it served, so it holds data. */
  inPlace?: boolean | undefined;
  /** It served in a cluster that has had no live member since, so it holds that cluster's state. */
  lastOfCluster?: boolean | undefined;
  /** The names of its resources that the program calls scratch space, or `true` for all of them. */
  scratch?: true | string[] | undefined;
  /** It is known to hold nothing: it has not begun to take over, or has handed over since. */
  stopped?: boolean | undefined;
  keepUntil?: number | undefined;
  /** By relative URN: the DNS records that name it, with their TTLs in milliseconds. */
  namedBy?: Record<string, number> | undefined;
  /** Clients may have cached a record that named it until then. */
  cachedUntil?: number | undefined;
  /** It was unhealthy when it stopped serving, so a failed retire step does not keep it. */
  dead?: boolean | undefined;
  retiring?: boolean | undefined;
  retired?: boolean | undefined;
  /** The results of its activate steps. */
  results?: Record<string, Json> | undefined;
  /** The resources that it has lost. Only a seal of format 1 needs this: later ones list what they should have. */
  lost?: string[] | undefined;
  /** Fields that `build` has returned since it was sealed, with the values that they have for it. */
  addedOutputs?: Record<string, Json> | undefined;
  /** It was built because these properties of its predecessor differed, though the program had not changed them. */
  unexplained?: string[] | undefined;
  /** The watched values and the commit that last described it. Absent if the program has neither. */
  release?: Release | undefined;
  /** A rollback returned to it from generation `number`, which had these digests where the two differed. */
  left?: { number: number; source?: Source | undefined; digests: Record<string, string> } | undefined;
}

/** What a slot's readers get: the generation that serves, and one that has `percent` of the traffic on trial. */
export interface Showing {
  serve?: number | undefined;
  trial?: number | undefined;
  percent?: number | undefined;
}

export interface Switching {
  /** Absent when the slot is being emptied. */
  to?: number | undefined;
  /** The generations that readers may be on besides the live one, in the order that they were last shown. */
  exposed: number[];
  /** What the gate showed when it last opened. */
  shown?: Showing | undefined;
  /** The gate has opened since the switch last began, so activate steps have passed. */
  opened?: boolean | undefined;
  /** The readers are being put back as they were. */
  back?: boolean | undefined;
  /** A generation has begun to hand over, so the slot's work may stand still until one takes over. */
  paused?: boolean | undefined;
  /** The live generation is out of its fleet's `members`, to be updated in place. */
  drained?: boolean | undefined;
}

/** A reader as it was before a switch began. */
export interface FormerReader {
  /** The units whose switches change it. */
  units: string[];
  /** Both are absent if it did not exist. `reads` has, by property, the relative URNs that the input was made from. */
  inputs?: Record<string, Json> | undefined;
  reads?: Record<string, string[]> | undefined;
}

/** A slot is a unit, or one member of a fleet: the place that one generation at a time fills. */
export interface SlotRecord {
  unit: string;
  member?: string | undefined;
  /** The highest number ever given out. */
  last: number;
  live?: number | undefined;
  /** Present from before readers can move until they are known to have. */
  switching?: Switching | undefined;
  marks: Record<string, Marks>;
}

export interface Rename {
  from: { unit: string; member?: string | undefined };
  to: string;
  /** Generations up to this number were born under the old name. */
  upTo: number;
}

/** What a program reads besides its own text and settings: watched values, and the generations that serve. */
export interface Baseline {
  watched: Record<string, Json>;
  served: { id: string; unit: string; member?: string | undefined; outputs: Json; results: Record<string, Json> }[];
  source?: Source | undefined;
  /** A rollback left it. No run is unfinished, but what was not rolled back may still be built on it. */
  left?: boolean | undefined;
}

/** The lifecycle facts of the whole stack. Each write stores a new copy, and the newest copy counts. */
export interface Ledger {
  slots: Record<string, SlotRecord>;
  renames: Rename[];
  /** The results of confirm steps, by unit. */
  confirmed: Record<string, Record<string, Json>>;
  params: Record<string, Json>;
  /** By name: the watched values that the last run set out to apply. */
  watched: Record<string, Json>;
  /** Present until that run's work is finished: what the generations that it has not replaced were built on. */
  bases?: Baseline[] | undefined;
  /** The checkout of the program that a run last set out to apply. Absent if that was not in git. */
  source?: Source | undefined;
  versions?: Versions | undefined;
  /** The slots that a rollback has taken to an earlier program since one was last applied. */
  rolledBack?: string[] | undefined;
  /** By relative URN: the readers of the switches that are open. */
  readers?: Record<string, FormerReader> | undefined;
  /** The workflow that has not ended. Its journal is found by the stack's name, and this mark outlives a rename. */
  workflow?: { id: string; name: string; stack: string } | undefined;
}
