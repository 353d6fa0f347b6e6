// What a unit and a fleet have in common: their builds, their gate and their confirm steps.
import * as pulumi from "@pulumi/pulumi";
import { translated } from "../core/addresses";
import { type Json, own, unknownValue } from "../core/data";
import { deferred } from "../core/deferred";
import type { Duration } from "../core/duration";
import { type Declaration, declaredSlots, formerSlot } from "../core/goal";
import type { Timing } from "../core/records";
import type { Served } from "../core/served";
import { slotOf } from "../core/state";
import { faultIn } from "../core/strategy";
import type { BuildDirective, Declared, Opening } from "../protocol/messages";
import type { Action } from "../steps/action";
import { misuse } from "../steps/misuse";
import { durationOf, type StepOptions } from "../steps/options";
import { toData, toOutput } from "../steps/values";
import { here } from "../system/location";
import { type Blueprint, Build, type BuildSession } from "./build";
import { Confirms } from "./confirms";
import { byField } from "./fields";
import type { Strategy } from "./strategies";

/** What a group needs of the session. */
export interface GroupSession extends BuildSession {
  readonly current: Build | undefined;
  readonly hasIdled: boolean;
  add(group: Group): void;
}

/** The options that units and fleets share. */
export interface Lifecycle {
  /** Keeps the previous generation for this long after a switch, so that `changeover rollback` needs no build. */
  keepPrevious?: Duration;
  /** With "stop", a failed switch or confirm step leaves everything as it is. Defaults to "rollback". */
  onFailure?: "rollback" | "stop";
  /** With "manual", a release stops once it is verified, and waits for `changeover promote`. With "always", not even `--no-promote` stops it. */
  promote?: "auto" | "manual" | "always";
  /** Rebuilds a generation that is older than this. */
  maxAge?: Duration;
  /** Lets `changeover watch` replace a live generation that keeps failing its verify steps. */
  heal?: boolean;
  /** The names of resources in `build` that hold nothing worth keeping, or `true` for all of them. */
  scratch?: boolean | readonly string[];
}

export const lifecycleKeys: string[] = [
  "inputs",
  "build",
  "update",
  "keepPrevious",
  "onFailure",
  "promote",
  "maxAge",
  "heal",
  "scratch",
];

/** A fleet's own steps, as actions for given members. */
export interface Hooks {
  health?: ((member: never) => Action | Action[]) | undefined;
  healthTiming?: Timing | undefined;
  cluster?:
    | (Partial<Record<"bootstrap" | "join" | "leave", (self: never, peers: never[]) => Action | Action[]>> &
        StepOptions)
    | undefined;
  clusterTiming?: Timing | undefined;
}

export interface GroupArgs extends Lifecycle, Pick<Blueprint, "inputs" | "build">, Hooks {
  members?: string[] | undefined;
  minHealthy?: Declaration["minHealthy"];
  strategy: Strategy<never>;
  adopt?: boolean | undefined;
}

/** Takes the names that a unit had before out of its aliases. Its generations keep their URNs, so Pulumi needs none. */
export function withoutAliases(opts: pulumi.ComponentResourceOptions): pulumi.ComponentResourceOptions {
  const { aliases: _, ...rest } = opts;
  return rest;
}

function formerNames({ aliases = [] }: pulumi.ComponentResourceOptions): string[] {
  const names = aliases.map((alias) =>
    typeof alias === "string" ? alias.split("::").slice(3).join("::") : (alias as pulumi.Alias).name,
  );
  return names.filter((name) => typeof name === "string");
}

function updatedInPlace(name: string, { members, strategy }: GroupArgs): string[] {
  const keys = members ?? [name];
  const stages = keys.length > 0 ? strategy.stages({ outdated: [...keys], size: keys.length }) : [];
  // A faulty plan is refused where it is used.
  const inPlace = faultIn(stages, keys) ? [] : stages.filter(({ method }) => method === "inPlace");
  return inPlace.flatMap((stage) => stage.members.map((key) => slotOf(name, members && key)));
}

function scratchOf(name: string, scratch: unknown = false): Declaration["scratch"] {
  if (typeof scratch === "boolean") return scratch || undefined;
  if (Array.isArray(scratch) && scratch.every((each) => typeof each === "string")) return [...scratch];
  throw misuse(
    `The scratch of ${name} is neither true nor a list of names.`,
    'Give the names that the resources have in build, such as ["cache"], or true for all of them.',
  );
}

export class Group {
  readonly builds: Build[] = [];
  /** Resolves when the gate opens. It stays pending, and is never rejected, if that never happens. */
  readonly seals: Promise<pulumi.Resource[]>;
  readonly formerNames: string[];
  readonly confirms: Confirms;
  private readonly gate = deferred<Opening>();
  private readonly declaration: Declaration;
  private readonly where = here();

