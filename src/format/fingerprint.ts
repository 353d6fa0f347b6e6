// Part of the stored format: the same program must give the same fingerprint in every release.
import { createHash } from "node:crypto";
import { canonical, hasUnknown, isRecord, type Json, reveal } from "../core/data";
import { orderPath, unknownDigest } from "../core/planning/differences";
import type { Fingerprint } from "../core/records";

/** What counts of a provision step. */
export interface Provision {
  name: string;
  /** The action's kind, or "function". */
  kind: string;
  /** The part of its arguments that the action chose, with secrets revealed. */
  essence: unknown;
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

function child(path: string, key: string): string {
  return /^[A-Za-z_][\w-]*$/.test(key) ? `${path}.${key}` : `${path}[${JSON.stringify(key)}]`;
}

function holdsFiles(value: unknown): boolean {
  return isFiles(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsFiles));
}

/** Objects are opened two levels deep, so that a plan can name what changed, and as deep as it takes to reach `files()`. */
function add(into: Fingerprint, path: string, value: unknown, depth: number): void {
  if (value === undefined) return;
  if (isFiles(value)) {
    into.digests[path] = digest(value.digest);
    into.files[path] = { path: value.path, entries: { ...value.entries } };
  } else if (holdsFiles(value) || (isRecord(value) && depth < 2 && (depth === 0 || Object.keys(value).length > 0))) {
    for (const [key, item] of Object.entries(value as object)) {
      add(into, Array.isArray(value) ? `${path}[${key}]` : child(path, key), item, depth + 1);
    }
  } else {
    into.digests[path] = hasUnknown(value) ? unknownDigest : digest(value);
  }
}

function addStep(into: Fingerprint, { name, kind, essence }: Provision): void {
  const path = child("provision", name);
  into.digests[`${path} action`] = digest(kind);
  add(into, path, essence, 0);
}

export function fingerprintOf(inputs: Json, provisions: Provision[]): Fingerprint {
  const fingerprint: Fingerprint = { digests: {}, files: {} };
  add(fingerprint, "inputs", reveal(inputs) ?? {}, 0);
  for (const step of provisions) addStep(fingerprint, step);
  fingerprint.digests[orderPath] = digest(provisions.map(({ name }) => name));
  return fingerprint;
}

/** Whether a step is as `stored` recorded it. */
export function isUnchanged(step: Provision, stored: Fingerprint): boolean {
  const current: Fingerprint = { digests: {}, files: {} };
  addStep(current, step);
  const path = child("provision", step.name);
  const before = Object.entries(stored.digests).filter(
    ([key]) => key.startsWith(path) && /^($|[ .[])/.test(key.slice(path.length)),
  );
  return canonical(Object.fromEntries(before)) === canonical(current.digests);
}
