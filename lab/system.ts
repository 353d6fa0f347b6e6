import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface Result {
  code: number;
  stdout: string;
  stderr: string;
}

export interface Folders {
  repository: string;
  tools: string;
  /** Holds `pulumi` 3.125.0, the oldest CLI that is supported, and nothing else. Put it first on PATH. */
  oldestCli: string;
}

/** The folders that `scripts/in-lab` names. Throws outside it, where the lab would change the real machine's network. */
export function folders(): Folders {
  const { LAB_REPOSITORY: repository, CHANGEOVER_TOOLS: tools } = process.env;
  if (!repository || !tools) {
    throw new Error("This needs the lab. Run it as `scripts/in-lab COMMAND`, or through `npm test`.");
  }
  return { repository, tools, oldestCli: join(tools, "oldest-cli") };
}

/** Runs a program to its end, whatever its exit code. */
export function attempt(program: string, args: string[], input = ""): Promise<Result> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args);
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text: string) => {
        output[stream] += text;
      });
    }
    // A program may end without reading its input; its exit code says whether that matters.
    child.stdin.on("error", () => {}).end(input);
    child.on("error", reject).on("close", (code) => resolve({ code: code ?? 128, ...output }));
  });
}

/** The output of a program that succeeded. Throws otherwise. */
export function outputOf(what: string, { code, stdout, stderr }: Result): string {
  if (code !== 0) throw new Error(`${what} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

export async function run(program: string, args: string[], input?: string): Promise<string> {
  return outputOf([program, ...args].join(" "), await attempt(program, args, input));
}

export interface Daemon {
  child: ChildProcess;
  /** What it had printed when it became ready. */
  output: string;
  /** Its exit code, or null after a signal. */
  exited: Promise<number | null>;
}

/** Starts a program that dies with this process, and waits until its output matches `ready`. */
export function startDaemon(command: string[], ready: RegExp): Promise<Daemon> {
  const child = spawn("setpriv", ["--pdeathsig", "KILL", ...command], { detached: true });
  const exited = new Promise<number | null>((resolve) => child.on("exit", resolve));
  return new Promise((resolve, reject) => {
    let output = "";
    const read = (text: Buffer): void => {
      output = (output + text).slice(-8192);
      if (ready.test(output)) resolve({ child, output, exited });
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    child.on("error", reject).on("close", () => reject(new Error(`${command.join(" ")} ended early:\n${output}`)));
  });
}

export async function stopDaemon({ child, exited }: Daemon): Promise<void> {
  child.kill("SIGKILL");
  await exited;
}

/** Polls until `condition` gives a truthy value, and returns it. An error counts as "not yet". */
export async function until<T>(what: string, condition: () => T | Promise<T>, timeoutMs = 60_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(50);
  } while (Date.now() < deadline);
  throw new Error(`Gave up waiting for ${what}`, { cause });
}

/** Runs tasks one after another. */
export class Queue {
  private last: Promise<unknown> = Promise.resolve();

  add<T>(task: () => T | Promise<T>): Promise<T> {
    const result = this.last.then(task);
    this.last = result.catch(() => {});
    return result;
  }
}
