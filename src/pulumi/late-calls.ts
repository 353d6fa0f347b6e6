// A confirm step, a workflow or a watched function may call a provider's function after the program's update has ended.
// Each such call gets a short preview of its own, in which the provider is declared again.
import type { Checkpoint } from "../core/stack/checkpoint";
import { exportedToWire } from "../core/stack/values";
import type { Monitor } from "./monitor";
import { fromStruct, provider, ResourceMonitorService, resource, toStruct } from "./sdk";

/** Pulumi's mark for an ID that a preview cannot know. */
const unknownId = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/** Runs `act` in a preview that runs no program. */
export type Previewer = <T>(act: (monitor: Monitor) => Promise<T>) => Promise<T>;

export class LateCalls {
  /** The program's requests, by the provider's URN and by the package's reference. */
  private readonly providers = new Map<string, Uint8Array>();
  private readonly packages = new Map<string, Uint8Array>();

  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly inPreview: Previewer,
  ) {}

  noteProvider(urn: string, request: resource.RegisterResourceRequest): void {
    this.providers.set(urn, request.serializeBinary());
  }

  /** `response` is the engine's, if that still runs. Returns what the program is told. */
  notePackage(request: Uint8Array, response: Uint8Array | undefined): Uint8Array {
    const answer = response
      ? resource.RegisterPackageResponse.deserializeBinary(response)
      : new resource.RegisterPackageResponse().setRef(`late-${this.packages.size}`);
    this.packages.set(answer.getRef(), request);
    return response ?? answer.serializeBinary();
  }

  async invoke(request: resource.ResourceInvokeRequest): Promise<Uint8Array> {
    if (request.getTok() === "pulumi:pulumi:getResource") return this.storedResource(request);
    return this.inPreview(async (monitor) => {
      request.setPackageref(await this.declarePackage(monitor, request.getPackageref()));
      request.setProvider(await this.declareProvider(monitor, request.getProvider()));
      return monitor.call(ResourceMonitorService.invoke.path, request.serializeBinary());
    });
  }

  private storedResource(request: resource.ResourceInvokeRequest): Uint8Array {
    const urn = String(fromStruct(request.getArgs()).urn);
    const { id = "", outputs = {} } = this.checkpoint.get(urn) ?? {};
    return new provider.InvokeResponse()
      .setReturn(toStruct({ urn, id, state: exportedToWire(outputs) }))
      .serializeBinary();
  }

  private async declarePackage(monitor: Monitor, reference: string): Promise<string> {
    const request = this.packages.get(reference);
    if (!request) return reference;
    const response = await monitor.call(ResourceMonitorService.registerPackage.path, request);
    return resource.RegisterPackageResponse.deserializeBinary(response).getRef();
  }

  /** A reference is "URN::ID". Without one, the engine configures the default provider. */
  private async declareProvider(monitor: Monitor, reference: string): Promise<string> {
    const bytes = this.providers.get(reference.slice(0, reference.lastIndexOf("::")));
    if (!bytes) return reference;
    const declared = resource.RegisterResourceRequest.deserializeBinary(bytes);
    const alone = new resource.RegisterResourceRequest()
      .setType(declared.getType())
      .setName("late call")
      .setCustom(true)
      .setObject(declared.getObject())
      .setVersion(declared.getVersion())
      .setPlugindownloadurl(declared.getPlugindownloadurl())
      .setPackageref(await this.declarePackage(monitor, declared.getPackageref()))
      .setAcceptsecrets(true);
    const response = await monitor.register(alone);
    return `${response.getUrn()}::${response.getId() || unknownId}`;
  }
}
