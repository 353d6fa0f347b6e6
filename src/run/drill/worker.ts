// The process in which one command of a drill runs. It is a process so that it can be killed.
import * as path from "node:path";
import { Isolation } from "../../core/drill/isolation";
import { Channel, type Message } from "../../protocol/channel";
import { Context } from "../context";
import type { Event } from "../events";
import { DrillGuard } from "./guard";
import { type Job, jobs } from "./jobs";

export interface WorkerApi {
  run(job: Job): Promise<unknown>;
  stop(): void;
}

export interface DrillApi {
  event(event: Event): void;
  /** The mark of the processes that the worker starts. */
  mark(mark: string): void;
}

const stopping = new AbortController();
const channel = new Channel<WorkerApi, DrillApi>((message) => process.connected && process.send?.(message));
process.on("message", (message) => void channel.receive(message as Message));
for (const event of ["SIGINT", "disconnect"]) process.on(event, () => stopping.abort());

channel.handlers.stop = () => stopping.abort();
channel.handlers.run = (job) => {
  const onEvent = (event: Event): void => channel.tell("event", event);
  return Context.use<unknown>({ ...job.options, signal: stopping.signal, onEvent }, (context) => {
    channel.tell("mark", context.stack.workspace.children.mark);
    const isolation = new Isolation(path.posix.basename(context.stack.name), job.claims, job.allowed);
    const guard = new DrillGuard(isolation, job.directive, job.name === "survey");
    context.drill = guard;
    return jobs[job.name](context, guard, job);
  });
};
