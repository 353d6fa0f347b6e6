import { request as httpRequest } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type LoadOptions, request } from "./load.js";

export interface WriteReport {
  /** Writes that were answered with a status from 200 to 299. */
  acknowledged: number;
  refused: number;
  /** Each stretch in which writes were refused, from the last acknowledged one before it to the first after it. */
  gaps: { from: number; to: number }[];
}

/** A client that POSTs numbered writes to a URL, whose GET must give every acknowledged one back. */
export class Writer {
  /** The counts so far. */
  readonly report: WriteReport = { acknowledged: 0, refused: 0, gaps: [] };
  private readonly promised: string[] = [];
  private stopped = false;
  private readonly done: Promise<void>;

  constructor(
    private readonly url: string,
    options: Omit<LoadOptions, "keepAlive"> = {},
  ) {
    if (!/^10(\.\d+){3}$/.test(new URL(url).hostname)) throw new Error(`${url} is not in the lab`);
    this.done = this.send(options);
  }

  /** The writes that were acknowledged and that the server does not have now. It throws if none answers. */
  async lost(): Promise<string[]> {
    const promised = [...this.promised];
    const { status, body } = await request(this.url);
    if (status !== 200) throw new Error(`${this.url} answered ${status}`);
    const kept = new Set(body.match(/write-\d+/g));
    return promised.filter((text) => !kept.has(text));
  }

  /** Waits for the write under way, and gives the final counts. */
  async stop(): Promise<WriteReport> {
    this.stopped = true;
    await this.done;
    return this.report;
  }

  private async send({ intervalMs = 20, durationMs = 600_000, timeoutMs = 10_000 }: LoadOptions): Promise<void> {
    const { report } = this;
    const deadline = Date.now() + durationMs;
    let last = { time: Date.now(), number: -1 };
    for (let number = 0; !this.stopped && Date.now() < deadline; number++) {
      const text = `write-${number}`;
      if (await isAcknowledged(this.url, text, timeoutMs)) {
        report.acknowledged = this.promised.push(text);
        if (number > last.number + 1) report.gaps.push({ from: last.time, to: Date.now() });
        last = { time: Date.now(), number };
      } else report.refused++;
      await sleep(intervalMs);
    }
  }
}

function isAcknowledged(url: string, text: string, timeoutMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    httpRequest(url, { method: "POST", agent: false, signal: AbortSignal.timeout(timeoutMs) }, (response) => {
      const status = response.statusCode ?? 0;
      response.on("error", () => {}).resume();
      resolve(status >= 200 && status <= 299);
    })
      .on("error", () => resolve(false))
      .end(text);
  });
}
