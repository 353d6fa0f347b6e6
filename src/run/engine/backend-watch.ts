// Pulumi waits for ever on a backend that has gone silent, so a command that lasts asks now and then if it still answers.
import { formatDuration, parseDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import { pulumi } from "../../pulumi/cli";
import { isMissing, type Stack } from "../../pulumi/stack";
import type { Event, EventBody } from "../events";

interface Watched {
  readonly stack: Stack;
  readonly listeners: ((event: Event) => void)[];
  emit(event: EventBody): void;
}

/** How many times it asks within the timeout. */
const probes = 4;

/** Work that is under way would be lost, and may not need the backend until that is back. */
const busyFactor = 10;

/** Stops the command's Pulumi processes if the backend stays out of reach. Returns a function that ends the watch. */
export function watchBackend(context: Watched): () => void {
  const { stack } = context;
  const setting = stack.workspace.env.CHANGEOVER_BACKEND_TIMEOUT || "1m";
  const timeout = parseDuration(setting, "CHANGEOVER_BACKEND_TIMEOUT");
  if (timeout < 1000 || timeout > 86_400_000)
    throw new ChangeoverError(`CHANGEOVER_BACKEND_TIMEOUT is ${setting}.`, { fix: 'Give a time from "1s" to "24h".' });
  const working = new Set<string>();
  context.listeners.push((event) => {
    if (event.type === "activity") working.clear();
    if (event.type !== "resource" && event.type !== "step") return;
    const key = event.type === "resource" ? event.urn : `${event.subject} ${event.step}`;
    if (event.status === "started") working.add(key);
    else if (event.status !== "progress") working.delete(key);
  });

  const asking: AbortController[] = [];
  const dismiss = (keep: number): void => {
    while (asking.length > keep) asking.shift()?.abort();
  };
  let unanswered = 0;
  const timer = setInterval(() => {
    if (unanswered >= probes * (working.size > 0 ? busyFactor : 1)) {
      const silence = formatDuration((unanswered * timeout) / probes);
      const fix = "Check that the backend can be reached (`pulumi whoami -v`), then run the same command again.";
      stack.abandon(
        new ChangeoverError(`The backend has not answered for ${silence}.`, {
          code: "backend-failed",
          fix,
          exitCode: 1,
        }),
      );
      return stop();
    }
    if (unanswered++ === probes / 2) context.emit({ type: "warning", text: "The backend does not answer." });
    if (stack.answeredAt > Date.now() - timeout / probes) {
      unanswered = 0;
      return;
    }
    const probe = new AbortController();
    asking.push(probe);
    dismiss(probes);
    void pulumi({ ...stack.companion, signal: probe.signal }, ["stack", "export", "--stack", stack.companionName])
      .then(() => true, isMissing)
      .then((answered) => {
        if (answered) unanswered = 0;
      });
  }, timeout / probes);
  const stop = (): void => {
    clearInterval(timer);
    dismiss(0);
  };
  return stop;
}
