import type { Machine } from "../cloud/machine.js";
import type { Network } from "../cloud/network.js";
import type { Move, Properties, ResourceType } from "../cloud/record.js";

export interface Resource<Inputs = Properties> {
  type: ResourceType;
  /** Its Pulumi type. */
  token: string;
  id: string;
  name: string;
  inputs: Inputs;
  /** What the cloud chose for it, such as its address. */
  outputs: Properties;
  machine?: Machine;
  /** For a floating address or a volume: the server that has it. */
  holder?: Resource;
}

/** What a resource's code may see of its cloud. */
export interface World {
  network: Network;
  defaults: { bare: boolean; bootDelayMs: number };
  all(type: ResourceType): Resource[];
  /** Throws when there is none. */
  get(type: ResourceType, id: string | number): Resource;
  moved(move: Move): void;
  /** Records that a volume was detached while it was in use. */
  pulled(what: string): void;
  /** Does something after the call has been answered, as a cloud does whose changes take time to spread. */
  later(milliseconds: number, effect: () => Promise<void>): void;
}

export interface Input {
  type: "string" | "number" | "boolean" | "array" | "any";
  required?: boolean;
  /** A change replaces the resource, and is otherwise made in place. */
  replaces?: boolean;
  /** The cloud may choose it, so leaving it out is no change. */
  computed?: boolean;
}

/** One Pulumi resource type. Its functions run one at a time, and throw to refuse a call. */
export interface Kind<Inputs = Properties> {
  type: ResourceType;
  inputs: Record<string, Input>;
  outputs: string[];
  secretOutputs?: string[];
  /** The outputs that an update may change, and that its preview therefore cannot know. */
  unstableOutputs?: string[];
  /** A missing `name` becomes the program's name for it and a random suffix. */
  autoName?: boolean;
  /** What no two resources of this type may share, if anything. */
  uniqueName?(inputs: Inputs): string | undefined;
  deleteBeforeReplace?(inputs: Inputs): boolean;
  /** Changes that Check makes to the program's inputs. */
  rewrite?(inputs: Inputs): Properties;
  /** The inputs that Diff always reports, as a provider does that compares two spellings of one value. */
  restless?(inputs: Inputs): string[];
  /** Has the engine read it before every update, as a Terraform module does. */
  refreshesFirst?(inputs: Inputs): boolean;
  /** The inputs that Read reports, where they are not the true ones. An import has no `state`. */
  read?(inputs: Inputs, state: Properties, resources: ReadonlyMap<string, Resource>): Properties;
  /** Whether Read finds it. An attachment can be undone by another one, or by the loss of its server. */
  exists?(resource: Resource<Inputs>, resources: ReadonlyMap<string, Resource>): boolean;
  create?(resource: Resource<Inputs>, world: World): void | Promise<void>;
  /** `resource.inputs` are still the old ones. */
  update?(resource: Resource<Inputs>, inputs: Inputs, world: World): void | Promise<void>;
  delete?(resource: Resource<Inputs>, world: World): void | Promise<void>;
}

/** Forgets a kind's input type. Check has held the inputs against `kind.inputs` before any function sees them. */
export function defineKind<Inputs>(kind: Kind<Inputs>): Kind {
  return kind as Kind;
}

export function listOf(value: unknown): string[] {
  return Array.isArray(value) ? value.map(String) : [];
}
