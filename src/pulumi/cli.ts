// The one place that starts the Pulumi CLI.
import { closeSync, openSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";
import { scratchFolder } from "../system/scratch";
import { killOwned, spawnOwned } from "./child";
import { type EngineEvent, EventLog } from "./engine-events";

export interface Workspace {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** For the commands that run the program. */
  policyFlags?: string[] | undefined;
  /** Kills Pulumi. The reason becomes its error. */
  signal?: AbortSignal | undefined;
}

export interface Exit {
  ok: boolean;
  stdout: string;
  stderr: string;
}

export interface Command {
  pid: number | undefined;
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

export function startPulumi(workspace: Workspace, args: string[], onEvent?: (event: EngineEvent) => void): Command {
  // An update writes to files, not pipes: if this process dies, a broken pipe must not kill it halfway through a write.
  const folder = onEvent && scratchFolder();
  const errorFile = folder && path.join(folder, "stderr");
  const errors = errorFile ? openSync(errorFile, "w") : "pipe";
  const log = folder ? new EventLog(path.join(folder, "events"), onEvent) : undefined;
  const policy = args[0] === "up" || args[0] === "preview" ? (workspace.policyFlags ?? []) : [];
  const child = spawnOwned(
    "pulumi",
    [...args, ...policy, "--non-interactive", "--color", "never", ...(log ? ["--event-log", log.file] : [])],
    {
      cwd: workspace.cwd,
      env: environmentFrom(workspace.env),
      stdio: ["ignore", log ? "ignore" : "pipe", errors],
    },
  );
  if (typeof errors === "number") closeSync(errors);
  const output: [Buffer[], Buffer[]] = [[], []];
  child.stdout?.on("data", (chunk: Buffer) => output[0].push(chunk));
  child.stderr?.on("data", (chunk: Buffer) => output[1].push(chunk));
  const { signal: abandoned } = workspace;
  const kill = (): void => killOwned(child);
  abandoned?.addEventListener("abort", kill);
  if (abandoned?.aborted) kill();
  const exit = new Promise<Exit>((resolve, reject) => {
    child.once("error", (error: NodeJS.ErrnoException) => {
      const message =
        error.code === "ENOENT"
          ? "The Pulumi CLI was not found."
          : `The Pulumi CLI cannot be started: ${error.message}`;
      reject(new ChangeoverError(message, { fix: install }));
    });
    child.once("close", (code, signal) => {
      const stderr = errorFile && child.pid ? readFileSync(errorFile, "utf8") : Buffer.concat(output[1]).toString();
      resolve({
        ok: code === 0,
        stdout: Buffer.concat(output[0]).toString(),
        stderr: abandoned?.aborted
          ? `error: ${abandoned.reason}`
          : signal
            ? `${stderr}Pulumi was ended by ${signal}.`
            : stderr,
      });
    });
  }).finally(() => {
    abandoned?.removeEventListener("abort", kill);
    log?.close();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });
  exit.catch(() => {});
  return { pid: child.pid, exit, flush: () => log?.flush(), interrupt: () => void child.kill("SIGINT") };
}

/** Runs a command to its end, and returns what it printed. */
export async function pulumi(workspace: Workspace, args: string[]): Promise<string> {
  const exit = await startPulumi(workspace, args).exit;
  if (!exit.ok) throw errorFrom(exit.stderr);
  return exit.stdout;
}

export async function checkVersion(workspace: Workspace): Promise<void> {
  const version = (await pulumi(withLazyCollector(workspace), ["version"])).trim();
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  if (major > 0 && (major - (oldest[0] ?? 0) || minor - (oldest[1] ?? 0)) < 0) {
    throw new ChangeoverError(`The Pulumi CLI is ${version}, and changeover needs ${oldest.join(".")} or later.`, {
      fix: install,
    });
  }
}

/** Recovery rests on facts that are stored before each act, so an update must write its checkpoints as it goes. */
export function refuseSkippedCheckpoints({ env }: Workspace): void {
  if (!/^(1|true)$/i.test(env.PULUMI_SKIP_CHECKPOINTS ?? "")) return;
  throw new ChangeoverError(
    "PULUMI_SKIP_CHECKPOINTS is set, so Pulumi would store nothing until an update ends. After a crash, nothing would tell which servers exist or which one is serving.",
    { fix: "Unset PULUMI_SKIP_CHECKPOINTS." },
  );
}

/** An error of the CLI itself, as opposed to one in a deployment. */
export class PulumiError extends ChangeoverError {
  constructor(
    readonly kind: "locked" | "no stack" | "passphrase" | "other",
    readonly stderr: string,
    ...[message, details]: ConstructorParameters<typeof ChangeoverError>
  ) {
    super(message, details);
  }
}

export function errorFrom(stderr: string): PulumiError {
  const said = (/^error: ([\s\S]*)/m.exec(stderr)?.[1] ?? stderr).trim().slice(0, 2000);
  if (/the stack is currently locked by|Another update is currently in progress/.test(stderr)) {
    return new PulumiError("locked", stderr, said, { exitCode: 3 });
  }
  if (/no stack named|stack .* not found/i.test(stderr)) return new PulumiError("no stack", stderr, said);
  if (/passphrase must be set/.test(stderr)) {
    return new PulumiError("other", stderr, "The stack's secrets need a passphrase, and none is set.", {
      fix: "Set PULUMI_CONFIG_PASSPHRASE, or PULUMI_CONFIG_PASSPHRASE_FILE.",
    });
  }
  if (/incorrect passphrase/.test(stderr)) {
    return new PulumiError("passphrase", stderr, "The passphrase does not open this stack.", {
      fix: "Correct PULUMI_CONFIG_PASSPHRASE.",
    });
  }
  if (/PULUMI_ACCESS_TOKEN must be set|not logged in/.test(stderr)) {
    return new PulumiError("other", stderr, "Pulumi is not logged in to a backend.", {
      fix: "Run `pulumi login`, or `pulumi login --local` to keep state on this machine.",
    });
  }
  if (
    /snapshot integrity|failed to load checkpoint|unexpected end of JSON|invalid character|could not deserialize|failed to decrypt/i.test(
      stderr,
    )
  ) {
    return new PulumiError("other", stderr, `The stack's stored state is damaged. Pulumi says: ${said}`, {
      fix: "Restore an earlier checkpoint. A self-managed backend keeps them under .pulumi/history and .pulumi/backups.",
      exitCode: 4,
    });
  }
  if (/validating stack config|missing configuration value|Pulumi\.[^ ]*ya?ml/.test(stderr))
    return new PulumiError("other", stderr, `Pulumi says: ${said}`);
  return new PulumiError("other", stderr, said.startsWith("The backend ") ? said : `Pulumi says: ${said}`, {
    fix: "Check that the backend can be reached and written (`pulumi whoami -v`), then run the same command again.",
    exitCode: 1,
  });
}
