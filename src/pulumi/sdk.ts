// All that changeover knows of the Pulumi SDK beyond its public API: the generated protocol classes, and how its
// runner is started.
import { createRequire } from "node:module";
import * as path from "node:path";
import * as language from "@pulumi/pulumi/proto/language_pb";
import type { Json } from "../core/data";
import type { Project } from "./project";

export { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb";
export { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
export { ResourceMonitorService } from "@pulumi/pulumi/proto/resource_grpc_pb";
export * as resource from "@pulumi/pulumi/proto/resource_pb";
export { language };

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
    // With --client, the engine's address comes as the first argument.
    engine: request.getArgsList()[0],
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

/** The stack's secret configuration values. */
export function configSecrets(request: language.RunRequest): string[] {
  return request.getConfigsecretkeysList().flatMap((key) => request.getConfigMap().get(key) ?? []);
}
