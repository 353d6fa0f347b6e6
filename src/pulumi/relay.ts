// Stands between the program and the engine's resource monitor, and sees every registration before the engine does.
import type * as grpc from "@grpc/grpc-js";
import { mapValues } from "../core/data";
import { isBookkeeping, isProvider, providerUrn, rootType, typeOf, urnOf } from "../core/stack/urn";
import { exportedToWire, secretStrings } from "../core/stack/values";
import type { Checkpoint } from "./checkpoint";
import { HeldResources } from "./held-resources";
import { type Registration, registrationOf } from "./registration";
import { fromStruct, ResourceMonitorService, resource, toStruct, withReadId } from "./sdk";
import type { Targets } from "./targets";
import type { Update } from "./update";

export interface RelayHooks {
  /** Throws to end the pass before the engine hears of the resource. `skipped`: it is new and not targeted. */
  inspect(registration: Registration, facts: { skipped: boolean; implicit: boolean }): void;
  onSecrets(secrets: string[]): void;
  /** The pass cannot go on. The program gets no answer. */
  onError(error: unknown): void;
}

type Route = (request: Buffer, forward: (request: Uint8Array) => Promise<Buffer>) => Promise<Uint8Array>;

const never = new Promise<never>(() => {});
const bytes = (buffer: Uint8Array): Buffer => Buffer.from(buffer);

export class Relay {
  readonly registrations = new Map<string, Registration>();
  /** How many of the program's calls wait for an answer. */
  calls = 0;
  /** Present in a targeted update. */
  readonly held: HeldResources | undefined;
  /** Registrations that were answered here, without the engine. */
  private readonly answered = new Set<string>();
  private wave: { seals: string[]; readers: Set<string> } = { seals: [], readers: new Set() };
  private hasHooks = false;
  private stopped = false;

  constructor(
    private readonly update: Update,
    private readonly checkpoint: Checkpoint,
    private readonly targets: Targets | undefined,
    private readonly root: string,
    private readonly hooks: RelayHooks,
  ) {
    this.held = targets && new HeldResources(checkpoint, targets, update.monitor);
    const routes: Record<string, Route> = {
      registerResource: (request) =>
        this.register(resource.RegisterResourceRequest.deserializeBinary(request)).catch((error) => this.fail(error)),
      readResource: (request, forward) => this.read(resource.ReadResourceRequest.deserializeBinary(request), forward),
      registerResourceOutputs: async (request, forward) => {
        const message = resource.RegisterResourceOutputsRequest.deserializeBinary(request);
        // changeover's own components have no outputs, and saying so would cost a write of the whole checkpoint.
        const needless = this.answered.has(message.getUrn()) || typeOf(message.getUrn()).startsWith("changeover:");
        return needless ? Buffer.alloc(0) : forward(request);
      },
      invoke: (request, forward) => this.invoke(resource.ResourceInvokeRequest.deserializeBinary(request), forward),
      // The SDK says this the second time that it goes idle, and a recent engine takes it as leave to delete.
      signalAndWaitForShutdown: async () => Buffer.alloc(0),
      registerResourceHook: (request, forward) => this.hook(request, forward),
      registerErrorHook: (request, forward) => this.hook(request, forward),
    };
    const methods: Record<string, grpc.MethodDefinition<unknown, unknown>> = { ...ResourceMonitorService } as never;
    const raw = {
      requestSerialize: bytes,
      requestDeserialize: bytes,
      responseSerialize: bytes,
      responseDeserialize: bytes,
    };
    const handlers = mapValues(
      methods,
      ({ path }, name): grpc.handleUnaryCall<Buffer, Uint8Array> =>
        ({ request, metadata }, answer) => {
          const forward = (message: Uint8Array): Promise<Buffer> =>
            this.stopped ? never : update.monitor.call(path, message, metadata);
          this.calls++;
          (routes[name]?.(request, forward) ?? forward(request))
            .then((response) => answer(null, response), answer)
            .finally(() => this.calls--);
        },
    );
    update.server.addService(
      mapValues(methods, (method) => ({ ...method, ...raw })),
      handlers,
    );
  }

