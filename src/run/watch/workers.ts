// Starts workers. Each is the project's own copy of changeover, so a commit that upgrades it or Pulumi's SDK can be
// deployed, and nothing that a run leaks adds up over a month.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import * as path from "node:path";
import { ChangeoverError } from "../../core/errors";
import { Channel, type Message } from "../../protocol/channel";
import { findProject } from "../../pulumi/project";
import { type WatcherApi, type WorkerApi, workerProtocol } from "./worker-api";

function entryFor(folder: string): string {
  const { programFolder } = findProject(folder);
  // Node's own resolver remembers its answers, and the project may be installed anew while the watcher runs.
  const places = createRequire(path.join(programFolder, "index.js")).resolve.paths("changeover") ?? [];
  const installed = places.map((place) => path.join(place, "changeover")).find((each) => existsSync(each));
  return installed ? path.join(installed, "dist/run/watch/worker.js") : path.join(__dirname, "worker.js");
}

function mismatch(folder: string): ChangeoverError {
  return new ChangeoverError(
    `The project in ${folder} has a release of changeover that this watcher cannot work with.`,
    {
      code: "not-set-up",
      fix: "Run the watcher with the release that the project has.",
    },
  );
}

export interface Shift {
  cwd: string;
  env: NodeJS.ProcessEnv;
  handlers: Partial<WatcherApi>;
  /** Asks the worker to stop at a safe point. */
  signal: AbortSignal;
  /** Ends it at once. */
  deadline?: AbortSignal;
}

export async function inWorker<T>(
  { cwd, env, handlers, signal, deadline }: Shift,
  use: (worker: Channel<WatcherApi, WorkerApi>) => Promise<T>,
): Promise<T> {
  const entry = entryFor(cwd);
  if (!existsSync(entry)) throw mismatch(cwd);
  // In a group of its own, so that a terminal's Ctrl-C reaches only the watcher.
  const child = spawn(process.execPath, [entry], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const channel = new Channel<WatcherApi, WorkerApi>((message) => child.connected && child.send(message, () => {}));
  Object.assign(channel.handlers, { event: () => {} }, handlers);
  child.on("message", (message) => void channel.receive(message as Message));
  const ended = new Promise<unknown>((resolve) =>
    child.once("error", resolve).once("exit", (code, name) => resolve(code ?? name)),
  );
  void ended.then((how) => {
    const message = deadline?.aborted
      ? "It gave no answer, and was ended."
      : `The watcher's worker ended early (${how}).`;
    channel.close(new ChangeoverError(message, { exitCode: 1 }));
  });
  const [stop, kill] = [(): void => channel.tell("stop"), (): void => void child.kill("SIGKILL")];
  signal.addEventListener("abort", stop);
  deadline?.addEventListener("abort", kill);
  try {
    if ((await channel.call("protocol")) !== workerProtocol) throw mismatch(cwd);
    if (signal.aborted) stop();
    return await use(channel);
  } finally {
    signal.removeEventListener("abort", stop);
    deadline?.removeEventListener("abort", kill);
    if (child.connected) child.disconnect();
    await ended;
  }
}
