// The fake cloud as a Pulumi provider, served from this process.

import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
import * as pb from "@pulumi/pulumi/proto/provider_pb";
import { mapValues } from "../../src/core/data";
import { typeOf } from "../../src/core/stack/urn";
import { channelOptions, fromStruct, PluginInfo, toStruct } from "../../src/pulumi/sdk";
import { type Cloud, difference } from "../simulation/model/cloud";
import { kindOf as kindOfType } from "../simulation/pulumi/backend";

/** Runs a call on the cloud. It never settles if the run has been killed. */
export type Guard = <T>(call: () => T) => Promise<T>;

const nothing = { serializeBinary: () => new Uint8Array() };
const kindOf = (request) => kindOfType({ type: typeOf(request.getUrn()) });

function methodsOf(cloud: Cloud) {
  return {
    attach: () => nothing,
    cancel: () => nothing,
    getPluginInfo: () => new PluginInfo(),
    configure: () => new pb.ConfigureResponse().setSupportspreview(true),
    check: (request) => new pb.CheckResponse().setInputs(request.getNews()),
    diff(request) {
      const { changed, replaces } = difference(
        kindOf(request),
        fromStruct(request.getOlds()),
        fromStruct(request.getNews()),
      );
      const { DIFF_SOME, DIFF_NONE } = pb.DiffResponse.DiffChanges;
      return new pb.DiffResponse()
        .setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE)
        .setDiffsList(changed)
        .setReplacesList(replaces);
    },
    create(request) {
      if (request.getPreview()) return new pb.CreateResponse().setProperties(request.getProperties());
      const { id, outputs } = cloud.create(kindOf(request), request.getUrn(), fromStruct(request.getProperties()));
      return new pb.CreateResponse().setId(id).setProperties(toStruct(outputs as never));
    },
    update(request) {
      const news = fromStruct(request.getNews());
      const outputs = request.getPreview()
        ? { ...fromStruct(request.getOlds()), ...news }
        : cloud.update(kindOf(request), request.getUrn(), request.getId(), news);
      return new pb.UpdateResponse().setProperties(toStruct(outputs as never));
    },
    delete(request) {
      cloud.delete(kindOf(request), request.getUrn(), request.getId());
      return nothing;
    },
    read(request) {
      const found = cloud.read(kindOf(request), request.getId(), fromStruct(request.getInputs()));
      if (!found) return new pb.ReadResponse();
      return new pb.ReadResponse()
        .setId(request.getId())
        .setInputs(toStruct(found.inputs as never))
        .setProperties(toStruct(found.outputs as never));
    },
  };
}

export async function serveProvider(cloud: Cloud, guard: Guard) {
  const server = new grpc.Server(channelOptions);
  server.addService(
    mapValues(ResourceProviderService as never, (method: grpc.MethodDefinition<unknown, unknown>) => ({
      ...method,
      responseSerialize: (message: typeof nothing) => Buffer.from(message.serializeBinary()),
    })),
    mapValues(methodsOf(cloud), (method: (request: unknown) => unknown) => ({ request }, respond) => {
      guard(() => method(request)).then(
        (response) => respond(null, response),
        (error) => respond({ code: grpc.status.UNKNOWN, details: error.message }),
      );
    }),
  );
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { port, close: () => server.forceShutdown() };
}
