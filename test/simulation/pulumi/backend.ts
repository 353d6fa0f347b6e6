// The checkpoint as Pulumi keeps it, and what the engine does to it with no program: refresh, and the order of deletes.
import type { PendingOperation, StoredResource } from "../../../src/core/stack/checkpoint";
import { type Cloud, type Kind, Refusal } from "../model/cloud";
import { broken } from "../referee/run";

export const unknown = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/** A call that failed. */
export interface Fault {
  urn?: string | undefined;
  op?: string | undefined;
  message: string;
}

export type Matcher = (urn: string) => boolean;

/** `text` is a part of the pattern with no wildcard. It rules most URNs out sooner than the expression can. */
const globs = new Map<string, { text: string; expression: RegExp }>();

/** `--target`, as the CLI reads it. This is written apart from the core's matcher, so that it can disagree. */
export function matcherOf(patterns: string[] | undefined): Matcher {
  if (!patterns || patterns.length === 0) return () => true;
  if (globs.size > 20_000) globs.clear();
  const quoted = (text: string) => text.replace(/\W/g, "\\$&");
  const matchers = patterns.map((pattern) => {
    let glob = globs.get(pattern);
    if (!glob) {
      const parts = pattern.split("**").map((part) => part.split("*").map(quoted).join("[^:]*"));
      glob = { text: pattern.split("*").findLast(Boolean) ?? "", expression: new RegExp(`^${parts.join(".*")}$`) };
      globs.set(pattern, glob);
    }
    return glob;
  });
  const known = new Map<string, boolean>();
  return (urn) => {
    let matches = known.get(urn);
    if (matches === undefined) {
      matches = matchers.some(({ text, expression }) => urn.includes(text) && expression.test(urn));
      known.set(urn, matches);
    }
    return matches;
  };
}

const kinds = new Map<string, Kind>([
  ["Database", "Server"],
  ["Lease", "Volume"],
  ["VolumeAttachment", "Volume"],
]);

export function kindOf({ type }: { type: string }) {
  const name = type.slice("fake:index:".length);
  return kinds.get(name) ?? (name as Kind);
}

/** The SDK lists every property's dependencies among the resource's own, so these are all of them. */
export function requirementsOf({ parent, dependencies }: Pick<StoredResource, "parent" | "dependencies">) {
  return parent ? [parent, ...(dependencies ?? [])] : (dependencies ?? []);
}

export function withDependencies(resource: StoredResource, map: (urns: string[]) => string[]): StoredResource {
  const propertyDependencies: Record<string, string[]> = {};
  for (const [key, urns] of Object.entries(resource.propertyDependencies ?? {}))
    propertyDependencies[key] = map(urns ?? []);
  return { ...resource, dependencies: map(resource.dependencies ?? []), propertyDependencies };
}

/** Deletes in waves: each resource goes before those that it depends on, and that come before it in the checkpoint. */
export function deleteWaves(doomed: StoredResource[]) {
  const waves: StoredResource[][] = [];
  const levels = new Map<string, number>();
  for (const resource of doomed) {
    const level = Math.max(-1, ...requirementsOf(resource).map((urn) => levels.get(urn) ?? -1)) + 1;
    levels.set(resource.urn, Math.max(level, levels.get(resource.urn) ?? 0));
    waves[level] = [...(waves[level] ?? []), resource];
  }
  return waves.reverse();
}

export class Backend {
  resources: StoredResource[] = [];
  pending: PendingOperation[] = [];
  private seconds = 0;

  constructor(readonly cloud: Cloud) {}

  timestamp() {
    return timestampAt(++this.seconds);
  }

  /** Pulumi refuses to load a checkpoint in which a resource comes before what it depends on, or twice. */
  save(resources: StoredResource[], pending: PendingOperation[]) {
    const seen = new Set<string>();
    const current = new Set<string>();
    for (const resource of resources) {
      const missing = requirementsOf(resource).find((urn) => !seen.has(urn));
      if (missing) broken("checkpoint", `${resource.urn} comes before ${missing}`);
      if (!resource.delete && current.has(resource.urn)) broken("checkpoint", `${resource.urn} is there twice`);
      if (!resource.delete) current.add(resource.urn);
      seen.add(resource.urn);
    }
    this.resources = resources;
    // Every write drops the pending updates and deletes that an earlier kill left.
    this.pending = [...pending, ...this.pending.filter(({ type }) => type === "creating")];
  }

  /** A read that fails leaves its resource as it was, and the others are stored all the same. */
  refresh(patterns: string[] | undefined) {
    const isTargeted = matcherOf(patterns);
    const faults: Fault[] = [];
    const changed = new Set<string>();
    const present = new Set<string>();
    const resources: StoredResource[] = [];
    let hasLost = false;
    for (let resource of this.resources) {
      const { urn, id = "", custom, pendingReplacement, inputs = {}, outputs } = resource;
      if (custom && !pendingReplacement && isTargeted(urn)) {
        try {
          const found = this.cloud.read(kindOf(resource), id, inputs) as Pick<StoredResource, "inputs" | "outputs">;
          if (!found || !isAlike(found.outputs, outputs)) changed.add(urn);
          hasLost ||= !found;
          if (!found) continue;
          if (changed.has(urn)) resource = { ...resource, ...found, modified: this.timestamp() };
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
          faults.push({ urn, op: "refresh", message: error.message });
        }
      }
      resources.push(hasLost ? withDependencies(resource, (urns) => urns.filter((one) => present.has(one))) : resource);
      present.add(urn);
    }
    this.cloud.luck.point("store the refresh");
    this.save(resources, []);
    return faults;
  }
}

export function isAlike(a: Record<string, unknown> = {}, b: Record<string, unknown> = {}) {
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length &&
    keys.every((key) => a[key] === b[key] || (Array.isArray(a[key]) && String(a[key]) === String(b[key])))
  );
}

const timestamps: string[] = [];

function timestampAt(seconds: number) {
  timestamps[seconds] ??= new Date(seconds * 1000).toISOString();
  return timestamps[seconds];
}
