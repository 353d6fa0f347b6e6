import { setTimeout as sleep } from "node:timers/promises";
import { request, splitLogin } from "../../actions/lookups/fetch";
import { webAddress } from "../../actions/request";
import { messageOf } from "../../core/errors";
import { check } from "../../core/rules";

/** Posts messages in order, without holding the watcher up. One that cannot be delivered is dropped with a warning. */
export class Notifier {
  private sending: Promise<void> = Promise.resolve();
  private readonly closing = new AbortController();

  constructor(
    private readonly url: string,
    private readonly warn: (text: string) => void,
  ) {
    check(webAddress, url, "The URL to notify");
  }

  post(message: object): void {
    this.sending = this.sending
      .then(() => this.send(JSON.stringify(message), 2))
      .catch((error) => this.warn(`A notification was not delivered. ${messageOf(error)}`));
  }

  /** Gives what is left a few seconds. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.closing.abort(new Error("The watcher has stopped.")), 10_000);
    await this.sending;
    clearTimeout(timer);
  }

  private async send(body: string, retries: number): Promise<void> {
    const context = { signal: AbortSignal.any([this.closing.signal, AbortSignal.timeout(10_000)]), mask: () => {} };
    const { url, authorization } = splitLogin(this.url, context);
    const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
    try {
      const response = await request(url, { method: "POST", headers, body, redirect: "manual" }, context);
      await response.body?.cancel();
      if (!response.ok) throw new Error(`${url.host} answered ${response.status}.`);
    } catch (error) {
      if (retries === 0) throw error;
      await sleep(1000, undefined, { signal: this.closing.signal });
      await this.send(body, retries - 1);
    }
  }
}
