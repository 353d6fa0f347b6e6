// What the watcher sends out: its messages, and its heartbeat.
import { request, splitLogin } from "../../actions/lookups/fetch";
import { messageOf } from "../../core/errors";
import type { Message } from "../../core/watch/memory";

class Refused extends Error {}

async function send(address: string, body: string | undefined): Promise<void> {
  const context = { signal: AbortSignal.timeout(10_000), mask: () => {} };
  const { url, authorization } = splitLogin(address, context);
  const headers = { ...(body && { "content-type": "application/json" }), ...(authorization && { authorization }) };
  const init = body ? { method: "POST", headers, body, redirect: "manual" as const } : { headers };
  const response = await request(url, init, context);
  await response.body?.cancel();
  const isAboutBody = [400, 413, 422].includes(response.status);
  if (!response.ok) throw new (isAboutBody ? Refused : Error)(`${url.host} answered ${response.status}.`);
}

export interface Outbox {
  messages(): Message[];
  sent(message: Message): void;
}

/** Posts the outbox in order, without holding the watcher up. What cannot be delivered stays there, and is tried again. */
export class Notifier {
  private sending: Promise<void> | undefined;
  private failures = 0;
  /** When the next try is due, after one that failed. */
  retryAt = 0;

  constructor(
    private readonly url: string,
    private readonly about: { project: string; stack: string },
    private readonly outbox: Outbox,
    private readonly hooks: { warn(text: string): void; wake(): void },
  ) {}

  /** When `pump` has something to do. */
  get wakeAt(): number {
    return this.sending || this.outbox.messages().length === 0 ? Infinity : this.retryAt;
  }

  pump(): void {
    if (this.wakeAt > Date.now()) return;
    this.sending = this.flush().finally(() => {
      this.sending = undefined;
      this.hooks.wake();
    });
  }

  /** Gives what is left one more try. */
  async close(): Promise<void> {
    await this.sending;
    await this.flush();
  }

  private async flush(): Promise<void> {
    let fault: unknown;
    const refused: Message[] = [];
    for (const message of this.outbox.messages()) {
      try {
        await send(this.url, JSON.stringify(this.bodyOf(message)));
        // The receiver works, so it will never take those that it has refused.
        for (const each of refused) this.hooks.warn(`A notification was refused, and is dropped: ${each.text}`);
        for (const each of [...refused.splice(0), message]) this.outbox.sent(each);
        fault = undefined;
      } catch (error) {
        fault = error;
        // A message that the receiver will not take must not keep back the rest.
        if (!(error instanceof Refused)) break;
        refused.push(message);
      }
    }
    if (fault && this.failures === 0)
      this.hooks.warn(`A notification is kept, and will be sent later. ${messageOf(fault)}`);
    this.retryAt = fault ? Date.now() + Math.min(1000 * 2 ** this.failures, 60_000) : 0;
    this.failures = fault ? this.failures + 1 : 0;
  }

  private bodyOf({ at, status, text }: Message): object {
    const { project, stack } = this.about;
    const time = new Date(at).toISOString();
    // A chat shows only the text, under the time at which it arrived.
    const delay = Date.now() - at > 60_000 ? ` (This is from ${time}.)` : "";
    return { version: 1, time, project, stack, status, text: `${project}/${stack}: ${text}${delay}` };
  }
}

/** Asks for a URL, for a service that raises an alarm when that stops. */
export class Heartbeat {
  private isBusy = false;
  private hasFailed = false;

  constructor(
    private readonly url: string,
    private readonly warn: (text: string) => void,
  ) {}

  async beat(): Promise<void> {
    if (this.isBusy) return;
    this.isBusy = true;
    const fault = await send(this.url, undefined).catch(messageOf);
    if (fault && !this.hasFailed) this.warn(`The heartbeat was not delivered. ${fault}`);
    [this.isBusy, this.hasFailed] = [false, Boolean(fault)];
  }
}
