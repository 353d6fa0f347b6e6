// Talks to the engine's resource monitor, as a program does.
import * as grpc from "@grpc/grpc-js";
import type { Json } from "../core/data";
import { channelOptions, ResourceMonitorService, resource, toStruct } from "./sdk";

const bytes = (buffer: Buffer): Buffer => buffer;

export class Monitor {
  private readonly client: grpc.Client;

  constructor(address: string) {
    this.client = new grpc.Client(address, grpc.credentials.createInsecure(), channelOptions);
  }

  call(path: string, request: Uint8Array, metadata: grpc.Metadata = new grpc.Metadata()): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(path, bytes, bytes, Buffer.from(request), metadata, (error, response) =>
        error || !response ? reject(error) : resolve(response),
      );
    });
  }

  /** Resolves once the engine has stored the resource. */
  async register(request: resource.RegisterResourceRequest): Promise<resource.RegisterResourceResponse> {
    const response = await this.call(ResourceMonitorService.registerResource.path, request.serializeBinary());
    return resource.RegisterResourceResponse.deserializeBinary(response);
  }

  /** Stores a record in the inputs of a component. Inputs are written with the registration, where a kill can lose outputs. */
  async record(type: string, name: string, record: Json): Promise<string> {
    const request = new resource.RegisterResourceRequest();
    request.setType(type).setName(name).setObject(toStruct({ record })).setAcceptsecrets(true);
    return (await this.register(request)).getUrn();
  }

  /** Resolves once the engine has stored them. A component's outputs can be given once in an update. */
  async recordOutputs(urn: string, outputs: Record<string, Json>): Promise<void> {
    const request = new resource.RegisterResourceOutputsRequest().setUrn(urn).setOutputs(toStruct(outputs));
    await this.call(ResourceMonitorService.registerResourceOutputs.path, request.serializeBinary());
  }

  close(): void {
    this.client.close();
  }
}
