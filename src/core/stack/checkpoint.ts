// A stack's stored resources, as `stack export` gives them, and the graph that they form.
import { type Json, mapValues } from "../data";
import { isProvider, providerUrn, rootType } from "./urn";

export interface StoredResource {
  urn: string;
  type: string;
  custom?: boolean;
  id?: string;
  /** It has been replaced, and waits to be deleted. */
  delete?: boolean;
  /** It was deleted to make room for a replacement that has not been made. */
  pendingReplacement?: boolean;
  external?: boolean;
  /** It is a part of this resource, such as a Terraform module, that the provider shows and no program declares. */
  viewOf?: string;
  protect?: boolean;
  retainOnDelete?: boolean;
  parent?: string;
  provider?: string;
  dependencies?: string[] | null;
  propertyDependencies?: Record<string, string[] | null>;
  deletedWith?: string;
  inputs?: Record<string, Json>;
  outputs?: Record<string, Json>;
  replaceWith?: string[] | null;
  resourceHooks?: Record<string, string[] | null>;
  created?: string;
  modified?: string;
}

export interface PendingOperation {
  type: "creating" | "updating" | "deleting" | "reading" | "importing";
  resource: StoredResource;
}

/** What must be in the checkpoint before this resource. */
export function needsOf(resource: StoredResource): string[] {
  const { parent, provider = "", dependencies, propertyDependencies = {}, deletedWith } = resource;
  const all = [
    parent,
    providerUrn(provider),
    deletedWith,
    ...(resource.replaceWith ?? []),
    ...(dependencies ?? []),
    ...Object.values(propertyDependencies).flat(),
  ];
  return [...new Set(all.filter((urn): urn is string => Boolean(urn)))];
}

/** By property: the resources whose outputs it was made from. */
export function readsOf({ propertyDependencies = {} }: StoredResource): Record<string, string[]> {
  return mapValues(propertyDependencies, (urns) => urns ?? []);
}

/** A provider manages it in the cloud. */
export function isManaged({ urn, custom, external, viewOf }: StoredResource): boolean {
  return custom === true && !external && !viewOf && !isProvider(urn);
}

export function hasDeleteHooks({ resourceHooks = {} }: StoredResource): boolean {
  return Object.entries(resourceHooks).some(([moment, names]) => moment.endsWith("Delete") && names?.length);
}

/** `start`, and all that `edges` reach from it. */
export function reach(start: Iterable<string>, edges: (urn: string) => Iterable<string>): Set<string> {
  const found = new Set(start);
  for (const urn of found) for (const next of edges(urn)) found.add(next);
  return found;
}

export class Checkpoint {
  private readonly current = new Map<string, StoredResource>();
  private readonly needs = new Map<string, string[]>();
  private readonly neededBy = new Map<string, string[]>();

  constructor(
    readonly resources: StoredResource[],
    readonly pending: PendingOperation[],
  ) {
    for (const resource of resources) {
      if (!resource.delete) this.current.set(resource.urn, resource);
      const needs = needsOf(resource);
      this.needs.set(resource.urn, [...(this.needs.get(resource.urn) ?? []), ...needs]);
      for (const urn of needs) {
        if (!this.neededBy.has(urn)) this.neededBy.set(urn, []);
        this.neededBy.get(urn)?.push(resource.urn);
      }
    }
  }

  /** The resource that stands for the stack itself. An empty stack has none. */
  get root(): StoredResource | undefined {
    return this.resources.find(({ type }) => type === rootType);
  }

  /** The resource of this URN that is not waiting to be deleted. */
  get(urn: string): StoredResource | undefined {
    return this.current.get(urn);
  }

  /** The copies that have been replaced, and wait to be deleted. */
  get oldCopies(): StoredResource[] {
    return this.resources.filter((resource) => resource.delete);
  }

  dependentsOf(urn: string): string[] {
    return this.neededBy.get(urn) ?? [];
  }

  /** `urns`, and all that they depend on. The search does not go on past a resource that fails `through`. */
  withDependencies(urns: Iterable<string>, through: (urn: string) => boolean = () => true): Set<string> {
    return reach(urns, (urn) => (through(urn) ? (this.needs.get(urn) ?? []) : []));
  }

  /** `urns`, and all that depends on them. The search does not enter a resource that fails `among`. */
  withDependents(urns: Iterable<string>, among: (urn: string) => boolean = () => true): Set<string> {
    return reach(urns, (urn) => (this.neededBy.get(urn) ?? []).filter(among));
  }
}
