import { Agent, get } from "node:http";
import { get as getSecurely } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

export interface Answer {
  status: number;
  body: string;
  /** The Server header. */
  server: string;
}

/** How a client sees an https URL, whose host is an address: under this name, and trusting this authority alone. */
export interface Tls {
  name: string;
  ca: string;
}

/** One GET, on a new connection unless an agent is given. */
export function request(
  url: string,
  { agent, timeoutMs = 10_000, tls }: { agent?: Agent; timeoutMs?: number; tls?: Tls } = {},
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const secure = tls && { ca: tls.ca, servername: tls.name, headers: { host: tls.name } };
    (tls ? getSecurely : get)(
      url,
      { ...secure, agent: agent ?? false, signal: AbortSignal.timeout(timeoutMs) },
      (response) => {
        let body = "";
        response.setEncoding("utf8").on("error", reject);
        response.on("data", (text: string) => {
          body += text;
        });
        response.on("end", () =>
          resolve({ status: response.statusCode ?? 0, body, server: String(response.headers.server) }),
        );
      },
    ).on("error", reject);
  });
}

export interface LoadOptions {
  /** The pause between one answer and the next request: 20 by default. */
  intervalMs?: number;
  /** For each request: 10 s by default. */
  timeoutMs?: number;
  /** It stops by itself after this long: 10 minutes by default. */
  durationMs?: number;
  keepAlive?: boolean;
  /** For an https URL. Each request then has a handshake of its own. */
  tls?: Tls;
}

export interface LoadReport {
  requests: number;
  /** Requests with no answer, or a status outside 200 to 299. */
  failures: number;
  /** The first 20 failures. */
  errors: { time: number; message: string }[];
  /** How often each body came with a good status, trimmed and cut to 200 characters. */
  bodies: Record<string, number>;
  /** The same bodies in the order seen, each run of equal ones once. */
  sequence: string[];
}

/** A client that sends one request after another, and counts. */
export class Load {
  /** The counts so far. */
  readonly report: LoadReport = { requests: 0, failures: 0, errors: [], bodies: {}, sequence: [] };
  private stopped = false;
  private readonly done: Promise<void>;

  /** `resolve` gives the address of a host's name, before each request. */
  constructor(url: string, options: LoadOptions = {}, resolve = (host: string): string | Promise<string> => host) {
    const at = (address: string): string => {
      if (!/^(10|127)(\.\d+){3}$|^localhost$/.test(address)) throw new Error(`${url} is not in the lab`);
      return Object.assign(new URL(url), { hostname: address }).href;
    };
    const { hostname } = new URL(url);
    const first = resolve(hostname);
    if (typeof first === "string") at(first);
    else first.catch(() => {});
    this.done = this.send(async () => at(await resolve(hostname)), options);
  }

  /** Waits for the request under way, and gives the final counts. */
  async stop(): Promise<LoadReport> {
    this.stopped = true;
    await this.done;
    return this.report;
  }

  private async send(locate: () => Promise<string>, options: LoadOptions): Promise<void> {
    const { intervalMs = 20, durationMs = 600_000, timeoutMs, keepAlive, tls } = options;
    const { report } = this;
    const agent = keepAlive ? new Agent({ keepAlive }) : undefined;
    const deadline = Date.now() + durationMs;
    while (!this.stopped && Date.now() < deadline) {
      try {
        const { status, body } = await request(await locate(), { agent, timeoutMs, tls });
        if (status < 200 || status > 299) throw new Error(`status ${status}`);
        const text = body.trim().slice(0, 200);
        report.bodies[text] = (report.bodies[text] ?? 0) + 1;
        if (report.sequence.at(-1) !== text) report.sequence.push(text);
      } catch (error) {
        if (++report.failures <= 20) report.errors.push({ time: Date.now(), message: (error as Error).message });
      }
      report.requests++;
      await sleep(intervalMs);
    }
    agent?.destroy();
  }
}
