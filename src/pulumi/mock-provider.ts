// A provider for any package, served from this process. Pulumi attaches to it through PULUMI_DEBUG_PROVIDERS.
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
import * as provider from "@pulumi/pulumi/proto/provider_pb";
import { type Json, mapValues } from "../core/data";
import { messageOf } from "../core/errors";
import { nameOf, typeOf } from "../core/stack/urn";
import { channelOptions, fromStruct, PluginInfo, toStruct } from "./sdk";

/** Something that Pulumi asked of a provider. */
export interface CloudCall {
  op: "create" | "update" | "delete" | "invoke";
  /** The resource's type, or the function's. */
  type: string;
  /** The resource's name in the program, and its ID: "1", "2" and so on. Empty for a function. */
  name: string;
  id: string;
  inputs: Record<string, Json>;
}

type Outputs = Record<string, Json>;

export async function serveMockProvider(
  answer: (call: CloudCall) => Promise<Outputs>,
  nextId: () => string,
): Promise<{ port: number; close(): void }> {
  const about = (urn: string, id: string): Pick<CloudCall, "type" | "name" | "id"> => ({
    type: typeOf(urn),
    name: nameOf(urn),
    id,
  });
  const nothing = { serializeBinary: () => new Uint8Array() };
  const methods: Record<string, (request: never) => Promise<{ serializeBinary(): Uint8Array }>> = {
    attach: async () => nothing,
    cancel: async () => nothing,
    getPluginInfo: async () => new PluginInfo(),
    configure: async () => new provider.ConfigureResponse().setSupportspreview(true),
    check: async (request: provider.CheckRequest) => new provider.CheckResponse().setInputs(request.getNews()),
    // With no verdict, the engine compares the inputs itself, and updates in place.
    diff: async () => new provider.DiffResponse(),
    read: async (request: provider.ReadRequest) =>
      new provider.ReadResponse()
        .setId(request.getId())
        .setProperties(request.getProperties())
        .setInputs(request.getInputs()),
    create: async (request: provider.CreateRequest) => {
      const inputs = fromStruct(request.getProperties());
      const id = request.getPreview() ? "" : nextId();
      const outputs = request.getPreview()
        ? {}
        : await answer({ op: "create", ...about(request.getUrn(), id), inputs });
      return new provider.CreateResponse().setId(id).setProperties(toStruct({ ...inputs, ...outputs }));
    },
    update: async (request: provider.UpdateRequest) => {
      const inputs = fromStruct(request.getNews());
      const outputs = request.getPreview()
        ? {}
        : await answer({ op: "update", ...about(request.getUrn(), request.getId()), inputs });
      return new provider.UpdateResponse().setProperties(
        toStruct({ ...fromStruct(request.getOlds()), ...inputs, ...outputs }),
      );
    },
    delete: async (request: provider.DeleteRequest) => {
      await answer({
        op: "delete",
        ...about(request.getUrn(), request.getId()),
        inputs: fromStruct(request.getOldInputs()),
      });
      return nothing;
    },
    invoke: async (request: provider.InvokeRequest) => {
      const result = await answer({
        op: "invoke",
        type: request.getTok(),
        name: "",
        id: "",
        inputs: fromStruct(request.getArgs()),
      });
      return new provider.InvokeResponse().setReturn(toStruct(result));
    },
  };
  const server = new grpc.Server(channelOptions);
  const service: Record<string, grpc.MethodDefinition<unknown, unknown>> = { ...ResourceProviderService } as never;
  server.addService(
    mapValues(service, (method) => ({
      ...method,
      responseSerialize: (message: typeof nothing) => Buffer.from(message.serializeBinary()),
    })),
    mapValues(
      methods,
      (method): grpc.handleUnaryCall<unknown, unknown> =>
        ({ request }, respond) => {
          method(request as never).then(
            (response) => respond(null, response),
            (error) => respond({ code: grpc.status.UNKNOWN, details: messageOf(error) }),
          );
        },
    ),
  );
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { port, close: () => server.forceShutdown() };
}
