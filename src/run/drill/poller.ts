// The drill's client. It never waits for one answer before the next request, so a request that hangs hides no others.
import { setTimeout as sleep } from "node:timers/promises";
import { get } from "../../actions/request";
import type { Sample } from "../../core/drill/traffic";
import { messageOf } from "../../core/errors";
import type { ActionContext } from "../../steps/action";

/** Each request has a connection and a look-up of its own. A redirect counts as an answer. */
export async function sample(url: URL): Promise<Sample> {
  const context = { signal: new AbortController().signal, mask: (_: string): void => {} } as ActionContext;
  const sent = performance.now();
  const error = await get(url, {}, context, () => true).then(
    ({ status }) => (status < 400 ? undefined : `The answer was ${status}.`),
    (failure) => messageOf(failure).replace(/^GET \S+ failed\. /, ""),
  );
  return { sent, ended: performance.now(), error };
}

/** Gives the last error, unless the URL answers ten times in a row within `patience` milliseconds. */
export async function whyUnready(url: URL, patience: number, signal?: AbortSignal): Promise<string | undefined> {
  const deadline = performance.now() + patience;
  for (let answered = 0; answered < 10; ) {
    const { error } = await sample(url);
    answered = error ? 0 : answered + 1;
    if (error && (performance.now() > deadline || signal?.aborted)) return error;
    await sleep(error ? 1000 : 50);
  }
  return undefined;
}

export class Poller {
  private readonly samples: Promise<Sample>[] = [];
  private readonly timer: NodeJS.Timeout;

  constructor(url: URL, interval: number) {
    this.timer = setInterval(() => this.samples.push(sample(url)), interval);
  }

  /** The requests after the first `count`, once they have ended. */
  since(count: number): Promise<Sample[]> {
    return Promise.all(this.samples.slice(count));
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
