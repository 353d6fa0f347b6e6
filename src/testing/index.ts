// `changeover/testing`: the real Pulumi CLI and the real gates, with mocks for the cloud and for actions.
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:net";
import * as path from "node:path";
import { pathToFileURL } from "node:url";
import type { Json } from "../core/data";
import { type Duration, parseDuration } from "../core/duration";
import { messageOf } from "../core/errors";
import { anything, check, fields, listOf, mapOf, matching, must, type Rule, text } from "../core/rules";
import { Children } from "../pulumi/child";
import { type CloudCall, serveMockProvider } from "../pulumi/mock-provider";
import { findProject, readYaml } from "../pulumi/project";
import { localStackName, type SandboxSettings, settingsFile } from "../steps/sandbox-settings";
import { type ActionCall, type Answer, sandboxVariable } from "../steps/stand-in";
import { scratchFolder } from "../system/scratch";
import { createReferenced, createStack } from "./stacks";

export type { ActionCall, CloudCall };

/** Returns what the call gives, or throws to make it fail. */
export type Mock<Call> = (call: Call) => unknown;

export interface SandboxOptions {
  /** A folder in the Pulumi project. Defaults to the current one. */
  cwd?: string;
  /** What `pulumi.getStack()` gives. Defaults to "test". */
  stack?: string;
  /** The stack's configuration. A key with no namespace belongs to the project. */
  config?: Record<string, Json>;
  /** A mock for each provider, by package. A resource's outputs are its inputs and what the mock returns. */
  providers?: Record<string, Mock<CloudCall>>;
  /** Answers for actions. By default each passes, and gives `{}`. */
  onAction?: Mock<ActionCall>;
  /** The kinds of action that really run. */
  realActions?: string[];
  /** The outputs of other stacks, by the name that a `StackReference` gives, such as "acme/network/prod". */
  stackReferences?: Record<string, Record<string, Json>>;
  /** Watched values, by the name that a plan shows, such as "image debian:12". With this option, none is looked up. */
  watched?: Record<string, Json>;
  /** The date at which the sandbox's clock starts. Defaults to the present. */
  now?: Date;
}

export interface Sandbox {
  /** Give these to `up`, `run` or any other operation. */
  readonly options: { cwd: string; stack: string; configFile: string; env: Record<string, string | undefined> };
  /** All that the providers and the actions were asked, in order. */
  readonly calls: (CloudCall | ActionCall)[];
  /** Changes these configuration values, for the next run. */
  configure(config: Record<string, Json>): void;
  /** Changes these watched values, for the next look-up. */
  setWatched(values: Record<string, Json>): void;
  /** Moves the clock on, by which `maxAge` and `keepPrevious` are measured. */
  advance(time: Duration): void;
  /** Removes the stack. */
  close(): Promise<void>;
}

const mock = must("a function", (value) => typeof value === "function");
const table = mapOf(text, anything);

const rules: Record<keyof SandboxOptions, Rule> = {
  cwd: text,
  stack: matching('a name with no organization, such as "prod"', /^\w[\w.-]*$/),
  config: table,
  providers: mapOf(text, mock),
  onAction: mock,
  realActions: listOf(text),
  stackReferences: mapOf(matching('such as "acme/network/prod"', /^([\w.-]+\/){0,2}[\w.-]+$/), table),
  watched: table,
  now: must("a Date", (value) => value instanceof Date && !Number.isNaN(value.getTime())),
};

/** Makes a throwaway stack of a project, on which no real provider can load. */
export async function sandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  check(fields({}, rules), options, "sandbox()");
  const { cwd = ".", stack = "test", config = {}, providers = {}, onAction, realActions = [], watched, now } = options;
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
  mkdirSync(path.join(folder, "state"));
  const workspace = { cwd: folder, env: { ...process.env, ...env }, children: new Children() };
  try {
    await createStack(workspace, project.name, stack);
    for (const [name, outputs] of Object.entries(options.stackReferences ?? {}))
      await createReferenced(workspace, localStackName(name, project.name), outputs);
  } catch (error) {
    await close();
    throw error;
  } finally {
    workspace.children.close();
  }
  const configFile = path.join(folder, `Pulumi.${stack}.yaml`);
  const settings = { ...readYaml(configFile), config: {} as Record<string, Json> };
  const configure = (values: Record<string, Json>): void => {
    for (const [key, value] of Object.entries(values))
      settings.config[key.includes(":") ? key : `${project.name}:${key}`] = value;
    writeFileSync(configFile, JSON.stringify(settings));
  };
  configure(config);
  const told: SandboxSettings = { clockOffset: now ? now.getTime() - Date.now() : 0, watched };
  const tell = (change: Partial<SandboxSettings>): void =>
    writeFileSync(settingsFile(socket), JSON.stringify(Object.assign(told, change)));
  tell({});
  return {
    ...{ options: { cwd: project.root, stack, configFile, env }, calls, configure, close },
    setWatched: (values) => tell({ watched: { ...told.watched, ...values } }),
    advance: (time) => tell({ clockOffset: told.clockOffset + parseDuration(time, "The time to advance") }),
  };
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
