// One run of a unit's `build` function: its resources, its steps, and the seal that ends it.

import * as pulumi from "@pulumi/pulumi";
import { checkArguments } from "../actions/arguments";
import { type Connection, connection as connectionRule } from "../actions/ssh/connection";
import { translated } from "../core/addresses";
import { type Json, own, reveal, secretsIn, stringsIn, unknownValue } from "../core/data";
import { type Deferred, deferred } from "../core/deferred";
import { releaseOf } from "../core/drill/directive";
import { ChangeoverError } from "../core/errors";
import type { Failure } from "../core/pass";
import type { BuildStatus } from "../core/pass-driver";
import type { Attempt, Birth, Predecessor, Seal, StoredStep } from "../core/records";
import { encodeName, types } from "../core/stack/urn";
import { idOf, slotOf } from "../core/state";
import { encode } from "../format/decode";
import { fingerprintOf, isUnchanged, type Provision } from "../format/fingerprint";
import { generationName } from "../format/names";
import type { BuildDirective, Draft } from "../protocol/messages";
import { type Action, isFunctionCall } from "../steps/action";
import { misuse } from "../steps/misuse";
import { type CheckOptions, checkStep, type OnFailure, type RetireOptions, timingOf } from "../steps/options";
import { provisionOf } from "../steps/provision";
import { later, type Reading, toData, toOutput } from "../steps/values";
import { here } from "../system/location";
import { loginOf, shownValuesOf } from "./described";
import { byField } from "./fields";
import { foresee } from "./foresee";
import { type Declarations, GenerationResource, type StepPhase } from "./generation";
import { pinHostKeys, type RunStep } from "./host-keys";
import { splitOnFailure } from "./on-failure";
import { ownValuesOf } from "./own-values";
import type { SessionBase } from "./session-base";
import { type Step, storedStepsOf } from "./stored-steps";
import { refusalOf, withTodaysMemory } from "./todays-addresses";

/** What a build needs of the session. */
export interface BuildSession extends SessionBase {
  readonly isPreview: boolean;
  readonly released: Deferred<pulumi.Resource[]>;
  readonly hold: Deferred<void> | undefined;
  within<T>(build: Build, act: () => T): T;
}

export interface Blueprint {
  unit: string;
  member: string | undefined;
  parent: pulumi.Resource;
  inputs?: unknown;
  build(gen: GenerationResource, inputs: never): unknown;
  cluster: boolean;
  /** Aliases that find the resources which this unit adopts. */
  adopt: pulumi.Alias | undefined;
  formerly: string | undefined;
  where: () => string | undefined;
}

export class Build {
  readonly slot: string;
  readonly id: string;
  readonly generation: GenerationResource;
  /** What `build` returned. */
  readonly outputs: Promise<Json>;
  readonly memory: Map<string, string>;
  private readonly resources: { resource: pulumi.Resource; props: pulumi.Inputs; urn: Promise<string> }[] = [];
  private readonly steps: Step[] = [];
  private readonly names = new Set<string>();
  private readonly sources: pulumi.Output<unknown>[] = [];
  private readonly waiting = new Set<{ label: string }>();
  private readonly results: Record<string, Json> = {};
  private readonly joined = deferred();
  private declaring = true;
  private sealed = false;
  private hasRunStep = false;
  private isHeld = false;
  private hasReadPrevious = false;
  private host: Promise<Json> | undefined;
  /** Set once it is known. No step waits for it, since it may come from a resource that is declared later. */
  private ownHost: string | undefined;
  private joining: Json | undefined;
  private failure: Failure | undefined;
  private draft: Seal | undefined;
  private attempted: Draft["attempted"];

  constructor(
    private readonly session: BuildSession,
    readonly blueprint: Blueprint,
    readonly order: BuildDirective,
  ) {
    const { unit, member, parent, inputs, where } = blueprint;
    const { number, reason, why, mode, stored } = order;
    this.slot = slotOf(unit, member);
    this.id = idOf(this.slot, number);
    this.memory = new Map(Object.entries((stored?.seal ?? stored?.attempt)?.memory ?? {}));
    const birth: Birth = stored?.birth ?? {
      ...{ unit, member, number, reason },
      // A birth is not encrypted, and its reason names steps and inputs.
      why: session.steps.redactor.redact(why),
      name: generationName(pulumi.getProject(), pulumi.getStack(), this.slot, number),
      createdAt: session.link.directive.now,
      origin: session.link.directive.origin,
      adopted: mode === "adopt" || undefined,
    };
    const declarations: Declarations = {
      host: (connection) => this.declareHost(connection),
      previous: () => {
        const { predecessor } = this;
        this.hasReadPrevious = true;
        return predecessor && byField((pick) => toOutput(pick(predecessor.outputs)));
      },
      step: (...step) => this.declare(...step),
    };
    this.generation = new GenerationResource(birth, declarations, this.isBegun, {
      parent,
      aliases: stored ? [stored.urn] : [],
      dependsOn: order.waits ? session.released.promise : [],
    });
    const read = this.read(inputs, { what: `The inputs of ${unit}`, where, resources: "id" });
    const returned = session.within(this, () => blueprint.build(this.generation, (inputs ?? {}) as never));
    if (!(returned instanceof Promise)) this.declaring = false;
    this.outputs = this.read(returned, { what: `What ${unit} returns from build`, where, resources: "properties" });
    void this.live(read, returned);
  }

