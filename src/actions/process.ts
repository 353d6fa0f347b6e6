import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { ChangeoverError, messageOf } from "../core/errors";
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
  const env = { ...process.env, ...command.env, [treeVariable]: tree };
  const child = spawn(program, args, { cwd: command.cwd, env, detached: true });
  if (child.pid === undefined) throw cannotStart(command, (await once(child, "error"))[0]);
  const group = child.pid;
  const guard = guardTree(group, tree);
  let stopping: Promise<void> | undefined;
  // A program that stops reading says why in its output and status.
  child.stdin.on("error", () => {});
  child.stdout.on("data", (chunk) => command.stdout?.(chunk));
  child.stderr.on("data", (chunk) => command.stderr?.(chunk));
  const ended = new Promise<Status>((resolve) => {
    let patience: NodeJS.Timeout | undefined;
    child.once("exit", () => {
      if (!stopping) {
        killGroup(group);
        guard.dismiss();
      }
      // A daemon may hold the pipes for ever. The immediate lets a stalled event loop read them first.
      patience = setTimeout(() => setImmediate(() => [child.stdout.destroy(), child.stderr.destroy()]), 500);
    });
    child.once("close", (code, signal) => {
      clearTimeout(patience);
      resolve(code ?? signal ?? 1);
    });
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

/** Resolves once the memory of `data` may be used again: to false if the reader has gone. */
export function send(stream: Writable, data: Uint8Array | string): Promise<boolean> {
  return new Promise((resolve) => stream.write(data, (error) => resolve(!error)));
}

function killGroup(group: number): void {
  try {
    process.kill(-group, "SIGKILL");
  } catch {
    // Nothing was left in it.
  }
}

function cannotStart({ argv: [program], install }: Command, error: NodeJS.ErrnoException): Error {
  if (error.code === "ENOENT") {
    return new ChangeoverError(`The program "${program}" was not found on this machine.`, {
      fix: install ?? "Install it, or add its folder to PATH.",
    });
  }
  if (error.code === "EACCES") {
    return new ChangeoverError(`"${program}" is not executable.`, { fix: "Run chmod +x on it." });
  }
  return new Error(`Could not start "${program}": ${messageOf(error)}`);
}
