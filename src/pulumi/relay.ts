// Stands between the program and the engine's resource monitor, and sees every registration before the engine does.
import type { Json } from "../core/data";
import type { Targets } from "../core/scope/patterns";
import type { Treatment } from "../core/scope/treatment";
import { Wave } from "../core/scope/wave";
import type { StoredResource } from "../core/stack/checkpoint";
import { sealedAs, withSealedAddresses } from "../core/stack/contents";
import type { Stored } from "../core/stack/stored";
import type { Registration } from "../core/stack/update";
import { isBookkeeping, isProvider, rootType, typeOf, urnOf } from "../core/stack/urn";
import { exportedToWire, secretStrings } from "../core/stack/values";
import { HeldResources } from "./held-resources";
import { LateCalls, type Previewer } from "./late-calls";
import type { Project } from "./project";
import { serve } from "./proxy";
import { amend, dropOwnFrames, readOf, registrationOf } from "./registration";
import { fromStruct, ResourceMonitorService, resource, toStruct, withReadId } from "./sdk";
import type { Update } from "./update";

type Values = Record<string, Json>;
type Struct = Parameters<typeof fromStruct>[0];

/** What the relay lets through. */
export interface RelayPolicy {
  /** Absent if the update is of everything. */
  targets?: Targets | undefined;
  /** Throws to end the update before the engine hears of the resource. */
  treat(registration: Registration): Treatment;
  /** The engine has answered. With `"stored"`, the program is given what the checkpoint has instead. */
  registered?(registration: Registration, treatment: Treatment): Promise<"stored" | undefined> | undefined;
  /** The outputs to store for the stack, if any. */
  stackOutputs(declared: Values): Values | undefined;
}

export interface RelayHooks {
  onSecrets(secrets: string[]): void;
  /** The values with more of them marked as secret, or nothing if there is nothing to mark. */
  withSecrets(values: () => Values): Promise<Values | undefined>;
  /** The update cannot go on. The program gets no answer. */
  onError(error: unknown): void;
  inPreview: Previewer;
}

/** The update left out a resource that it should have made, and must start again. */
export class Missed extends Error {}

type Route = (request: Buffer, forward: (request: Uint8Array) => Promise<Buffer>) => Promise<Uint8Array>;

const never = new Promise<never>(() => {});

export class Relay {
  readonly registrations = new Map<string, Registration>();
  /** How many of the program's calls wait for an answer. */
  calls = 0;
  readonly wave = new Wave();
  /** Present in a targeted update. */
  readonly held: HeldResources | undefined;
  /** Registrations that were answered here, without the engine. */
  private readonly answered = new Set<string>();
  private readonly late: LateCalls;
  private hasHooks = false;
  /** `stopped`: nothing more reaches the engine, or is answered. `ended`: the update is over, and the program goes on. */
  private phase: "open" | "stopped" | "ended" = "open";

  constructor(
    private readonly update: Update,
    private readonly stored: Stored,
    private readonly project: Project,
    private readonly policy: RelayPolicy,
    private readonly hooks: RelayHooks,
  ) {
    this.held = policy.targets && new HeldResources(stored.checkpoint, policy.targets, update.monitor);
    this.late = new LateCalls(stored.checkpoint, hooks.inPreview);
    const routes: Record<string, Route> = {
      registerResource: (request) =>
        this.register(resource.RegisterResourceRequest.deserializeBinary(request)).catch((error) => this.fail(error)),
      readResource: (request, forward) => this.read(resource.ReadResourceRequest.deserializeBinary(request), forward),
      registerResourceOutputs: (request, forward) =>
        this.registerOutputs(resource.RegisterResourceOutputsRequest.deserializeBinary(request), forward),
      invoke: (request, forward) => this.invoke(resource.ResourceInvokeRequest.deserializeBinary(request), forward),
      registerPackage: async (request, forward) =>
        this.late.notePackage(request, this.phase === "ended" ? undefined : await forward(request)),
      // The SDK says this the second time that it goes idle, and a recent engine takes it as leave to delete.
      signalAndWaitForShutdown: async () => Buffer.alloc(0),
      registerResourceHook: (request, forward) => this.hook(request, forward),
      registerErrorHook: (request, forward) => this.hook(request, forward),
    };
    serve(update.server, ResourceMonitorService, (name, path, request, metadata) => {
      const forward = (message: Uint8Array): Promise<Buffer> =>
        this.phase === "stopped" ? never : update.monitor.call(path, message, metadata);
      this.calls++;
      return (routes[name]?.(request, forward) ?? forward(request)).finally(() => this.calls--);
    });
  }