  get status(): BuildStatus {
    if (this.failure) return { phase: "failed", failure: this.failure };
    if (this.joining !== undefined) return { phase: "joining", outputs: this.joining };
    const waitsFor = [...this.waiting][0]?.label;
    if (this.draft && waitsFor === undefined) return { phase: "ready" };
    return { phase: "waiting", waitsFor, untouched: !this.hasRunStep, isHeld: this.isHeld };
  }

  get record(): Seal {
    if (!this.draft) throw new Error(`${this.id} is not ready.`);
    return this.draft;
  }

  /** Called from the constructor of every resource under the generation. */
  track(resource: pulumi.Resource, props: pulumi.Inputs, label: string): void {
    if (this.sealed) {
      throw misuse(
        `${label} was declared under ${this.id} after that had been verified.`,
        "If it waits for another unit's outputs, add those to this unit's inputs.",
      );
    }
    const urn = Promise.resolve().then(() => toData(resource.urn, { what: label, resources: "id" }) as Promise<string>);
    this.resources.push({ resource, props: { ...props }, urn: this.wait(label, urn) });
  }

  /** The build is not ready before `promise` resolves. */
  wait<T>(label: string, promise: Promise<T>): Promise<T> {
    const entry = { label };
    this.waiting.add(entry);
    return promise.finally(() => this.waiting.delete(entry));
  }

  hasJoined(): void {
    this.joining = undefined;
    this.joined.resolve();
  }

  /** Gives activate steps their results, once the gate opens. */
  activated(results: Record<string, Json> | undefined): void {
    for (const { phase, name, result } of this.steps) {
      if (phase === "activate") result.resolve(results ? own(results, name) : unknownValue);
    }
  }

  /** The verify steps that are functions, and so are not stored. */
  functionChecks(): Promise<StoredStep[]> {
    const checks = this.steps.filter(({ phase, kind }) => phase === "verify" && isFunctionCall({ kind }));
    return Promise.all(checks.map(async (step) => ({ ...step, phase: "verify" as const, args: await step.args })));
  }

  async verifyFunctions(): Promise<Failure[]> {
    for (const { phase, name, kind, args, timing, secret } of this.steps) {
      if (phase !== "verify" || !isFunctionCall({ kind })) continue;
      const { failure } = await this.run({ phase, name, kind, args: await args, timing, secret });
      if (failure) return [failure];
    }
    return [];
  }

  /** Stores the fact that the generation is verified, in the same checkpoint as its resources. */
  async seal(contents: Seal["resources"]): Promise<Draft> {
    const { generation, resources, blueprint } = this;
    const seal = { ...this.record, resources: contents };
    this.sealed = true;
    const inputs = {
      record: pulumi.secret(encode(seal)),
      // Carries no data. It makes the seal depend on whatever the inputs and steps have read.
      reads: pulumi.unsecret(pulumi.all(this.sources.map((source) => source.apply(() => true))).apply(() => true)),
    };
    const marker = new pulumi.ComponentResource(types.seal, encodeName(this.slot), inputs, {
      parent: generation,
      dependsOn: resources.map(({ resource }) => resource),
    });
    const [urn, sealUrn] = (await toData([generation.urn, marker.urn], { what: this.id, resources: "id" })) as [
      string,
      string,
    ];
    return { seal, urn, sealUrn, formerly: blueprint.formerly, attempted: this.attempted };
  }

  private get drillRelease(): number | undefined {
    return releaseOf(this.session.link.directive.drill, this.blueprint.unit);
  }

  private get predecessor(): Predecessor | undefined {
    const { stored, previous } = this.order;
    return (stored?.seal ?? stored?.attempt)?.previous ?? previous;
  }

