// A stack's stored resources, as `stack export` gives them, and the graph that they form.
import type { Json } from "../core/data";
import { ChangeoverError } from "../core/errors";
import { providerUrn, rootType } from "../core/stack/urn";
import { pulumi, type Workspace, withLazyCollector } from "./cli";

export interface StoredResource {
  urn: string;
  type: string;
  custom?: boolean;
  id?: string;
  /** It has been replaced, and waits to be deleted. */
  delete?: boolean;
  external?: boolean;
  protect?: boolean;
  retainOnDelete?: boolean;
  parent?: string;
  provider?: string;
  dependencies?: string[] | null;
  propertyDependencies?: Record<string, string[] | null>;
  deletedWith?: string;
  inputs?: Record<string, Json>;
  outputs?: Record<string, Json>;
  created?: string;
  additionalSecretOutputs?: string[];
  ignoreChanges?: string[];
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
    ...(dependencies ?? []),
    ...Object.values(propertyDependencies).flat(),
  ];
  return [...new Set(all.filter((urn): urn is string => Boolean(urn)))];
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

  /** `urns`, and all that they depend on. The search does not go on past a resource that fails `through`. */
  withDependencies(urns: Iterable<string>, through: (urn: string) => boolean = () => true): Set<string> {
    return reach(urns, (urn) => (through(urn) ? (this.needs.get(urn) ?? []) : []));
  }

  /** `urns`, and all that depends on them. The search does not enter a resource that fails `among`. */
  withDependents(urns: Iterable<string>, among: (urn: string) => boolean = () => true): Set<string> {
    return reach(urns, (urn) => (this.neededBy.get(urn) ?? []).filter(among));
  }
}

interface Export {
  version: number;
  deployment?: { resources?: StoredResource[]; pending_operations?: PendingOperation[] };
}

export async function exportStack(workspace: Workspace, stack: string): Promise<Checkpoint> {
  const text = await pulumi(withLazyCollector(workspace), ["stack", "export", "--stack", stack, "--show-secrets"]);
  const { version, deployment }: Export = JSON.parse(text);
  if (version > 4) {
    throw new ChangeoverError(`The stack's checkpoint has version ${version}, which this changeover does not know.`, {
      fix: "Upgrade: npm install changeover@latest",
    });
  }
  return new Checkpoint(deployment?.resources ?? [], deployment?.pending_operations ?? []);
}
