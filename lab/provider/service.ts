import type * as grpc from "@grpc/grpc-js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb.js";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import * as proto from "@pulumi/pulumi/proto/provider_pb.js";
import { Empty } from "google-protobuf/google/protobuf/empty_pb.js";
import { type JavaScriptValue, Struct } from "google-protobuf/google/protobuf/struct_pb.js";
import { type Api, kindOf, type Request } from "../cloud/api.js";
import type { Properties } from "../cloud/record.js";
import type { Kind, Resource } from "../resources/kind.js";
import { type Served, serve, unary } from "./grpc.js";
import { changedKeys, check, foresee, goal } from "./plan.js";
import { conceal, pick, plain } from "./properties.js";

function decode(struct: Struct | undefined): Properties {
  return struct?.toJavaScript() ?? {};
}

function encode(properties: Properties): Struct {
  return Struct.fromJavaScript(properties as Record<string, JavaScriptValue>);
}

function subject(message: { getUrn(): string }, gone: AbortSignal): Request & { kind: Kind } {
  const urn = message.getUrn();
  const [, , types = "", ...name] = urn.split("::");
  const token = types.slice(types.lastIndexOf("$") + 1);
  return { token, label: name.join("::"), urn, gone, kind: kindOf(token) };
}

function stateOf(kind: Kind, { inputs, outputs }: Resource): Properties {
  return { ...inputs, ...pick(outputs, kind.outputs) };
}

function methods(api: Api, version: string): grpc.UntypedServiceImplementation {
  // One server stands for every instance of the provider, so the token is that of the last to be configured.
  let presented: unknown;
  let region: unknown;
  const authorize = (): void => {
    if (api.faults.token !== undefined && api.faults.token !== presented) throw new Error("401: the token has expired");
  };
  return {
    getPluginInfo: unary(() => new PluginInfo().setVersion(version)),
    cancel: unary(() => new Empty()),
    checkConfig: unary((message: proto.CheckRequest) => new proto.CheckResponse().setInputs(message.getNews())),
    // As on AWS, another region is another provider.
    diffConfig: unary((message: proto.DiffRequest) => {
      const [before, after] = [message.getOlds(), message.getNews()].map((config) => config?.toJavaScript().region);
      const response = new proto.DiffResponse();
      return before === after
        ? response
        : response.setChanges(proto.DiffResponse.DiffChanges.DIFF_SOME).setReplacesList(["region"]);
    }),
    configure: unary((message: proto.ConfigureRequest) => {
      presented = plain(decode(message.getArgs())).token;
      region = plain(decode(message.getArgs())).region;
      return new proto.ConfigureResponse().setAcceptsecrets(true).setSupportspreview(true);
    }),
    // The one function, lab:index:getServers.
    invoke: unary(() => {
      const names = api.all("Server").map(({ name }) => name);
      return new proto.InvokeResponse().setReturn(encode({ names, region: region ?? "" }));
    }),

    check: unary((message: proto.CheckRequest, gone) => {
      const { kind, label } = subject(message, gone);
      const [olds, news] = [decode(message.getOlds()), decode(message.getNews())];
      const { inputs, failures } = check(kind, label, olds, news, message.getRandomseed_asU8());
      return new proto.CheckResponse()
        .setInputs(encode(inputs))
        .setFailuresList(failures.map(([key, reason]) => new proto.CheckFailure().setProperty(key).setReason(reason)));
    }),

    diff: unary((message: proto.DiffRequest, gone) => {
      const { kind } = subject(message, gone);
      const state = plain(decode(message.getOlds()));
      const wanted = goal(kind, state, plain(decode(message.getNews())), message.getIgnorechangesList());
      const changed = changedKeys(kind, state, wanted, message.getIgnorechangesList());
      const replaces = changed.filter((key) => kind.inputs[key]?.replaces);
      const { DIFF_SOME, DIFF_NONE } = proto.DiffResponse.DiffChanges;
      const response = new proto.DiffResponse()
        .setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE)
        .setDiffsList(changed)
        .setReplacesList(replaces)
        .setDeletebeforereplace(replaces.length > 0 && kind.deleteBeforeReplace?.(wanted) === true)
        .setHasdetaileddiff(true);
      for (const key of changed) {
        const change = state[key] === undefined ? "ADD" : wanted[key] === undefined ? "DELETE" : "UPDATE";
        const name = replaces.includes(key) ? (`${change}_REPLACE` as const) : change;
        response.getDetaileddiffMap().set(key, new proto.PropertyDiff().setKind(proto.PropertyDiff.Kind[name]));
      }
      return response;
    }),

    create: unary(async (message: proto.CreateRequest, gone) => {
      const { kind, ...request } = subject(message, gone);
      const news = decode(message.getProperties());
      const resource = message.getPreview() ? undefined : await api.create(request, plain(news));
      const state = resource ? stateOf(kind, resource) : foresee(kind, plain(news));
      return new proto.CreateResponse()
        .setId(resource?.id ?? "")
        .setRefreshBeforeUpdate(kind.refreshesFirst?.(plain(news)) ?? false)
        .setProperties(encode(conceal(state, news, kind.secretOutputs)));
    }),

    read: unary((message: proto.ReadRequest, gone) => {
      authorize();
      const { kind } = subject(message, gone);
      const resource = api.resources.get(message.getId());
      if (resource?.type !== kind.type || kind.exists?.(resource, api.resources) === false)
        return new proto.ReadResponse();
      const olds = decode(message.getProperties());
      const inputs = plain(kind.read?.(resource.inputs, plain(olds), api.resources) ?? resource.inputs);
      return new proto.ReadResponse()
        .setId(resource.id)
        .setRefreshBeforeUpdate(kind.refreshesFirst?.(inputs) ?? false)
        .setInputs(encode(conceal(inputs, olds)))
        .setProperties(encode(conceal(stateOf(kind, { ...resource, inputs }), olds, kind.secretOutputs)));
    }),

    update: unary(async (message: proto.UpdateRequest, gone) => {
      authorize();
      const { kind, ...request } = subject(message, gone);
      const [id, olds, news] = [message.getId(), plain(decode(message.getOlds())), decode(message.getNews())];
      const present = message.getPreview() ? olds : (api.resources.get(id)?.inputs ?? olds);
      const wanted = goal(kind, present, plain(news), message.getIgnorechangesList());
      const state = message.getPreview()
        ? foresee(kind, wanted, olds)
        : stateOf(kind, await api.update(request, id, wanted));
      return new proto.UpdateResponse().setProperties(encode(conceal(state, news, kind.secretOutputs)));
    }),

    delete: unary(async (message: proto.DeleteRequest, gone) => {
      authorize();
      const { kind, ...request } = subject(message, gone);
      await api.delete(
        request,
        message.getId(),
        pick(plain(decode(message.getProperties())), Object.keys(kind.inputs)),
      );
      return new Empty();
    }),
  };
}

/** Serves Pulumi's provider protocol for a cloud, on loopback. */
export function serveProvider(api: Api, version: string): Promise<Served> {
  return serve(ResourceProviderService, methods(api, version));
}
