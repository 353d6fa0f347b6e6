// Keeps untargeted resources as they are, by registering a stub for each.
//
// The order matters. If the engine meets an untargeted resource before something that it depends on, it copies that
// into the checkpoint by itself, and a later registration of the same thing leaves the checkpoint with two. So the
// program's own registrations of untargeted resources are answered from stored state, and stubs go out from here alone.
import { isRecord } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Targets } from "../core/scope/patterns";
import { type Checkpoint, needsOf, type StoredResource } from "../core/stack/checkpoint";
import { isDefaultProvider, isProvider, labelOf, nameOf, providerUrn, rootType } from "../core/stack/urn";
import { exportedToWire, plain } from "../core/stack/values";
import type { Monitor } from "./monitor";
import { ResourceMonitorService, resource, toStruct } from "./sdk";

export class HeldResources {
  /** What the engine has been sent, by anyone. */
  private readonly sent = new Map<string, Promise<unknown>>();
  /** By package: how the program refers to a parameterized provider. */
  readonly packages = new Map<string, string>();
  private readonly providers: StoredResource[];

  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly targets: Targets,
    private readonly monitor: Monitor,
  ) {
    this.providers = checkpoint.resources.filter(({ urn }) => isProvider(urn));
  }

  noteSent(urn: string, registration: Promise<unknown>): void {
    this.sent.set(urn, registration);
  }

  /** Resolves once the engine has answered. Absent if it has not been sent. */
  sending(urn: string): Promise<unknown> | undefined {
    return this.sent.get(urn);
  }

  /** A targeted resource that the stubs of `urns` need, and that the program has not registered. */
  blockerOf(urns: string[]): string | undefined {
    const needed = this.checkpoint.withDependencies(urns, (urn) => !this.sent.has(urn));
    return [...needed].find((urn) => !this.sent.has(urn) && this.checkpoint.get(urn) && !this.canStub(urn));
  }

  /** Resolves once the engine knows all of `urns`. */
  async keep(urns: string[]): Promise<void> {
    const blocker = this.blockerOf(urns);
    if (blocker) {
      throw new ChangeoverError(
        `A generation that must be kept depends on ${labelOf(blocker)}, which the program has renamed, removed or not declared yet.`,
        {
          code: "plan-refused",
          fix: "Declare it as it was, and make that change in a run of its own, when no older generation is kept.",
        },
      );
    }
    await Promise.all(urns.map((urn) => this.keepOne(urn)));
  }

  /** Keeps everything that is left and is not targeted. */
  keepRest(): Promise<void> {
    const rest = this.checkpoint.resources.filter(
      ({ urn, type, viewOf }) => (type === rootType || !this.targets.has(urn)) && !isProvider(urn) && !viewOf,
    );
    return this.keep(rest.map(({ urn }) => urn));
  }

  /** The engine treats the stack as targeted whatever the flags say, and an empty registration does not change it. */
  private canStub(urn: string): boolean {
    return !this.targets.has(urn) || isProvider(urn) || this.checkpoint.get(urn)?.type === rootType;
  }

  private keepOne(urn: string): Promise<unknown> {
    const stored = this.checkpoint.get(urn);
    // A default provider is registered by the engine, when a stub asks for its version.
    if (!this.sent.has(urn) && stored && !this.loadsItself(stored)) {
      this.sent.set(
        urn,
        Promise.all(needsOf(stored).map((need) => this.keepOne(need))).then(() => this.stub(stored)),
      );
    }
    return this.sent.get(urn) ?? Promise.resolve();
  }

  private loadsItself({ urn, type, inputs }: StoredResource): boolean {
    const parameterized = isRecord(inputs?.__internal) && "parameterization" in inputs.__internal;
    // Asked for no version, the engine takes the newest in the checkpoint, and so never comes to a provider that has none.
    const outranked =
      !/^default_\d/.test(nameOf(urn)) &&
      this.providers.some((other) => other.type === type && other.inputs?.version !== undefined);
    return isDefaultProvider(urn) && !outranked && (!parameterized || this.packages.has(type.split(":")[2] ?? ""));
  }

  /** A stub of a `.get()` would read it again, and it may be gone. The engine copies it along with a stub that depends on it. */
  private comesAlong({ urn, external, viewOf }: StoredResource): boolean {
    const dependents = external ? this.checkpoint.dependentsOf(urn) : [];
    return viewOf !== undefined || dependents.some((other) => !this.targets.has(other));
  }

  private async stub(stored: StoredResource): Promise<unknown> {
    if (this.comesAlong(stored)) return undefined;
    const request = stored.external ? new resource.ReadResourceRequest() : new resource.RegisterResourceRequest();
    request.setType(stored.type);
    request.setName(nameOf(stored.urn));
    request.setParent(stored.parent ?? "");
    request.setAcceptsecrets(true);
    const provider = this.checkpoint.get(providerUrn(stored.provider ?? ""));
    if (provider && this.loadsItself(provider)) {
      const { version, pluginDownloadURL, __internal } = plain(provider.inputs ?? {}) as Record<
        string,
        string | undefined
      >;
      if (nameOf(provider.urn) !== "default") {
        request.setVersion(version ?? "");
        request.setPlugindownloadurl(Object(__internal).pluginDownloadURL ?? pluginDownloadURL ?? "");
        request.setPackageref(this.packages.get(stored.type.split(":")[0] ?? "") ?? "");
      }
    } else request.setProvider(stored.provider ?? "");
    const inputs = toStruct(exportedToWire(stored.inputs ?? {}));
    if (request instanceof resource.ReadResourceRequest) {
      request
        .setId(stored.id ?? "")
        .setProperties(inputs)
        .setDependenciesList(stored.dependencies ?? []);
      return this.monitor.call(ResourceMonitorService.readResource.path, request.serializeBinary());
    }
    // Providers, too, are always targeted, so theirs is no stub: it repeats their stored inputs.
    if (isProvider(stored.urn))
      request.setDependenciesList(stored.dependencies ?? []).setProtect(stored.protect ?? false);
    // The engine ignores a stub's inputs, but first shows them to the program's transforms. A record is too large to repeat.
    const object = stored.type.startsWith("changeover:") ? toStruct({}) : inputs;
    return this.monitor.register(request.setCustom(stored.custom ?? false).setObject(object));
  }
}