  /** From now on, nothing more of the program reaches the engine. */
  stop(): void {
    this.phase = "stopped";
  }

  /** From now on, the program is answered from the checkpoint. What it declares is the next pass's to apply. */
  outlive(): void {
    if (this.phase === "open") this.phase = "ended";
  }

  /** Lets a recent engine run its deletes while the program still serves resource hooks. An old one does not know the call. */
  async signalShutdown(): Promise<void> {
    if (this.hasHooks)
      await this.update.monitor
        .call(ResourceMonitorService.signalAndWaitForShutdown.path, Buffer.alloc(0))
        .catch(() => {});
  }

  private hook(...[request, forward]: Parameters<Route>): Promise<Uint8Array> {
    this.hasHooks = true;
    return forward(request);
  }

  private fail(error: unknown): Promise<never> {
    this.hooks.onError(error);
    return never;
  }

  private urnOf(request: resource.RegisterResourceRequest | resource.ReadResourceRequest): string {
    const { request: run } = this.update;
    return urnOf(run.getStack(), run.getProject(), request.getParent(), request.getType(), request.getName());
  }

  private async withSecrets(urn: string, given: Struct): Promise<Struct> {
    if (typeOf(urn).startsWith("changeover:")) return given;
    const marked = await this.hooks.withSecrets(() => fromStruct(given));
    return marked ? toStruct(marked) : given;
  }

  private treat(registration: Registration): Treatment {
    const { urn } = registration;
    if (this.phase === "ended") return { kind: "answer", stored: this.stored.checkpoint.get(urn) };
    const treatment = this.policy.treat(registration);
    if (treatment.kind === "missed") throw new Missed();
    this.registrations.set(urn, registration);
    // A stub that something needed has gone ahead of it.
    const isStubbed = treatment.kind === "send" && this.held?.sending(urn) && this.stored.checkpoint.get(urn);
    return isStubbed ? { kind: "answer", stored: isStubbed } : treatment;
  }

  /** Within a sealed generation, the program sees the addresses that it was sealed with. */
  private asSealed(urn: string, outputs: Values): Values {
    const current = this.stored.checkpoint.get(urn);
    const placement = this.stored.placementAround(urn);
    const sealed = placement?.seal && sealedAs(placement.contents, current);
    return current && sealed ? withSealedAddresses(outputs, current, sealed) : outputs;
  }

  private fromCheckpoint(urn: string, stored: StoredResource | undefined): resource.RegisterResourceResponse {
    const outputs = this.asSealed(urn, exportedToWire(stored?.outputs ?? {}) as Values);
    return new resource.RegisterResourceResponse()
      .setUrn(stored?.urn ?? urn)
      .setId(stored?.id ?? "")
      .setObject(toStruct(outputs));
  }