  constructor(
    private readonly session: GroupSession,
    readonly resource: pulumi.Resource,
    readonly name: string,
    readonly args: GroupArgs,
    opts: pulumi.ComponentResourceOptions,
  ) {
    const { members, minHealthy, onFailure = "rollback", promote = "auto" } = args;
    if (typeof args.build !== "function")
      throw misuse(`${name} has no build function.`, "Add build(gen, inputs) { … }.");
    if (onFailure !== "rollback" && onFailure !== "stop")
      throw misuse(`The onFailure of ${name} is ${JSON.stringify(onFailure)}.`, 'Use "rollback" or "stop".');
    if (!["auto", "manual", "always"].includes(promote))
      throw misuse(`The promote of ${name} is ${JSON.stringify(promote)}.`, 'Use "auto", "manual" or "always".');
    if (typeof args.strategy?.stages !== "function")
      throw misuse(`The update of ${name} is not a strategy.`, "Use rolling(), inPlace() or canary({ … }).");
    const maxAge = args.maxAge === undefined ? undefined : durationOf(args.maxAge, `The maxAge of ${name}`);
    if (maxAge === 0)
      throw misuse(`The maxAge of ${name} is zero, so every run would rebuild it.`, 'Give a time such as "7d".');
    this.declaration = {
      ...{ name, members, onFailure, promote, minHealthy, maxAge },
      keepPrevious: durationOf(args.keepPrevious ?? "0s", `The keepPrevious of ${name}`),
      cluster: args.cluster !== undefined,
      hasHealth: args.health !== undefined,
      heal: args.heal === true,
      inPlace: updatedInPlace(name, args),
      scratch: scratchOf(name, args.scratch),
      readsCandidates: false,
    };
    this.confirms = new Confirms(session, name);
    this.formerNames = formerNames(opts).filter((former) => former !== name);
    this.seals = this.gate.promise.then(({ seals }) => seals.map((urn) => new pulumi.DependencyResource(urn)));
    session.add(this);
    for (const member of members ?? [undefined]) {
      const { order, formerly } = this.orderFor(member);
      if (!order) continue;
      const adopt = args.adopt ? { parent: opts.parent ?? pulumi.rootStackResource } : undefined;
      const { inputs, build } = args;
      const blueprint = {
        unit: name,
        member,
        parent: resource,
        inputs,
        build,
        cluster: this.declaration.cluster,
        adopt,
        formerly,
        where: this.where,
      };
      this.builds.push(new Build(session, blueprint, order));
    }
  }

  get declared(): Declared {
    const keys = this.args.members ?? [this.name];
    const stages = keys.length > 0 ? this.args.strategy.stages({ outdated: [...keys], size: keys.length }) : [];
    return { ...this.declaration, described: [stages, this.confirms.described], where: this.where() };
  }

  get slots(): string[] {
    return declaredSlots(this.declaration);
  }

  open(opening: Opening): void {
    const { members = [] } = this.args;
    const rank = ({ member }: Served): number =>
      members.includes(member ?? "") ? members.indexOf(member ?? "") : members.length;
    this.gate.resolve({ ...opening, served: opening.served?.toSorted((a, b) => rank(a) - rank(b)) });
    for (const build of this.builds) build.activated(opening.served?.find(({ id }) => id === build.id)?.results);
    this.confirms.opened(opening.confirmed);
  }

  /** An Output that waits for the gate, and depends on the seals of the generations that serve. */
  gated<T>(pick: (served: Served[], percent: number) => Json | undefined): pulumi.Output<T> {
    this.noteReader();
    const opened = Promise.all([this.gate.promise, this.seals]).then(([{ served, percent }, seals]) =>
      pulumi.all(seals.map(({ urn }) => urn)).apply(() => toOutput(served ? pick(served, percent) : unknownValue)),
    );
    return pulumi.output(opened) as pulumi.Output<T>;
  }

  outputs<T>(): pulumi.Output<T> {
    return byField((pick) => this.gated(([served]) => pick(served?.outputs)));
  }

  /** A build that reads this unit is not complete before the gate opens: an `apply` may still add resources to it. */
  noteReader(): void {
    const reader = this.session.current;
    if (reader && !this.builds.includes(reader)) void reader.wait(`the outputs of ${this.name}`, this.gate.promise);
  }

  candidates<T>(): pulumi.Output<T[]> {
    this.declaration.readsCandidates = true;
    const existing = own(this.session.link.directive.existing, this.name) ?? [];
    const urn = toData(this.resource.urn, { what: this.name, resources: "id" }) as Promise<string>;
    // A dependency on the component itself would be expanded to its children, and the reader would wait for them all.
    const listed = Promise.all([
      urn,
      ...this.builds.map(async ({ outputs, order }) => translated(await outputs, order.moved)),
    ]).then(([urn, ...built]) => new pulumi.DependencyResource(urn).urn.apply(() => toOutput([...existing, ...built])));
    return pulumi.output(listed) as pulumi.Output<T[]>;
  }

  private orderFor(member: string | undefined): { order: BuildDirective | undefined; formerly?: string | undefined } {
    const { kind, builds, counters, planned } = this.session.link.directive;
    const slot = slotOf(this.name, member);
    if (kind === "forward" && !planned.includes(slot)) {
      throw misuse(
        `${slot} was not in the plan.`,
        "Declare units outside any apply, so that a preview sees them, and run again.",
      );
    }
    const order = own(builds, slot);
    if (order || kind !== "preview") return { order };
    const formerly = formerSlot(Object.keys(builds), { unit: this.name, member }, this.formerNames);
    const number = (own(counters, slot) ?? 0) + 1;
    return { order: own(builds, formerly ?? slot) ?? { mode: "create", number, reason: "first", why: "" }, formerly };
  }
}
