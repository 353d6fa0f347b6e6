import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Writable } from "node:stream";
import { ChangeoverError, messageOf } from "../core/errors";
import { killGroup } from "../system/process-group";
import { guardTree, needPosix, treeVariable } from "./watchdog";

export interface Command {
  argv: readonly string[];
  cwd?: string | undefined;
  /** Added to this process's environment. */
  env?: Record<string, string> | undefined;
  /** What to do when the program is missing. */
  install?: string;
  stdout?(chunk: Buffer): void;
  stderr?(chunk: Buffer): void;
}

/** An exit code, or the name of the signal that ended the process. */
export type Status = number | NodeJS.Signals;

export interface Running {
  readonly child: ChildProcessWithoutNullStreams;
  /** Resolves when the process has ended and its output is read. */
  readonly ended: Promise<Status>;
  /** Ends it and all that it started. */
  stop(): Promise<void>;
}

/** Starts a program in a process group of its own, which ends with the program and with this process. */
export async function start(command: Command): Promise<Running> {
  needPosix();
  const [program = "", ...args] = command.argv;
  const tree = randomUUID();
  // Most programs load in every pass and start no process, so they need not pay for loading execa.
  const { execa } = await import("execa");
  const subprocess = execa(program, args, {
    ...(command.cwd && { cwd: command.cwd }),
    env: { ...command.env, [treeVariable]: tree },
    detached: true,
    buffer: false,
    reject: false,
  });
  if (subprocess.pid === undefined) throw cannotStart(command, (await subprocess).cause as NodeJS.ErrnoException);
  const child = subprocess as unknown as ChildProcessWithoutNullStreams;
  const guard = guardTree(subprocess.pid, tree);
  let stopping: Promise<void> | undefined;
  let patience: NodeJS.Timeout | undefined;
  child.stdout.on("data", (chunk) => command.stdout?.(chunk));
  child.stderr.on("data", (chunk) => command.stderr?.(chunk));
  child.once("exit", () => {
    if (!stopping) {
      killGroup(child);
      guard.dismiss();
    }
    // A daemon may hold the pipes for ever. The immediate lets a stalled event loop read them first.
    patience = setTimeout(() => setImmediate(() => [child.stdout.destroy(), child.stderr.destroy()]), 500);
  });
  const ended = subprocess.then((): Status => {
    clearTimeout(patience);
    return child.exitCode ?? child.signalCode ?? 1;
  });
  return {
    child,
    ended,
    async stop(): Promise<void> {
      child.ref();
      stopping ??= guard.trigger().then(() => void child.kill("SIGKILL"));
      await stopping;
      await ended;
    },
  };
}

/** Runs a program to its end. If `signal` aborts or `feed` throws, it ends the program's whole tree and throws. */
export async function run(
  command: Command,
  signal: AbortSignal,
  feed: (running: Running) => unknown = ({ child }) => child.stdin.end(),
): Promise<Status> {
  signal.throwIfAborted();
  const running = await start(command);
  try {
    signal.throwIfAborted();
    const [status] = await until(signal, Promise.all([running.ended, feed(running)]));
    return status;
  } catch (error) {
    await running.stop();
    throw error;
  }
}

/** Waits for `work`, or throws as soon as `signal` aborts. */
export function until<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Resolves once `data` is written: to false if the reader has gone. */
export function send(stream: Writable, data: Uint8Array | string): Promise<boolean> {
  return new Promise((resolve) => stream.write(data, (error) => resolve(!error)));
}

function cannotStart({ argv: [program], install }: Command, error: NodeJS.ErrnoException): Error {
  if (error.code === "ENOENT") {
    return new ChangeoverError(`The program "${program}" was not found on this machine.`, {
      code: "not-set-up",
      fix: install ?? "Install it, or add its folder to PATH.",
    });
  }
  if (error.code === "EACCES") {
    return new ChangeoverError(`"${program}" is not executable.`, { code: "not-set-up", fix: "Run chmod +x on it." });
  }
  return new Error(`Could not start "${program}": ${messageOf(error)}`);
}