  /** This run is to provision the generation, or to go on with that. */
  private get isBegun(): boolean {
    return ["create", "finish"].includes(this.order.mode) && !this.session.isPreview;
  }

  /** Stores how far the generation has got, so that a later run can go on from there. */
  private async storeAttempt(inputs: Json, passed: Provision[], complete: boolean): Promise<void> {
    if (!this.isBegun) return;
    const urn = (await toData(this.generation.urn, { what: this.id, resources: "id" })) as string;
    const attempt: Attempt = {
      passed: passed.length,
      complete,
      fingerprint: { ...fingerprintOf(inputs, passed), files: {} },
      results: this.results,
      memory: Object.fromEntries(this.memory),
      pending: [...this.waiting].map(({ label }) => label),
      previous: this.hasReadPrevious ? this.predecessor : undefined,
    };
    // If the update has broken, the command has the reason already.
    await this.session.link.channel.call("attempt", urn, attempt).catch(() => {});
  }

  private read(value: unknown, reading: Reading): Promise<Json> {
    return toData(value, { ...reading, sources: this.sources });
  }

  private declareHost(connection: unknown): void {
    const { unit } = this.blueprint;
    if (this.host)
      throw misuse(
        `${unit} calls gen.host twice.`,
        "Give any other server's connection to its steps as a plain object.",
      );
    if (!this.declaring) {
      throw misuse(
        `${unit} calls gen.host after build has returned.`,
        "Call it directly in build, and pass Outputs as the connection's fields.",
      );
    }
    checkArguments("gen.host", { connection: connectionRule }, { connection });
    const reading = toData(connection, { what: "The connection of gen.host", where: here(), resources: "id" });
    this.host = this.wait("the connection of gen.host", reading);
    const note = (host: Json): void => {
      this.ownHost = (reveal(host) as Connection | null)?.host;
    };
    reading.then(note, () => {});
  }

  private declare<Result>(
    phase: StepPhase,
    name: string,
    action: Action,
    options: (CheckOptions & RetireOptions & OnFailure) | undefined,
  ): pulumi.Output<Result> {
    const { unit } = this.blueprint;
    checkStep(unit, name, action, this.names);
    if (!this.declaring) {
      throw misuse(
        `Step "${name}" of ${unit} was declared after build had returned.`,
        "Declare it directly in build, and pass Outputs as its arguments.",
      );
    }
    if (isFunctionCall(action) && phase !== "provision" && phase !== "verify") {
      throw misuse(
        `The ${phase} step "${name}" is a function, which cannot be stored for a later run.`,
        "Make it with defineAction.",
      );
    }
    const what = `step "${name}"`;
    const { limits, diagnosis } = splitOnFailure(name, options);
    const timing = timingOf(what, phase === "verify" ? "check" : phase === "retire" ? "retire" : "step", limits);
    const args = this.wait(
      `the arguments of ${what}`,
      this.read(action.args, { what: `An argument of ${what}`, where: here(), resources: "properties" }),
    );
    foresee(this.session, { subject: this.id, phase, step: name, kind: action.kind }, args);
    const result = deferred<Json | undefined>();
    if (phase === "retire") result.resolve(undefined);
    this.steps.push({
      phase,
      name,
      kind: action.kind,
      args,
      timing,
      optional: options?.optional,
      secret: options?.secret,
      diagnosis,
      after: this.resources.length,
      result,
    });
    return later(result.promise);
  }

