// `changeover/testing`: the real Pulumi CLI and the real gates, with mocks for the cloud and for actions.
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:net";
import * as path from "node:path";
import { pathToFileURL } from "node:url";
import type { Json } from "../core/data";
import { messageOf } from "../core/errors";
import { Children } from "../pulumi/child";
import { pulumi } from "../pulumi/cli";
import { type CloudCall, serveMockProvider } from "../pulumi/mock-provider";
import { findProject, readYaml } from "../pulumi/project";
import { type ActionCall, type Answer, sandboxVariable } from "../steps/stand-in";
import { scratchFolder } from "../system/scratch";

export type { ActionCall, CloudCall };

/** Returns what the call gives, or throws to make it fail. */
export type Mock<Call> = (call: Call) => unknown;

export interface SandboxOptions {
  /** A folder in the Pulumi project. Defaults to the current one. */
  cwd?: string;
  /** The stack's configuration. A key with no namespace belongs to the project. */
  config?: Record<string, Json>;
  /** A mock for each provider, by package. A resource's outputs are its inputs and what the mock returns. */
  providers?: Record<string, Mock<CloudCall>>;
  /** Answers for actions. By default each passes, and gives `{}`. */
  onAction?: Mock<ActionCall>;
  /** The kinds of action that really run. */
  realActions?: string[];
}

export interface Sandbox {
  /** Give these to `up`, `run` or any other operation. */
  readonly options: { cwd: string; stack: string; configFile: string; env: Record<string, string | undefined> };
  /** All that the providers and the actions were asked, in order. */
  readonly calls: (CloudCall | ActionCall)[];
  /** Changes these configuration values, for the next run. */
  configure(config: Record<string, Json>): void;
  /** Removes the stack. */
  close(): Promise<void>;
}

const stack = "test";

/** Makes a throwaway stack of a project, on which no real provider can load. */
export async function sandbox({
  cwd = ".",
  config = {},
  providers = {},
  onAction,
  realActions = [],
}: SandboxOptions = {}): Promise<Sandbox> {
  const project = findProject(cwd);
  const folder = scratchFolder();
  const calls: Sandbox["calls"] = [];
  const ask = async <Call extends CloudCall | ActionCall>(mock: Mock<Call> | undefined, call: Call): Promise<never> => {
    calls.push(call);
    return JSON.parse(JSON.stringify((await mock?.(call)) ?? {})) as never;
  };

  let ids = 0;
  const served = await Promise.all(
    Object.entries(providers).map(async ([name, mock]) => ({
      name,
      ...(await serveMockProvider(
        (call) => ask(mock, call),
        () => String(++ids),
      )),
    })),
  );
  const socket = path.join(folder, "actions");
  const actions = await serveActions(socket, async (call) => {
    if (!realActions.includes(call.kind)) return { result: await ask(onAction, call) };
    calls.push(call);
    return { real: true };
  });
  const close = async (): Promise<void> => {
    for (const server of [...served, actions]) server.close();
    rmSync(folder, { recursive: true, force: true });
  };

  const env = {
    PULUMI_HOME: path.join(folder, "home"),
    PULUMI_BACKEND_URL: pathToFileURL(path.join(folder, "state")).href,
    PULUMI_CONFIG_PASSPHRASE: "sandbox",
    PULUMI_CONFIG_PASSPHRASE_FILE: undefined,
    PULUMI_DEBUG_PROVIDERS: served.map(({ name, port }) => `${name}:${port}`).join(","),
    PULUMI_IGNORE_AMBIENT_PLUGINS: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    [sandboxVariable]: socket,
  };
  // The stack is made from another folder, so that the project gains no file.
  mkdirSync(path.join(folder, "state"));
  writeFileSync(path.join(folder, "Pulumi.yaml"), JSON.stringify({ name: project.name, runtime: "nodejs" }));
  const children = new Children();
  await pulumi({ cwd: folder, env: { ...process.env, ...env }, children }, ["stack", "init", "--stack", stack])
    .finally(() => children.close())
    .catch(async (error) => {
      await close();
      throw error;
    });
  const configFile = path.join(folder, `Pulumi.${stack}.yaml`);
  const settings = { ...readYaml(configFile), config: {} as Record<string, Json> };
  const configure = (values: Record<string, Json>): void => {
    for (const [key, value] of Object.entries(values))
      settings.config[key.includes(":") ? key : `${project.name}:${key}`] = value;
    writeFileSync(configFile, JSON.stringify(settings));
  };
  configure(config);
  return { options: { cwd: project.root, stack, configFile, env }, calls, configure, close };
}

async function serveActions(socket: string, answer: (call: ActionCall) => Promise<Answer>): Promise<Server> {
  const server = createServer({ allowHalfOpen: true }, (connection) => {
    let request = "";
    connection.setEncoding("utf8").on("error", () => {});
    connection.on("data", (chunk) => {
      request += chunk;
    });
    connection.on("end", async () => {
      const reply = await Promise.resolve()
        .then(() => answer(JSON.parse(request)))
        .catch((error): Answer => ({ error: messageOf(error) }));
      connection.end(JSON.stringify(reply));
    });
  });
  await once(server.listen(socket), "listening");
  return server;
}
