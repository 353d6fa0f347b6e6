// The process that does one thing for the watcher: a spell of polls, a look for drift, or a run.
import { Channel, type Message } from "../../protocol/channel";
import type { PreviewOptions } from "../options";
import { type WatcherApi, type WorkerApi, type WorkerOptions, workerProtocol } from "./worker-api";

const stopping = new AbortController();
const channel = new Channel<WorkerApi, WatcherApi>((message) => process.send?.(message, () => {}));

function withHooks(options: WorkerOptions): PreviewOptions {
  return { ...options, signal: stopping.signal, onEvent: (event) => channel.tell("event", event) };
}

Object.assign(channel.handlers, {
  protocol: () => workerProtocol,
  poll: async (options, workflows) =>
    (await import("./poller.js")).poll(withHooks(options), workflows, (round) => channel.call("round", round)),
  drift: async (options, last) => (await import("./drift.js")).findDrift(withHooks(options), last ?? undefined),
  act: async (options, work, program) => (await import("./act.js")).act(work, program, withHooks(options)),
  stop: () => stopping.abort(),
} satisfies WorkerApi);

process.on("message", (message) => void channel.receive(message as Message));
// A watcher that is killed takes its runs with it, as any command does.
process.on("disconnect", () => process.exit());
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stopping.abort());
