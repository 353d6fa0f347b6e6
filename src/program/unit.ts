import * as pulumi from "@pulumi/pulumi";
import { types } from "../core/stack/urn";
import type { Action } from "../steps/action";
import type { StoredOrNull } from "../steps/as-stored";
import { checkKeys } from "../steps/misuse";
import type { CheckOptions, OnFailure } from "../steps/options";
import type { Generation } from "./generation";
import { Group, type Lifecycle, lifecycleKeys, withoutAliases } from "./group";
import { sessionFor } from "./session";
import { rolling, type Strategy } from "./strategies";

export interface UnitArgs<Inputs, Outputs> extends Lifecycle {
  /** A change to any of these builds a new generation. */
  inputs?: Inputs;
  /** Declares one generation's resources and steps. It gets `inputs` as they were given. */
  build(gen: Generation, inputs: Inputs): Outputs;
  /** `inPlace()` updates the live generation. By default, a new one replaces it. */
  update?: Strategy;
  /** Makes generation 1 of the resources that the stack already has under the same names, beside the unit. */
  adopt?: boolean;
}

/** A group of resources that is replaced as a whole, and only once its successor works. */
export class Unit<Inputs = undefined, Outputs = unknown> extends pulumi.ComponentResource {
  readonly #group: Group;
  readonly #outputs: pulumi.Output<pulumi.Unwrap<Outputs>>;

  constructor(name: string, args: UnitArgs<Inputs, Outputs>, opts: pulumi.ComponentResourceOptions = {}) {
    const session = sessionFor(name);
    session.checkFree([name]);
    checkKeys(`Unit "${name}"`, args, [...lifecycleKeys, "adopt"]);
    super(types.unit, name, {}, withoutAliases(opts));
    this.#group = new Group(session, this, name, { ...args, strategy: args.update ?? rolling() }, opts);
    this.#outputs = this.#group.outputs();
  }

  /** What `build` returned, for the generation that serves. It resolves only once that is verified. */
  get outputs(): pulumi.Output<pulumi.Unwrap<Outputs>> {
    this.#group.noteReader();
    return this.#outputs;
  }

  /** What `build` returned for every generation, the unverified one included. For allow-lists that a new server needs. */
  get candidates(): pulumi.Output<pulumi.Unwrap<Outputs>[]> {
    return this.#group.candidates();
  }

  /**
   * Polls after the switch until it passes. If it fails, the readers go back. A function gets what `build` returned for
   * the new generation, so that the check can require that it is the one which answers.
   */
  confirm<Result>(
    name: string,
    action: Action<Result> | ((arrived: pulumi.Unwrap<Outputs>) => Action<Result>),
    options?: CheckOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>> {
    return this.#group.confirms.add(name, action, options);
  }
}
