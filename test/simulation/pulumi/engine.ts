// One update or preview, as Pulumi's engine makes it: the steps for each registration, and the deletes at the end.
import type { Json } from "../../../src/core/data";
import type { PendingOperation, StoredResource } from "../../../src/core/stack/checkpoint";
import type { EngineStep } from "../../../src/core/stack/update";
import { difference, Refusal } from "../model/cloud";
import {
  type Backend,
  deleteWaves,
  type Fault,
  isAlike,
  kindOf,
  type Matcher,
  matcherOf,
  requirementsOf,
  unknown,
  withDependencies,
} from "./backend";

export type Values = Record<string, Json>;

/** What a program asks of the engine. */
export interface Request {
  urn: string;
  type: string;
  custom: boolean;
  parent: string | undefined;
  inputs: Values;
  dependencies: string[];
  propertyDependencies: Record<string, string[]>;
  alias?: string | undefined;
  ignoreChanges?: string[] | undefined;
  deleteBeforeReplace?: boolean | undefined;
}

export interface Answer {
  id: string;
  outputs: Values;
}

/** The update has ended, with a fault or after Ctrl-C. */
export const ended = new Error("The update has ended.");

export class Engine {
  readonly steps = new Map<string, EngineStep[]>();
  fault: Fault | undefined;
  private readonly isTargeted: Matcher;
  private readonly base: StoredResource[];
  private readonly olds = new Map<string, StoredResource>();
  private readonly written: StoredResource[] = [];
  /** What has become of the resources that the update began with: nothing, once they are written anew or deleted. */
  private readonly since = new Map<StoredResource, StoredResource | undefined>();
  private readonly seen = new Set<string>();
  private readonly skipped = new Set<string>();
  private readonly aliased = new Map<string, string>();
  private readonly replaced = new Set<StoredResource>();
  private pending: PendingOperation | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly patterns: string[] | undefined,
    private readonly preview: boolean,
  ) {
    this.isTargeted = matcherOf(patterns);
    this.base = backend.resources;
    for (const resource of this.base) if (!resource.delete) this.olds.set(resource.urn, resource);
  }

  register(request: Request): Answer {
    const { urn, alias } = request;
    if (this.seen.has(urn)) this.fail(urn, `Duplicate resource URN '${urn}'`);
    const old = this.olds.get(urn) ?? this.olds.get(alias ?? "");
    if (old && old.urn !== urn) {
      if (this.seen.has(old.urn)) this.fail(urn, `Duplicate resource alias '${old.urn}'`);
      this.aliased.set(old.urn, urn);
    }
    this.seen.add(urn);
    if (!this.isTargeted(urn) && request.parent !== undefined) {
      if (old) this.keep(old);
      else this.skipped.add(urn);
      return { id: old?.id ?? "", outputs: old?.outputs ?? {} };
    }
    for (const need of requirementsOf(request)) {
      if (this.skipped.has(need)) this.fail(urn, `It depends on '${need}', which was not specified in --target.`);
      const unseen = this.patterns && !this.seen.has(need) && this.olds.get(need);
      if (unseen) this.keep(unseen);
    }
    const state = this.apply(request, old);
    return { id: state.id ?? "", outputs: state.outputs ?? {} };
  }

  registerOutputs(urn: string, outputs: Values) {
    const index = this.written.findIndex((resource) => resource.urn === urn);
    this.written[index] = { ...(this.written[index] as StoredResource), outputs };
  }

  /** The end of an update that has not failed. */
  deleteTheRest(interruptible = false) {
    const affected = new Set<string>();
    const doomed = this.base.flatMap((resource) => {
      const { urn } = resource;
      if (!this.isTargeted(urn) && !requirementsOf(resource).some((need) => affected.has(need))) return [];
      affected.add(urn);
      if (this.replaced.has(resource) || (!resource.delete && this.seen.has(this.aliased.get(urn) ?? urn))) return [];
      if (!this.isTargeted(urn)) this.fail(urn, "It will be destroyed, but was not specified in --target.");
      return resource;
    });
    for (const wave of deleteWaves(this.base.filter((one) => this.replaced.has(one) || doomed.includes(one)))) {
      for (const resource of this.backend.cloud.luck.dice.shuffled(wave)) {
        if (this.since.get(resource) === undefined && this.since.has(resource)) continue;
        if (interruptible && this.backend.cloud.luck.isInterrupted) throw ended;
        const isOld = resource.delete || this.replaced.has(resource);
        this.remove(resource, isOld ? "delete-replaced" : "delete");
        this.since.set(resource, undefined);
      }
    }
  }

  /** Writes the checkpoint as it stands, whatever has ended the update. */
  close() {
    if (this.preview) return;
    const left = this.base.flatMap((resource) =>
      this.since.has(resource) ? (this.since.get(resource) ?? []) : resource,
    );
    let resources = [...this.written, ...left];
    if (this.aliased.size > 0) {
      const now = (urn: string) => this.aliased.get(urn) ?? urn;
      resources = resources.map((resource) => ({
        ...withDependencies(resource, (urns) => urns.map(now)),
        ...{ urn: now(resource.urn), parent: resource.parent && now(resource.parent) },
      })) as StoredResource[];
    }
    if (this.since.size + this.written.length > 0 || this.pending)
      this.backend.save(resources, this.pending ? [this.pending] : []);
  }

  private isGone(old: StoredResource) {
    return (this.since.get(old) ?? old).pendingReplacement === true;
  }

  private keep(old: StoredResource) {
    this.seen.add(old.urn);
    for (const need of requirementsOf(old)) {
      // The engine does not look for a new name here, so it keeps a renamed dependency a second time.
      if (this.seen.has(need)) continue;
      this.keep(this.olds.get(need) ?? this.fail(old.urn, `Its dependency ${need} has no old state.`));
    }
    this.note("same", old, old);
    this.write(this.since.get(old) ?? old, old);
  }

  private apply(request: Request, old: StoredResource | undefined) {
    const { urn, type, custom, parent, dependencies, propertyDependencies, ignoreChanges } = request;
    let { inputs } = request;
    if (old && ignoreChanges?.length) {
      inputs = { ...inputs };
      for (const key of ignoreChanges) {
        if (old.inputs?.[key] === undefined) delete inputs[key];
        else inputs[key] = old.inputs[key];
      }
    }
    const { id, outputs, created, modified } = old ?? {};
    const state = {
      urn,
      type,
      custom,
      parent,
      dependencies,
      propertyDependencies,
      inputs,
      id,
      outputs,
      created,
      modified,
    } as StoredResource;
    if (!old) {
      this.note("create", undefined, state);
      return this.write(this.create(state, "create"), undefined);
    }
    const { changed, replaces } = custom ? difference(kindOf(state), old.outputs ?? {}, inputs) : noDifference;
    if (replaces.length > 0 || this.isGone(old)) return this.replace(request, old, state, changed, replaces);
    const differs = custom ? changed.length > 0 : !isAlike(old.inputs, inputs);
    this.note(differs ? "update" : "same", old, state, changed);
    if (differs && custom && this.preview) state.outputs = { ...old.outputs, ...inputs };
    else if (differs && custom) {
      const update = () => this.backend.cloud.update(kindOf(state), urn, old.id ?? "", inputs);
      state.outputs = this.call("updating", "update", state, update) as Values;
      state.modified = this.backend.timestamp();
    } else if (differs && !this.preview) this.backend.cloud.luck.point("store", type);
    return this.write(state, old);
  }

  private replace(request: Request, old: StoredResource, state: StoredResource, changed: string[], keys: string[]) {
    const deletesFirst = request.deleteBeforeReplace || this.isGone(old);
    if (deletesFirst && !this.isGone(old)) {
      for (const going of [...this.replacedWith(old).reverse(), old]) {
        if (this.isGone(going)) continue;
        this.remove(going, "delete-replaced");
        const waiting = going.delete ? undefined : { ...going, pendingReplacement: true };
        this.since.set(going, waiting);
      }
    }
    for (const op of deletesFirst ? ["replace", "create-replacement"] : ["create-replacement", "replace"])
      this.note(op, old, state, changed, keys);
    this.write(this.create(state, "create-replacement"), old);
    if (!deletesFirst) {
      this.since.set(old, { ...old, delete: true });
      this.replaced.add(old);
    }
    return state;
  }

  /** The resources that a new copy of `root` may force to be replaced. The engine deletes them before it, targeted or not. */
  private replacedWith(root: StoredResource) {
    const urns = new Set([root.urn]);
    return this.base.slice(this.base.indexOf(root) + 1).filter((resource) => {
      if (!resource.custom || this.seen.has(resource.urn)) return false;
      const keys = Object.keys(resource.inputs ?? {}).filter((key) =>
        resource.propertyDependencies?.[key]?.some((urn) => urns.has(urn)),
      );
      const inputs = { ...resource.inputs, ...Object.fromEntries(keys.map((key) => [key, unknown])) };
      const goes = keys.length > 0 && difference(kindOf(resource), resource.outputs ?? {}, inputs).replaces.length > 0;
      if (goes) urns.add(resource.urn);
      return goes;
    });
  }

  private create(state: StoredResource, op: string) {
    const { cloud } = this.backend;
    const { urn, custom, inputs = {} } = state;
    if (this.preview) return Object.assign(state, { id: custom ? unknown : undefined, outputs: inputs });
    if (!custom) cloud.luck.point("store", state.type);
    const made = custom ? this.call("creating", op, state, () => cloud.create(kindOf(state), urn, inputs)) : undefined;
    const now = this.backend.timestamp();
    return Object.assign(state, { id: made?.id, outputs: made?.outputs, created: now, modified: now });
  }

  private remove(resource: StoredResource, op: string) {
    const { cloud } = this.backend;
    const { urn, id = "", custom } = resource;
    this.note(op, resource, undefined);
    if (this.preview) return;
    if (!custom || this.isGone(resource)) cloud.luck.point("forget", resource.type);
    else this.call("deleting", op, resource, () => cloud.delete(kindOf(resource), this.aliased.get(urn) ?? urn, id));
  }

  /** A kill inside the call leaves the operation pending. */
  private call<T>(type: PendingOperation["type"], op: string, resource: StoredResource, act: () => T): T {
    this.pending = { type, resource };
    try {
      const result = act();
      this.pending = undefined;
      return result;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.pending = undefined;
      return this.fail(resource.urn, error.message, op);
    }
  }

  private write(state: StoredResource, old: StoredResource | undefined) {
    if (old) this.since.set(old, undefined);
    this.written.push(state);
    return state;
  }

  private note(
    op: string,
    old: StoredResource | undefined,
    state: StoredResource | undefined,
    diffs?: string[],
    keys?: string[],
  ) {
    const { urn, type } = (state ?? old) as StoredResource;
    const step = { op, urn, type, old, new: state, diffs, keys } as EngineStep;
    const steps = this.steps.get(urn);
    if (steps) steps.push(step);
    else this.steps.set(urn, [step]);
  }

  private fail(urn: string, message: string, op?: string): never {
    if (!op) this.backend.cloud.note(`  Pulumi: ${urn.split("::").slice(2).join(" ")}: ${message}`);
    this.fault = { urn, op, message };
    throw ended;
  }
}

const noDifference = { changed: [], replaces: [] };
