// Part of the stored format: the same program must give the same fingerprint in every release.
import { createHash } from "node:crypto";
import { canonical, hasUnknown, isRecord, type Json, reveal, secretKeysIn } from "../core/data";
import { comparableDigests, isWithin, orderPath, unknownDigest } from "../core/planning/differences";
import type { Fingerprint } from "../core/records";

/** What counts of a provision step. */
export interface Provision {
  name: string;
  /** The action's kind, or "function". */
  kind: string;
  /** The part of its arguments that the action chose, with secrets revealed. */
  essence: unknown;
  /** By label: what counts too, and did not in format 1. */
  extras?: Record<string, unknown> | undefined;
  /** The keys of the secret objects among its arguments. */
  secretKeys?: string[] | undefined;
}

/** What is stored of the result of `files()`. */
interface StoredFiles {
  path: string;
  digest: string;
  entries: Readonly<Record<string, string>>;
}

function isFiles(value: unknown): value is StoredFiles {
  return isRecord(value) && value.kind === "changeover:files";
}

export function digest(value: unknown): string {
  return createHash("sha256").update(canonical(value)).digest("hex").slice(0, 32);
}

export function childPath(path: string, key: string): string {
  return /^[A-Za-z_][\w-]*$/.test(key) ? `${path}.${key}` : `${path}[${JSON.stringify(key)}]`;
}

function holdsFiles(value: unknown): boolean {
  return isFiles(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsFiles));
}

/** A fingerprint in the making. */
interface Digesting extends Fingerprint {
  extraDigests: Record<string, string>;
  secretPaths: string[];
}

function digestOf(value: unknown): string {
  return hasUnknown(value) ? unknownDigest : digest(value);
}

/** Objects are opened two levels deep, so that a plan can name what changed, and as deep as it takes to reach `files()`. */
function add(into: Digesting, path: string, value: unknown, depth: number, secretKeys: readonly string[]): void {
  if (value === undefined) return;
  if (isFiles(value)) {
    into.digests[path] = digest(value.digest);
    into.files[path] = { path: value.path, entries: { ...value.entries } };
  } else if (holdsFiles(value) || (isRecord(value) && depth < 2 && (depth === 0 || Object.keys(value).length > 0))) {
    if (Object.keys(value as object).some((key) => secretKeys.includes(key))) into.secretPaths.push(path);
    for (const [key, item] of Object.entries(value as object)) {
      add(into, Array.isArray(value) ? `${path}[${key}]` : childPath(path, key), item, depth + 1, secretKeys);
    }
  } else {
    into.digests[path] = digestOf(value);
  }
}

function digestSteps(provisions: Provision[]): Digesting {
  const into: Digesting = { digests: {}, files: {}, extraDigests: {}, secretPaths: [] };
  for (const { name, kind, essence, extras = {}, secretKeys = [] } of provisions) {
    const path = childPath("provision", name);
    into.digests[`${path} action`] = digest(kind);
    add(into, path, essence, 0, secretKeys);
    for (const [label, value] of Object.entries(extras))
      if (value !== undefined) into.extraDigests[`${path} ${label}`] = digestOf(value);
  }
  return into;
}

export function fingerprintOf(inputs: Json, provisions: Provision[]): Fingerprint {
  const own = digestSteps([]);
  add(own, "inputs", reveal(inputs) ?? {}, 0, secretKeysIn(inputs));
  const steps = digestSteps(provisions);
  const secretPaths = [...own.secretPaths, ...steps.secretPaths];
  return {
    digests: { ...own.digests, ...steps.digests, [orderPath]: digest(provisions.map(({ name }) => name)) },
    files: { ...own.files, ...steps.files },
    extraDigests: steps.extraDigests,
    ...(secretPaths.length > 0 && { secretPaths }),
  };
}

/** Whether a step is as `stored` recorded it. */
export function isUnchanged(step: Provision, stored: Fingerprint): boolean {
  const path = childPath("provision", step.name);
  const [before, after] = comparableDigests(stored, digestSteps([step]));
  const ofStep = Object.entries(before).filter(([key]) => isWithin(key, path));
  return canonical(Object.fromEntries(ofStep)) === canonical(after);
}
