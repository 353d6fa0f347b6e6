import * as pulumi from "@pulumi/pulumi";
import type { Duration } from "../core/duration";
import { types } from "../core/stack/urn";
import { faultIn, majorityOf, weightsFor } from "../core/strategy";
import type { Action } from "../steps/action";
import type { StoredOrNull } from "../steps/as-stored";
import { checkKeys, misuse } from "../steps/misuse";
import { type CheckOptions, type OnFailure, type StepOptions, timingOf } from "../steps/options";
import type { MemberGeneration } from "./generation";
import { Group, type GroupArgs, type Lifecycle, lifecycleKeys, withoutAliases } from "./group";
import { sessionFor } from "./session";
import { rolling, type Strategy } from "./strategies";

/** How members enter and leave clustered software. `self` and `peers` are what `build` returned, healthy peers first. */
export interface Cluster<Member> extends StepOptions {
  /** Runs on all the first members at once. `peers` includes `self`. */
  bootstrap(self: Member, peers: Member[]): Action | Action[];
  /** Runs on each later member in turn, after it is provisioned and before it is verified. */
  join(self: Member, peers: Member[]): Action | Action[];
  /** Runs before a member that tried to join is deleted. It may be dead or never have joined, so work through `peers`. */
  leave(self: Member, peers: Member[]): Action | Action[];
}

export interface FleetArgs<Inputs, Outputs> extends Lifecycle {
  /** A number of members, or their keys. */
  size: number | readonly string[];
  /** A change to any of these changes every member. */
  inputs?: Inputs;
  /** Declares one generation of one member. */
  build(gen: MemberGeneration, inputs: Inputs): Outputs;
  /** Defaults to `rolling({ batch: 1 })`. */
  update?: Strategy<NoInfer<pulumi.Unwrap<Outputs>>>;
  /** Tells whether a member is healthy, before and after each batch. Defaults to its verify steps. */
  health?(member: NoInfer<pulumi.Unwrap<Outputs>>): Action | Action[];
  /** How long the members have to be healthy after a change. Defaults to "2m". */
  healthTimeout?: Duration;
  /** No healthy member is taken out unless this many others are healthy. Defaults to "majority" in a cluster. */
  minHealthy?: number | "majority";
  cluster?: Cluster<NoInfer<pulumi.Unwrap<Outputs>>>;
  /** Makes each member's generation 1 of the resources that the stack already has under the same names, beside the fleet. */
  adopt?: boolean;
}

const mostMembers = 1000;

/** A set of members that are created together and changed in turn. Each has generations of its own. */
export class Fleet<Inputs = undefined, Outputs = unknown> extends pulumi.ComponentResource {
  readonly #group: Group;

  constructor(name: string, args: FleetArgs<Inputs, Outputs>, opts: pulumi.ComponentResourceOptions = {}) {
    const session = sessionFor(name);
    session.checkFree([name]);
    const groupArgs = checked(name, args as FleetArgs<unknown, unknown>);
    super(types.fleet, name, {}, withoutAliases(opts));
    this.#group = new Group(session, this, name, groupArgs, opts);
  }

  /** What `build` returned, for each serving member. A canary comes right after the member that it will replace. */
  get members(): pulumi.Output<pulumi.Unwrap<Outputs>[]> {
    return this.#group.gated((served) => served.map(({ outputs }) => outputs));
  }

  /** Each member's share of the traffic, in the order of `members`: whole numbers that add up to about 100. */
  get weights(): pulumi.Output<number[]> {
    return this.#group.gated((served, percent) =>
      weightsFor(
        served.map(({ onTrial }) => onTrial),
        percent,
      ),
    );
  }

  /** What `build` returned for every generation, the unverified ones included. For allow-lists that a new server needs. */
  get candidates(): pulumi.Output<pulumi.Unwrap<Outputs>[]> {
    return this.#group.candidates();
  }

  /**
   * Polls after each batch's switch until it passes. If it fails, that batch goes back. A function gets what `build`
   * returned, and its check must pass for each member of the batch in turn. The result is the last one's.
   */
  confirm<Result>(
    name: string,
    action: Action<Result> | ((member: pulumi.Unwrap<Outputs>) => Action<Result>),
    options?: CheckOptions & OnFailure,
  ): pulumi.Output<StoredOrNull<Result>> {
    return this.#group.confirms.add(name, action, options);
  }
}

