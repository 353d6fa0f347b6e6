// A current CLI sends the service a journal of each update in place of whole checkpoints. This makes a checkpoint of it.

interface Resource {
  urn: string;
  parent?: string | undefined;
  delete?: boolean;
  pendingReplacement?: boolean;
  dependencies?: string[] | undefined;
  propertyDependencies?: Record<string, string[] | null> | undefined;
  deletedWith?: string | undefined;
  aliases?: string[] | undefined;
}

interface Operation {
  type: string;
}

export interface Deployment {
  manifest: unknown;
  resources?: Resource[];
  pending_operations?: Operation[];
  secrets_providers?: unknown;
}

/** `Old` fields are positions in the update's base. `New` fields name the operation that made the resource. */
export interface JournalEntry {
  kind: number;
  sequenceID: number;
  operationID: number;
  state?: Resource;
  operation?: Operation;
  removeOld?: number | null;
  removeNew?: number | null;
  deleteOld?: number;
  deleteNew?: number;
  pendingReplacementOld?: number;
  pendingReplacementNew?: number;
  isRefresh?: boolean;
  secretsProvider?: unknown;
  newSnapshot?: Deployment;
}

const kinds = ["begin", "success", "failure", "refreshed", "outputs", "write", "secrets", "rebuilt"] as const;

class Replay {
  private readonly old = new Map<number, Resource>();
  private readonly made = new Map<number, Resource>();
  private readonly pending = new Map<number, Operation | undefined>();
  private hasRefreshed = false;

  constructor(private readonly base: Deployment) {
    for (const [index, resource] of (base.resources ?? []).entries()) this.old.set(index, resource);
  }

  /** Returns the replay that takes the next entry. */
  add(entry: JournalEntry): Replay {
    const { operationID, state, removeOld, removeNew } = entry;
    const kind = kinds[entry.kind];
    if (kind === undefined) throw new Error(`The lab does not know journal entries of kind ${entry.kind}.`);
    if (kind === "write") return new Replay(entry.newSnapshot ?? this.base);
    if (kind === "rebuilt") return new Replay(this.deployment);
    if (kind === "secrets") this.base.secrets_providers = entry.secretsProvider;
    if (kind === "begin") this.pending.set(operationID, entry.operation);
    else if (kind !== "outputs" && kind !== "secrets") this.pending.delete(operationID);
    this.hasRefreshed ||= kind === "refreshed" || (kind === "success" && entry.isRefresh === true);

    const change = (
      where: Map<number, Resource>,
      key: number | null | undefined,
      to: Partial<Resource> | null,
    ): void => {
      const resource = where.get(key ?? -1);
      if (resource && to) where.set(key ?? -1, to.urn ? (to as Resource) : { ...resource, ...to });
      else where.delete(key ?? -1);
    };
    if (kind === "success") {
      if (state) this.made.set(operationID, state);
      change(this.old, removeOld, null);
      change(this.made, removeNew, null);
      change(this.old, entry.deleteOld, { delete: true });
      change(this.made, entry.deleteNew, { delete: true });
      change(this.old, entry.pendingReplacementOld, { pendingReplacement: true });
      change(this.made, entry.pendingReplacementNew, { pendingReplacement: true });
    } else if (kind === "refreshed" || (kind === "outputs" && state)) {
      change(this.old, removeOld, state ?? null);
      change(this.made, removeNew, state ?? null);
    }
    return this;
  }

  get deployment(): Deployment {
    const resources = renamed([...this.made.values(), ...this.old.values()]);
    const creating = (this.base.pending_operations ?? []).filter(({ type }) => type === "creating");
    return {
      ...this.base,
      resources: this.hasRefreshed ? withoutDangling(resources) : resources,
      pending_operations: [...[...this.pending.values()].flatMap((operation) => operation ?? []), ...creating],
    };
  }
}

function withReferences(resource: Resource, map: (urn: string) => string[]): Resource {
  const { dependencies, propertyDependencies, deletedWith } = resource;
  return {
    ...resource,
    dependencies: dependencies?.flatMap(map),
    propertyDependencies:
      propertyDependencies &&
      Object.fromEntries(Object.entries(propertyDependencies).map(([key, urns]) => [key, (urns ?? []).flatMap(map)])),
    deletedWith: deletedWith && map(deletedWith)[0],
  };
}

/** What still names a resource by an alias gets its new URN. */
function renamed(resources: Resource[]): Resource[] {
  const names = new Map(resources.flatMap(({ urn, aliases }) => (aliases ?? []).map((alias) => [alias, urn] as const)));
  const now = (urn: string): string => names.get(urn) ?? urn;
  return resources.map((resource) => ({
    ...withReferences(resource, (urn) => [now(urn)]),
    urn: now(resource.urn),
    parent: resource.parent && now(resource.parent),
    aliases: undefined,
  }));
}

/** A refresh may drop a resource that others depend on. */
function withoutDangling(resources: Resource[]): Resource[] {
  const present = new Set(resources.map(({ urn }) => urn));
  return resources.map((resource) => withReferences(resource, (urn) => (present.has(urn) ? [urn] : [])));
}

export function replayed(base: Deployment, entries: JournalEntry[]): Deployment {
  return entries
    .toSorted((a, b) => a.sequenceID - b.sequenceID)
    .reduce((replay, entry) => replay.add(entry), new Replay({ ...base })).deployment;
}
