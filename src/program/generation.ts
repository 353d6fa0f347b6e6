import * as pulumi from "@pulumi/pulumi";
import type { Connection } from "../actions/ssh/connection";
import type { Birth, Reason } from "../core/records";
import { encodeName, generationType } from "../core/stack/urn";
import { slotOf } from "../core/state";
import { encode } from "../format/decode";
import type { Action, Inputs } from "../steps/action";
import type { StoredOrNull } from "../steps/as-stored";
import type { CheckOptions, OnFailure, RetireOptions, StepOptions } from "../steps/options";

/** What `build` returns cannot be inferred from within `build`. To have it checked, write `gen: Generation<{ … }>`. */
// biome-ignore lint/suspicious/noExplicitAny: as above
export type AnyOutputs = Record<string, any>;

/** One built instance of a unit. Give it as the `parent` of every resource that `build` creates. */
export interface Generation<Previous = AnyOutputs> extends pulumi.ComponentResource {
  /** A DNS-safe name of at most 32 characters, unique to the stack, the unit and this generation. */
  readonly name: string;
  readonly number: number;
  /** Why this generation was built. It stays the same for the generation's whole life. */
  readonly reason: Reason;
  /** What `build` returned for the generation that this one was built to replace, if any. It never changes, so it rebuilds nothing. */
  readonly previous: pulumi.Output<Previous> | undefined;
  /** Says how to log in to this generation's server, and returns the connection for its steps. Call it at most once. */
  host<Given extends Inputs<Connection>>(connection: Given): Given;
  /** Runs once, after the resources and provision steps that are declared before it. */
  provision<Result>(
    name: string,
    action: Action<Result>,
    options?: StepOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>>;
  /** Polls after provisioning until it passes. Only then can anything outside see the generation. */
  verify<Result>(
    name: string,
    action: Action<Result>,
    options?: CheckOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>>;
  /** Runs before every switch to this generation, a rollback included. */
  activate<Result>(
    name: string,
    action: Action<Result>,
    options?: StepOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>>;
  /** Stops what only one generation may have, just before readers leave this one. It may run twice. */
  handOver(name: string, action: Action, options?: StepOptions & OnFailure): void;
  /** Starts what only one generation may have, once readers have moved to this one. It may run twice. */
  takeOver(name: string, action: Action, options?: StepOptions & OnFailure): void;
  /** Runs before this generation is deleted, if it ever served. That is in a later run, so the Output is always undefined. */
  retire<Result>(
    name: string,
    action: Action<Result>,
    options?: RetireOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result> | undefined>;
}

/** A generation of one member of a fleet. */
export interface MemberGeneration<Previous = AnyOutputs> extends Generation<Previous> {
  /** The member's key. With a numeric size, "0", "1" and so on. */
  readonly member: string;
}

export type StepPhase = "provision" | "verify" | "activate" | "handOver" | "takeOver" | "retire";

/** Hears what `build` declares on a generation. */
export interface Declarations {
  host(connection: unknown): void;
  previous(): Generation["previous"];
  step<Result>(
    phase: StepPhase,
    name: string,
    action: Action,
    options: (CheckOptions & RetireOptions & OnFailure) | undefined,
  ): pulumi.Output<Result>;
}

export class GenerationResource extends pulumi.ComponentResource implements MemberGeneration {
  readonly name: string;
  readonly number: number;
  readonly reason: Reason;
  readonly member: string;
  readonly #declare: Declarations;
  readonly #isUnsealed: boolean;

  constructor(birth: Birth, declare: Declarations, isUnsealed: boolean, opts: pulumi.ComponentResourceOptions) {
    // The slot that it was born in, so that renaming the unit changes no URN.
    const slot = slotOf(birth.unit, birth.member);
    super(generationType(slot, birth.number), encodeName(slot), { record: encode(birth) }, opts);
    this.name = birth.name;
    this.number = birth.number;
    this.reason = birth.reason;
    this.member = birth.member as string;
    this.#declare = declare;
    this.#isUnsealed = isUnsealed;
  }

  /** The SDK gives every component empty outputs. Until a generation is sealed, they are where its attempt is stored. */
  protected override registerOutputs(): void {
    if (!this.#isUnsealed) super.registerOutputs();
  }

  get previous(): Generation["previous"] {
    return this.#declare.previous();
  }

  host<Given extends Inputs<Connection>>(connection: Given): Given {
    this.#declare.host(connection);
    return connection;
  }

  provision<Result>(
    name: string,
    action: Action<Result>,
    options?: StepOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>> {
    return this.#declare.step("provision", name, action, options);
  }

  verify<Result>(
    name: string,
    action: Action<Result>,
    options?: CheckOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>> {
    return this.#declare.step("verify", name, action, options);
  }

  activate<Result>(
    name: string,
    action: Action<Result>,
    options?: StepOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>> {
    return this.#declare.step("activate", name, action, options);
  }

  handOver(name: string, action: Action, options?: StepOptions & OnFailure): void {
    this.#declare.step("handOver", name, action, options);
  }

  takeOver(name: string, action: Action, options?: StepOptions & OnFailure): void {
    this.#declare.step("takeOver", name, action, options);
  }

  retire<Result>(
    name: string,
    action: Action<Result>,
    options?: RetireOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result> | undefined> {
    return this.#declare.step("retire", name, action, options);
  }
}