function shown(value: unknown): string {
  if (pulumi.Output.isInstance(value)) return "an Output";
  if (Array.isArray(value) && value.some(pulumi.Output.isInstance)) return "a list with an Output";
  return typeof value === "number" ? String(value) : JSON.stringify(value);
}

function keysOf(name: string, size: unknown): string[] {
  if (typeof size === "number" && Number.isInteger(size) && size >= 0 && size <= mostMembers)
    return Array.from({ length: size }, (_, index) => String(index));
  if (
    Array.isArray(size) &&
    size.every((key) => typeof key === "string" && key !== "") &&
    new Set(size).size === size.length
  )
    return [...size];
  throw misuse(
    `The size of ${name} is ${shown(size)}, which makes no sense.`,
    `Give a whole number from 0 to ${mostMembers}, or a list of different keys such as ["a", "b"].`,
  );
}

function minHealthyOf(name: string, args: FleetArgs<unknown, unknown>, size: number): GroupArgs["minHealthy"] {
  const { minHealthy = args.cluster ? "majority" : args.health && 0 } = args;
  if (minHealthy === undefined) return undefined;
  if (minHealthy !== "majority" && !(Number.isInteger(minHealthy) && minHealthy >= 0))
    throw misuse(`The minHealthy of ${name} is ${shown(minHealthy)}.`, 'Give a whole number, or "majority".');
  // A fleet that is being emptied has nothing to keep.
  return size === 0 ? 0 : minHealthy;
}

function checked(name: string, args: FleetArgs<unknown, unknown>): GroupArgs {
  checkKeys(`Fleet "${name}"`, args, [
    ...lifecycleKeys,
    "size",
    "health",
    "healthTimeout",
    "minHealthy",
    "cluster",
    "adopt",
  ]);
  const members = keysOf(name, args.size);
  const strategy = args.update ?? rolling();
  if (args.health !== undefined && typeof args.health !== "function")
    throw misuse(`The health of ${name} is not a function.`, "Give it as (member) => action.");
  const minHealthy = minHealthyOf(name, args, members.length);
  if (members.length > 0 && typeof strategy.stages === "function") {
    const stages = strategy.stages({ outdated: [...members], size: members.length });
    const fault = faultIn(stages, members);
    if (fault)
      throw misuse(`The strategy of ${name} gave a plan that cannot run: ${fault}.`, "Correct its stages function.");
    if (!strategy.judge && stages.some(({ method }) => method === "trial"))
      throw misuse(
        `The strategy of ${name} has a trial, and no judge.`,
        "Add judge: ({ members, percent }) => action.",
      );
    const batch = Math.max(...stages.map((stage) => stage.members.length));
    const needed = minHealthy === "majority" ? majorityOf(members.length) : (minHealthy ?? 0);
    if (members.length - batch < needed) {
      throw misuse(
        `No roll of ${name} could keep ${needed} healthy: it has ${members.length} members and changes ${batch} at a time.`,
        "Lower minHealthy or the batch, or add members. A member counts as down while it is changed.",
      );
    }
  }
  const healthTiming = timingOf(`the health check of ${name}`, "check", { timeout: args.healthTimeout ?? "2m" });
  if (!args.cluster) return { ...args, members, strategy, minHealthy, healthTiming };
  const { bootstrap, join, leave, ...options } = args.cluster;
  if (![bootstrap, join, leave].every((step) => typeof step === "function")) {
    throw misuse(`The cluster of ${name} needs bootstrap, join and leave.`, "Give each as (self, peers) => action.");
  }
  if (args.keepPrevious !== undefined)
    throw misuse(`${name} is a cluster, so it cannot keep previous members.`, "Remove keepPrevious.");
  return {
    ...args,
    members,
    strategy,
    minHealthy,
    healthTiming,
    clusterTiming: timingOf(`the cluster of ${name}`, "step", options),
  };
}
