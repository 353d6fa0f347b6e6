// All that changeover knows of the Pulumi SDK beyond its public API: the generated protocol classes, and how its
// runner is started.
import { createRequire } from "node:module";
import * as path from "node:path";
import * as loader from "@pulumi/pulumi/proto/codegen/loader_pb";
import * as engine from "@pulumi/pulumi/proto/engine_pb";
import * as language from "@pulumi/pulumi/proto/language_pb";
import * as provider from "@pulumi/pulumi/proto/provider_pb";
import * as resource from "@pulumi/pulumi/proto/resource_pb";
import type { Json } from "../core/data";
import type { Project } from "./project";

export { LoaderService } from "@pulumi/pulumi/proto/codegen/loader_grpc_pb";
export { EngineService } from "@pulumi/pulumi/proto/engine_grpc_pb";
export { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb";
export { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
export { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
export { ResourceMonitorService } from "@pulumi/pulumi/proto/resource_grpc_pb";
export { engine, language, loader, provider, resource };

type Struct = NonNullable<ReturnType<language.ProgramInfo["getOptions"]>>;

const { Struct } = createRequire(require.resolve("@pulumi/pulumi/proto/resource_pb"))(
  "google-protobuf/google/protobuf/struct_pb",
);

export function toStruct(value: Json): Struct {
  return Struct.fromJavaScript(value);
}

export function fromStruct(struct: Struct | undefined): Record<string, Json> {
  return (struct?.toJavaScript() ?? {}) as Record<string, Json>;
}

/** The SDK allows messages of this size. */
export const channelOptions: Record<string, number> = {
  "grpc.max_receive_message_length": 400 * 1024 * 1024,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
};

/** The arguments and environment of `@pulumi/pulumi/cmd/run`, as Pulumi's own language host gives them. */
export function runnerCall(
  project: Project,
  request: language.RunRequest,
  monitor: string,
): { args: string[]; env: Record<string, string> } {
  const flags = {
    monitor,
    engine: monitor,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": project.root,
    stack: request.getStack(),
    pwd: project.programFolder,
    parallel: String(request.getParallel()),
  };
  const args = Object.entries(flags).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
  // Pulumi's host spells keys as "app:config:key", which every SDK reads.
  const config = request
    .getConfigMap()
    .toArray()
    .map(([key, value]) => [key.replace(":", ":config:"), value]);
  return {
    args: [
      ...args,
      ...(request.getDryrun() ? ["--dry-run"] : []),
      project.entry === "." ? "." : path.join(project.programFolder, project.entry),
    ],
    env: {
      PULUMI_CONFIG: JSON.stringify(Object.fromEntries(config)),
      PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    },
  };
}

/** How the engine and the SDK spell a value that a preview does not know. */
const unknownId = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/** What the answer to a read has gained since SDK 3.248. */
interface RecentAnswer {
  getId?(): string;
  setId?(id: string): unknown;
  getUnknown?(): boolean;
  getResult?(): number;
}

/**
 * A recent SDK takes the ID of a `.get()` from the read's answer, and an older engine puts none there. Every preview
 * would then find the ID unknown, and rebuild each server that reads it. So the answer gets the ID that was asked for.
 */
export function withReadId(answer: Uint8Array, id: string): Uint8Array {
  const response: resource.ReadResourceResponse & RecentAnswer =
    resource.ReadResourceResponse.deserializeBinary(answer);
  const wasRead = !response.getUnknown?.() && !response.getResult?.() && id !== unknownId;
  if (!response.setId || response.getId?.() || !wasRead) return answer;
  response.setId(id);
  return response.serializeBinary();
}

/** The stack's secret configuration values. */
export function configSecrets(request: language.RunRequest): string[] {
  return request.getConfigsecretkeysList().flatMap((key) => request.getConfigMap().get(key) ?? []);
}
