// Stands in for Pulumi's Node language host, which the pinned CLI comes without. It only starts the SDK's own runner.
// It shares no code with changeover's host, so that a test can compare the two.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb.js";
import * as proto from "@pulumi/pulumi/proto/language_pb.js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb.js";
import { type Served, serve, unary } from "./grpc.js";

/** The runner exits with this code once it has shown its error to the user. */
const alreadyReported = 32;

/** Reads the arguments or the environment with which Pulumi started a plugin. */
function listOf(pid: number, file: "cmdline" | "environ"): string[] {
  return readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0").slice(0, -1);
}

async function run(
  request: proto.RunRequest,
  pid: number,
  output: Socket,
  gone: AbortSignal,
): Promise<proto.RunResponse> {
  const info = request.getInfo() ?? new proto.ProgramInfo();
  const folder = info.getProgramDirectory();
  const { typescript = true, tsconfig, nodeargs = "" } = info.getOptions()?.toJavaScript() ?? {};
  const flags = Object.entries({
    monitor: request.getMonitorAddress(),
    engine: listOf(pid, "cmdline").at(-1),
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info.getRootDirectory(),
    stack: request.getStack(),
    pwd: folder,
    parallel: request.getParallel(),
  }).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
  if (request.getDryrun()) flags.unshift("--dry-run");
  const config = [...request.getConfigMap().entries()].map(([key, value]) => [key.replace(":", ":config:"), value]);
  const env = {
    ...Object.fromEntries(listOf(pid, "environ").map((entry) => entry.split(/=(.*)/s))),
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(config)),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: typescript ? "true" : undefined,
    PULUMI_NODEJS_TSCONFIG_PATH: tsconfig,
  };
  const runner = createRequire(join(folder, "index.js")).resolve("@pulumi/pulumi/cmd/run");
  const args = [...(String(nodeargs).match(/\S+/g) ?? []), runner, ...flags, info.getEntryPoint()];
  const program = spawn("node", args, { cwd: folder, env, signal: gone, stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of [program.stdout, program.stderr]) stream.pipe(output, { end: false });
  const [code] = await once(program, "close");
  if (code === 0 || code === alreadyReported) return new proto.RunResponse().setBail(code !== 0);
  return new proto.RunResponse().setError(`Program exited with non-zero exit code: ${code}`);
}

/** Serves one plugin process, which sends its ID and prints all that it gets back: a port, then the program's output. */
async function attend(plugin: Socket): Promise<void> {
  const closed = new Promise((resolve) => plugin.on("error", () => {}).once("close", resolve));
  const pid = Number(await new Promise((resolve) => plugin.once("data", resolve)));
  const host = await serve(LanguageRuntimeService, {
    getPluginInfo: unary(() => new PluginInfo()),
    getRequiredPlugins: unary(() => new proto.GetRequiredPluginsResponse()),
    about: unary(() => new proto.AboutResponse()),
    run: unary((request: proto.RunRequest, gone) => run(request, pid, plugin, gone)),
  });
  plugin.write(`${host.port}\n`);
  await closed;
  host.stop();
}

/** The host runs in the cloud's process, because the CLI starts it for every update, also for those of changeover. */
export async function serveLanguageHost(): Promise<Served & { script: string }> {
  const server = createServer(attend).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const script = `exec 3<>/dev/tcp/127.0.0.1/${port}\necho $$ >&3\ncat <&3 &\ntrap "kill $!" EXIT\nread -r _`;
  return { port, script, stop: () => void server.close() };
}
