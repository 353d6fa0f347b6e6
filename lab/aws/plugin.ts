// The plugin that answers for @pulumi/aws: Terraform's real AWS provider, behind Pulumi's bridge.
// Pulumi's own plugin is the same pair, but with a module for each service, so this one renames the types.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { credentials, type handleUnaryCall, type sendUnaryData } from "@grpc/grpc-js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb.js";
import { ResourceProviderClient, ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import { ConfigureRequest, ParameterizeRequest } from "@pulumi/pulumi/proto/provider_pb.js";
import { Value } from "google-protobuf/google/protobuf/struct_pb.js";
import { serve, unary } from "../provider/grpc.js";
import { folders } from "../system.js";

/** The bridge converts the schema of these types alone, which saves most of its start. */
const included = [
  ...["ami", "ami_from_instance", "eip", "eip_association", "instance", "key_pair", "security_group", "subnets", "vpc"],
  ...["lb", "lb_listener", "lb_target_group", "lb_target_group_attachment"],
];

/** From Pulumi's token for a type to the bridge's, which it makes from Terraform's name. */
function renamed(text: string): string {
  return text
    .replaceAll("aws:ec2/", "aws:index/")
    .replaceAll("aws:lb/loadBalancer:LoadBalancer", "aws:index/lb:Lb")
    .replace(/aws:lb\/\w+:(\w+)/g, "aws:index/lb$1:Lb$1");
}

type Message = Record<string, ((value?: string) => string) | undefined>;
type Methods = Record<string, (request: Message, answer: sendUnaryData<unknown>) => void>;

function terraformProvider(): string {
  const plugins = join(folders().tools, "aws/plugins");
  const paths = readdirSync(plugins, { recursive: true, encoding: "utf8" });
  return join(plugins, String(paths.find((path) => path.includes("terraform-provider-aws"))));
}

function adapt(request: Message): Message {
  for (const field of ["Urn", "Type", "Tok"]) {
    request[`set${field}`]?.(renamed(request[`get${field}`]?.() ?? ""));
  }
  // This is `aws:skipMetadataApiCheck`, which Pulumi's own plugin also turns on by default.
  if (request instanceof ConfigureRequest)
    request.getArgs()?.getFieldsMap().set("skipMetadataApiCheck", Value.fromJavaScript("true"));
  return request;
}

/** Terraform's provider ignores SIGINT. Pulumi has made this process the leader of a group, which holds all three. */
function end(): void {
  process.kill(-process.pid, "SIGKILL");
}

async function main(): Promise<void> {
  if (!process.env.AWS_ENDPOINT_URL) throw new Error("The AWS plugin needs the `env` of `cloud.startAws()`.");
  const bridge = spawn(join(folders().tools, "bridge/bridge"), process.argv.slice(2), {
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.on("SIGINT", end).stdin.on("end", end).resume();
  bridge.on("exit", end);

  const [port] = await once(bridge.stdout, "data");
  const options = { "grpc.max_receive_message_length": -1 };
  const client = new ResourceProviderClient(`127.0.0.1:${Number(port)}`, credentials.createInsecure(), options);
  const args = [
    terraformProvider(),
    "--provider-name",
    "aws",
    "--include",
    included.map((type) => `aws_${type}`).join(","),
  ];
  const parameters = new ParameterizeRequest().setArgs(new ParameterizeRequest.ParametersArgs().setArgsList(args));
  await promisify<ParameterizeRequest, unknown>(client.parameterize.bind(client))(parameters);

  const forward =
    (name: string): handleUnaryCall<Message, unknown> =>
    ({ request }, answer) =>
      (client as unknown as Methods)[name]?.(adapt(request), answer);
  const methods = Object.fromEntries(Object.keys(ResourceProviderService).map((name) => [name, forward(name)]));
  // The bridge has no version of its own, and Pulumi warns of a plugin that is older than its SDK.
  const { version } = require("@pulumi/aws/package.json");
  const getPluginInfo = unary(() => new PluginInfo().setVersion(version));
  console.log((await serve(ResourceProviderService, { ...methods, getPluginInfo })).port);
}

// Pulumi waits for as long as the bridge holds its output open, so a failure must end that too.
main().catch((error) => {
  console.error(error);
  end();
});