  /** From now on, nothing more of the program reaches the engine. */
  stop(): void {
    this.stopped = true;
  }

  /**
   * Gates open only while the program is idle, so whatever it registers until it is idle again follows from them.
   * A resource that is declared in an `apply` has no dependency to show for that, and is given one.
   */
  gatesOpened(seals: string[]): void {
    this.wave.seals.push(...seals);
    for (const seal of seals) this.wave.readers.add(seal);
  }

  programIdle(): void {
    this.wave = { seals: [], readers: new Set() };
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

  private async register(request: resource.RegisterResourceRequest): Promise<Uint8Array> {
    if (this.stopped) return never;
    const urn = this.urnOf(request);
    const registration = registrationOf(urn, request, this.root);
    const { seals, readers } = this.wave;
    const implicit = seals.length > 0 && !isBookkeeping(urn) && !registration.needs.some((need) => readers.has(need));
    if (implicit) {
      request.setDependenciesList([...request.getDependenciesList(), ...seals]);
      registration.needs.push(...seals);
    }
    if (seals.length > 0 && registration.managed) readers.add(urn);
    if (request.getPackageref())
      this.held?.packages.set(request.getType().split(":")[0] ?? "", request.getPackageref());

    const stored = this.checkpoint.get(urn);
    const untargeted =
      this.targets !== undefined &&
      !this.targets.has(urn) &&
      request.getType() !== rootType &&
      !(isProvider(urn) && !stored);
    this.hooks.inspect(registration, { skipped: untargeted && !stored, implicit });
    this.registrations.set(urn, registration);
    if (untargeted) {
      this.answered.add(urn);
      // A function call may name a provider at any moment.
      if (isProvider(urn)) await this.held?.keep([urn]);
      const object = toStruct(exportedToWire(stored?.outputs ?? {}));
      return new resource.RegisterResourceResponse()
        .setUrn(urn)
        .setId(stored?.id ?? "")
        .setObject(object)
        .serializeBinary();
    }

    const registering = (this.held?.keep(registration.needs) ?? Promise.resolve()).then(() =>
      this.update.monitor.register(request),
    );
    this.held?.noteSent(urn, registering);
    const response = await registering;
    if (response.getResult() !== resource.Result.SUCCESS) throw new Error(`The engine did not register ${urn}.`);
    registration.id = response.getId();
    // The children of a remote component reach the engine without passing through here.
    if (request.getRemote()) {
      const children = this.checkpoint.withDependents(
        [urn],
        (child) => this.targets?.has(child) === true && child.includes(`${request.getType()}$`),
      );
      for (const child of children) this.held?.noteSent(child, registering);
    }
    if (!isBookkeeping(urn)) this.hooks.onSecrets(secretStrings(fromStruct(response.getObject())));
    return response.serializeBinary();
  }

  private async read(request: resource.ReadResourceRequest, forward: Parameters<Route>[1]): Promise<Uint8Array> {
    const urn = this.urnOf(request);
    const needs = [request.getParent(), providerUrn(request.getProvider()), ...request.getDependenciesList()].filter(
      Boolean,
    );
    this.registrations.set(urn, { urn, managed: false, inputs: {}, needs, reads: [], where: undefined });
    if (this.held?.wasSent(urn)) {
      const properties = toStruct(exportedToWire(this.checkpoint.get(urn)?.outputs ?? {}));
      const answer = new resource.ReadResourceResponse().setUrn(urn).setProperties(properties).serializeBinary();
      return withReadId(answer, this.checkpoint.get(urn)?.id ?? request.getId());
    }
    const reading = (this.held?.keep(needs) ?? Promise.resolve()).then(() => forward(request.serializeBinary()));
    this.held?.noteSent(urn, reading);
    return withReadId(await reading, request.getId());
  }

  private async invoke(request: resource.ResourceInvokeRequest, forward: Parameters<Route>[1]): Promise<Uint8Array> {
    if (request.getTok() === "pulumi:pulumi:getResource")
      await this.held?.keep([String(fromStruct(request.getArgs()).urn)]);
    return forward(request.serializeBinary());
  }
}