  private async register(request: resource.RegisterResourceRequest): Promise<Uint8Array> {
    const { held, policy } = this;
    const urn = this.urnOf(request);
    const inputs = await this.withSecrets(urn, request.getObject());
    // A trigger is stored too. The engine compares triggers without their marks, so marking one replaces nothing.
    const trigger = request.getReplacementTrigger()?.toJavaScript() as Json | undefined;
    if (trigger !== undefined && trigger !== null)
      request.setReplacementTrigger(
        (await this.withSecrets(urn, toStruct({ trigger })))?.getFieldsMap().get("trigger"),
      );
    if (this.phase === "stopped") return never;
    request.setObject(inputs);
    const registration = registrationOf(urn, request, this.project);
    dropOwnFrames(request);
    request.setDependenciesList([...request.getDependenciesList(), ...this.wave.attribute(registration)]);
    if (request.getPackageref()) held?.packages.set(request.getType().split(":")[0] ?? "", request.getPackageref());

    if (isProvider(urn)) this.late.noteProvider(urn, request);

    const treatment = this.treat(registration);
    if (treatment.kind !== "send") {
      const stored = treatment.kind === "answer" ? treatment.stored : undefined;
      this.answered.add(stored?.urn ?? urn);
      // A function call may name a provider at any moment.
      if (isProvider(urn) && this.phase === "open" && !policy.targets?.has(urn)) await held?.keep([urn]);
      return this.fromCheckpoint(urn, stored).serializeBinary();
    }

    const needs = amend(request, registration, treatment.overrides, treatment.without);
    const registering = (held?.keep(needs) ?? Promise.resolve()).then(() => this.update.monitor.register(request));
    held?.noteSent(urn, registering);
    // The children of a remote component reach the engine without passing through here.
    const isBelow = (child: string): boolean => child.includes(`${request.getType()}$`);
    for (const child of request.getRemote() ? this.stored.checkpoint.withDependents([urn], isBelow) : [])
      held?.noteSent(child, registering);
    let response = await registering;
    if (response.getResult() !== resource.Result.SUCCESS) throw new Error(`The engine did not register ${urn}.`);

    const given = fromStruct(response.getObject());
    const outputs = this.asSealed(urn, given);
    if (outputs !== given) response.setObject(toStruct(outputs));
    registration.answer = { id: response.getId(), outputs };
    if (!isBookkeeping(urn)) this.hooks.onSecrets(secretStrings(given));
    if ((await policy.registered?.(registration, treatment)) === "stored")
      response = this.fromCheckpoint(urn, this.stored.checkpoint.get(urn));
    return response.serializeBinary();
  }

  private async registerOutputs(
    request: resource.RegisterResourceOutputsRequest,
    forward: Parameters<Route>[1],
  ): Promise<Uint8Array> {
    const urn = request.getUrn();
    request.setOutputs(await this.withSecrets(urn, request.getOutputs()));
    // changeover's own components have no outputs, and saying so would cost a write of the whole checkpoint.
    if (this.phase === "ended" || this.answered.has(urn) || typeOf(urn).startsWith("changeover:"))
      return Buffer.alloc(0);
    if (typeOf(urn) === rootType) {
      const outputs = this.policy.stackOutputs(fromStruct(request.getOutputs()));
      if (!outputs) return Buffer.alloc(0);
      request.setOutputs(toStruct(outputs));
    }
    return forward(request.serializeBinary());
  }

  private async read(request: resource.ReadResourceRequest, forward: Parameters<Route>[1]): Promise<Uint8Array> {
    const urn = this.urnOf(request);
    request.setProperties(await this.withSecrets(urn, request.getProperties()));
    const registration = readOf(urn, request);
    const treatment = this.treat(registration);
    if (treatment.kind !== "send") {
      const stored = this.stored.checkpoint.get(urn);
      const properties = toStruct(exportedToWire(stored?.outputs ?? {}));
      const answer = new resource.ReadResourceResponse().setUrn(urn).setProperties(properties).serializeBinary();
      return withReadId(answer, stored?.id ?? request.getId());
    }
    const reading = (this.held?.keep(registration.needs) ?? Promise.resolve()).then(() =>
      forward(request.serializeBinary()),
    );
    this.held?.noteSent(urn, reading);
    return withReadId(await reading, request.getId());
  }

  private async invoke(request: resource.ResourceInvokeRequest, forward: Parameters<Route>[1]): Promise<Uint8Array> {
    if (this.phase === "ended") return this.late.invoke(request);
    if (request.getTok() === "pulumi:pulumi:getResource")
      await this.held?.keep([String(fromStruct(request.getArgs()).urn)]);
    return forward(request.serializeBinary());
  }
}
