// Runs one job of a drill in a worker, and kills that if asked to.
import { once } from "node:events";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ChangeoverError, Interrupted } from "../../core/errors";
import { Channel, type Message } from "../../protocol/channel";
import type { Workspace } from "../../pulumi/cli";
import { grace } from "../../pulumi/guardian";
import { killMarked, markedWith } from "../../pulumi/marks";
import type { Event } from "../events";
import type { Job, jobs } from "./jobs";
import type { DrillApi, WorkerApi } from "./worker";

export class Killed extends Error {}

export interface Launching {
  signal?: AbortSignal | undefined;
  onEvent(event: Event): void;
  /** The worker gets SIGKILL at the first event that this accepts, and `Killed` is thrown. */
  killAt?: ((event: Event) => boolean) | undefined;
}

export type Answer<Name extends Job["name"]> = Awaited<ReturnType<(typeof jobs)[Name]>>;

export async function launch<Name extends Job["name"]>(
  { children, env }: Workspace,
  job: Job & { name: Name },
  { signal, onEvent, killAt }: Launching,
): Promise<Answer<Name>> {
  if (signal?.aborted) throw new Interrupted();
  const worker = children.spawn(process.execPath, [path.join(__dirname, "worker.js")], {
    env,
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const channel = new Channel<DrillApi, WorkerApi>((message) => worker.connected && worker.send(message, () => {}));
  let mark: string | undefined;
  channel.handlers.mark = (given) => {
    mark = given;
  };
  channel.handlers.event = (event) => {
    if (worker.killed) return;
    if (killAt?.(event)) worker.kill("SIGKILL");
    onEvent(event);
  };
  worker.on("message", (message) => void channel.receive(message as Message));
  const exit = once(worker, "exit").then(([code, cause]) => {
    const died = new ChangeoverError(`A command of the drill ended early (${cause ?? `exit code ${code}`}).`, {
      exitCode: 1,
    });
    channel.close(worker.killed ? new Killed() : died);
    return code;
  });
  const stop = (): void => channel.tell("stop");
  signal?.addEventListener("abort", stop);
  try {
    return (await channel.call("run", job)) as Answer<Name>;
  } finally {
    signal?.removeEventListener("abort", stop);
    if (worker.connected) worker.disconnect();
    if ((await exit) !== 0 && mark) await outlast(mark);
  }
}

/** A Pulumi that has lost its command records what is in flight. The next command would kill it first, and a resource could leak. */
async function outlast(mark: string): Promise<void> {
  for (const end = Date.now() + grace + 2000; Date.now() < end && markedWith(mark).length > 0; ) await sleep(200);
  killMarked(mark);
}
