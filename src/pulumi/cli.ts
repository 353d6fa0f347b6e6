// The one place that starts the Pulumi CLI.
import { closeSync, openSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";
import { killGroup } from "../system/process-group";
import { isFull } from "../system/room";
import { scratchFolder } from "../system/scratch";
import type { Children } from "./child";
import { type EngineEvent, EventLog } from "./engine-events";
import { backendIsFull, errorFrom, tempIsFull } from "./errors";
import { metEmptyAttributes, removeEmptyAttributes } from "./file-backend";

export interface Workspace {
  cwd: string;
  env: NodeJS.ProcessEnv;
  children: Children;
  /** Where a file backend keeps its state. */
  stateFolder?: string | undefined;
  /** For the commands that run the program. */
  policyFlags?: string[] | undefined;
  /** Pulumi's standard input. */
  input?: string | undefined;
  /** Kills Pulumi. The reason becomes its error. */
  signal?: AbortSignal | undefined;
}

export interface Exit {
  stdout: string;
  /** Present if it failed. */
  error: ChangeoverError | undefined;
}

export interface Command {
  /** Resolves after the last event has been delivered. */
  exit: Promise<Exit>;
  /** Delivers the events that have been written so far. */
  flush(): void;
  interrupt(): void;
}

const oldest = [3, 125];

const install = "Install it from https://www.pulumi.com/docs/install/ and put it on PATH.";

/** A recent CLI takes any flag from the environment. Those that change what an update touches are changeover's to set. */
const ownFlags = /^PULUMI_(CONTINUE_ON_ERROR|RUN_PROGRAM|OPTION_(?!PARALLEL$|MESSAGE$))/;

function environmentFrom(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const theirs = Object.entries(env).filter(([name]) => !ownFlags.test(name));
  // The CLI has --event-log only among its debug commands.
  return { ...Object.fromEntries(theirs), PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_DEBUG_COMMANDS: "true" };
}

/** For a command that starts no plugin, which would inherit this. Collecting garbage is a third of the CLI's start. */
export function withLazyCollector(workspace: Workspace): Workspace {
  return { ...workspace, env: { GOGC: "off", GOMEMLIMIT: "256MiB", ...workspace.env } };
}

const writing = new Set(["up", "refresh", "destroy"]);

function cannotStart(error: NodeJS.ErrnoException): ChangeoverError {
  const message =
    error.code === "ENOENT" ? "The Pulumi CLI was not found." : `The Pulumi CLI cannot be started: ${error.message}`;
  return new ChangeoverError(message, { code: "not-set-up", fix: install });
}

export function startPulumi(workspace: Workspace, args: string[], onEvent?: (event: EngineEvent) => void): Command {
  const { signal: abandoned, stateFolder, children } = workspace;
  const [verb = ""] = args;
  abandoned?.throwIfAborted();
  // On a full disk Pulumi retries a write for over a minute, and may leave the state cut short.
  if (stateFolder && writing.has(verb) && isFull(stateFolder)) throw backendIsFull(stateFolder);
  if (stateFolder) removeEmptyAttributes(stateFolder);
  // An update writes to files, not pipes: if this process dies, a broken pipe must not kill it halfway through a write.
  const folder = onEvent && scratchFolder();
  if (folder && isFull(folder)) {
    rmSync(folder, { recursive: true });
    throw tempIsFull();
  }
  const errorFile = folder && path.join(folder, "stderr");
  const errors = errorFile ? openSync(errorFile, "w") : "pipe";
  const diagnostics: string[] = [];
  const hear = (event: EngineEvent): void => {
    if (event.diagnosticEvent?.severity === "error") diagnostics.push(event.diagnosticEvent.message);
    onEvent?.(event);
  };
  const interrupt = (): void => void child.kill("SIGINT");
  const log = folder ? new EventLog(path.join(folder, "events"), hear, interrupt) : undefined;
  const policy = verb === "up" || verb === "preview" ? (workspace.policyFlags ?? []) : [];
  const child = children.spawnWithPlugins(
    "pulumi",
    [...args, ...policy, "--non-interactive", "--color", "never", ...(log ? ["--event-log", log.file] : [])],
    {
      cwd: workspace.cwd,
      env: environmentFrom(workspace.env),
      stdio: [workspace.input === undefined ? "ignore" : "pipe", log || writing.has(verb) ? "ignore" : "pipe", errors],
    },
  );
  child.stdin?.on("error", () => {}).end(workspace.input);
  if (typeof errors === "number") closeSync(errors);
  const output: [Buffer[], Buffer[]] = [[], []];
  child.stdout?.on("data", (chunk: Buffer) => output[0].push(chunk));
  child.stderr?.on("data", (chunk: Buffer) => output[1].push(chunk));
  const kill = (): void => killGroup(child);
  abandoned?.addEventListener("abort", kill);

  const errorAfter = (code: number | null, signal: string | null): ChangeoverError | undefined => {
    log?.close();
    if (log?.isIncomplete) return tempIsFull();
    if (code === 0) return undefined;
    if (abandoned?.aborted) return abandoned.reason;
    const stderr = errorFile && child.pid ? readFileSync(errorFile, "utf8") : Buffer.concat(output[1]).toString();
    const said = `${stderr.includes("error:") ? "" : diagnostics.join("")}${stderr}`;
    const stack = args.includes("--stack") ? args[args.indexOf("--stack") + 1] : undefined;
    return errorFrom(signal ? `${said}Pulumi was ended by ${signal}.` : said, stack);
  };
  const exit = new Promise<Exit>((resolve, reject) => {
    child.once("error", (error) => reject(cannotStart(error)));
    child.once("close", (code, signal) =>
      resolve({ stdout: Buffer.concat(output[0]).toString(), error: errorAfter(code, signal) }),
    );
  }).finally(() => {
    abandoned?.removeEventListener("abort", kill);
    log?.close();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });
  exit.catch(() => {});
  return { exit, flush: () => log?.flush(), interrupt };
}

/** Runs a command to its end, and returns what it printed. */
export async function pulumi(workspace: Workspace, args: string[]): Promise<string> {
  const first = await startPulumi(workspace, args).exit;
  // It opened the stack in the instant of another process's write.
  const wasTooEarly = workspace.stateFolder !== undefined && metEmptyAttributes(first.error);
  const { stdout, error } = wasTooEarly ? await startPulumi(workspace, args).exit : first;
  if (error) throw error;
  return stdout;
}

export async function checkVersion(workspace: Workspace): Promise<void> {
  const version = (await pulumi(withLazyCollector(workspace), ["version"])).trim();
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  if (major > 0 && (major - (oldest[0] ?? 0) || minor - (oldest[1] ?? 0)) < 0) {
    throw new ChangeoverError(`The Pulumi CLI is ${version}, and changeover needs ${oldest.join(".")} or later.`, {
      code: "not-set-up",
      fix: install,
    });
  }
}

/** Recovery rests on facts that are stored before each act, so an update must write its checkpoints as it goes. */
export function refuseSkippedCheckpoints({ env }: Workspace): void {
  if (!/^(1|true)$/i.test(env.PULUMI_SKIP_CHECKPOINTS ?? "")) return;
  throw new ChangeoverError(
    "PULUMI_SKIP_CHECKPOINTS is set, so Pulumi would store nothing until an update ends. After a crash, nothing would tell which servers exist or which one is serving.",
    { code: "not-set-up", fix: "Unset PULUMI_SKIP_CHECKPOINTS." },
  );
}