  private async live(reading: Promise<Json>, returned: unknown): Promise<void> {
    const inputs = await this.wait("its inputs", reading);
    this.session.steps.mask(secretsIn(inputs));
    await this.wait("its build function", Promise.resolve(returned instanceof Promise ? returned : undefined));
    this.declaring = false;
    this.refuseLoneTakeOver();
    await toData(this.generation.urn, { what: this.id, resources: "id" });
    const provisions: Provision[] = [];
    for (const step of this.steps.filter(({ phase }) => phase === "provision")) {
      const provision = provisionOf({ ...step, args: await step.args });
      if (!(await this.take(step, this.provisions(provision, provisions.length))))
        return this.storeAttempt(inputs, provisions, false);
      provisions.push(provision);
    }
    const { attempt } = this.order.stored ?? {};
    this.attempted = attempt && fingerprintOf(inputs, provisions.slice(0, attempt.passed));
    if (this.steps.some(({ phase }) => phase === "verify")) await this.storeAttempt(inputs, provisions, true);
    if (this.blueprint.cluster && this.isBegun) {
      this.joining = await this.wait("what build returns", this.outputs);
      await this.joined.promise;
    }
    for (const step of this.steps.filter(({ phase }) => phase === "verify")) {
      if (!(await this.take(step, this.order.mode !== "same"))) return;
    }
    const outputs = await this.wait("what build returns", this.outputs);
    const host = await this.host;
    const steps = await storedStepsOf(this.steps, {
      host: reveal(host) as Connection | undefined,
      given: () => this.ownValues(),
      made: [this.generation.name, String(this.generation.number), ...stringsIn(this.results)],
      pin: this.session.isPreview || this.order.mode === "same" ? undefined : (connections) => this.pin(connections),
    });
    this.draft = {
      fingerprint: fingerprintOf(this.drillRelease ? { inputs, drill: this.drillRelease } : inputs, provisions),
      outputs,
      results: this.results,
      steps,
      memory: Object.fromEntries(this.memory),
      ...(host === undefined ? { login: await loginOf(this.steps, () => this.ownValues()) } : { host }),
      shown: await shownValuesOf(inputs, this.steps, this.session.steps.redactor, this.session.isPreview),
      previous: this.hasReadPrevious || this.order.stored?.seal ? this.predecessor : undefined,
      updatedBy: this.order.mode === "update" ? this.session.link.directive.origin : this.order.stored?.seal?.updatedBy,
    };
  }

  private async ownValues(): Promise<string[]> {
    return (await Promise.all(this.resources.map(({ resource, props }) => ownValuesOf(resource, props)))).flat();
  }

  private refuseLoneTakeOver(): void {
    const has = (wanted: StepPhase): boolean => this.steps.some(({ phase }) => phase === wanted);
    if (!has("takeOver") || has("handOver")) return;
    throw new ChangeoverError(
      `${this.blueprint.unit} has a takeOver step and no handOver step, so nothing would stop what it starts.`,
      {
        fix: "Add a gen.handOver step. For work that any number of generations may do, use gen.activate.",
        where: this.blueprint.where(),
      },
    );
  }

  private async pin(connections: Connection[]): Promise<void> {
    for (const failure of await pinHostKeys(connections, this.memory, this.run)) {
      const warning = `The host key of ${this.id} is not known, so its stored steps will trust the first that they see.`;
      this.session.link.channel.tell("warn", `${warning} ${failure}`);
    }
  }

  private readonly run: RunStep = (step) => {
    const { id, session } = this;
    const { moved } = this.order;
    const onFailure = refusalOf(step.onFailure?.args ?? null, id, moved)
      ? undefined
      : translated(step.onFailure, moved);
    const today = { args: translated(step.args, moved), refusal: refusalOf(step.args, id, moved), onFailure };
    return withTodaysMemory(this.memory, moved, (memory) =>
      session.steps.run({ ...step, ...today, subject: id, scope: session.scope, memory, ownHost: this.ownHost }),
    );
  };

  /** Whether a provision step has to run. */
  private provisions(step: Provision, index: number): boolean {
    const { mode, stored, dirty } = this.order;
    if (stored?.attempt && mode !== "update")
      return index >= stored.attempt.passed || !isUnchanged(step, stored.attempt.fingerprint);
    // A preview runs nothing, and asks only whether the stored result still stands.
    if (mode !== "update" && !this.session.isPreview) return mode === "create";
    if (mode === "update" && this.drillRelease) return true;
    return dirty === true || !stored?.seal || !isUnchanged(step, stored.seal.fingerprint);
  }

  /** Runs a step if it is `due`, or else repeats its stored result. Returns false if it failed. */
  private async take(step: Step, due: boolean): Promise<boolean> {
    const { phase, name, kind, timing, secret } = step;
    const { mode, stored } = this.order;
    const args = await step.args;
    await Promise.all(this.resources.slice(0, step.after).map(({ urn }) => urn));
    let result = own((stored?.seal ?? stored?.attempt)?.results, name);
    if (this.session.isPreview) {
      if (!stored || (phase === "provision" ? due : stored.attempt)) result = unknownValue;
    } else if (due) {
      this.isHeld = this.session.hold !== undefined;
      await this.session.hold?.promise;
      this.isHeld = false;
      this.hasRunStep = true;
      const outcome = await this.run({ phase, name, kind, args, timing, secret, onFailure: step.diagnosis() });
      this.failure = outcome.failure;
      if (outcome.failure) return false;
      // Resources may have been made from the first result, so a second check does not replace it.
      if (mode !== "resume") result = outcome.result;
    }
    if (result !== undefined) this.results[name] = result;
    step.result.resolve(result);
    return true;
  }
}
