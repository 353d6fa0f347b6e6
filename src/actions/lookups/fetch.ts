import { setTimeout as sleep } from "node:timers/promises";
import type { RequestInit, Response } from "undici";
import { formatDuration } from "../../core/duration";
import { maxHeaderSize, networkProblem } from "../request";
import { proxyFor } from "./proxy";

export { basic, type Login, splitLogin } from "../login";
export type { Response };

export interface LookupContext {
  signal: AbortSignal;
  mask(secret: string): void;
  /** Uses no proxy for these hosts. */
  isDirect?(host: string): boolean;
}

/** `fetch` through the proxy that the environment names, with errors that hold no part of the URL but its host. */
export async function request(
  url: URL,
  init: RequestInit,
  { signal, isDirect }: Omit<LookupContext, "mask">,
): Promise<Response> {
  const { EnvHttpProxyAgent, fetch } = await import("undici");
  const route = isDirect?.(url.host) ? { httpProxy: "", httpsProxy: "" } : proxyFor(url);
  // With no pipelining, each connection closes after its answer. Most proxies refuse a tunnel for plain HTTP.
  const dispatcher = new EnvHttpProxyAgent({ ...route, pipelining: 0, proxyTunnel: false, maxHeaderSize });
  try {
    return await fetch(url, { ...init, dispatcher, signal, headers: { "user-agent": "changeover", ...init.headers } });
  } catch (error) {
    signal.throwIfAborted();
    const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
    const problem = networkProblem(rootOf(error), url.hostname, port);
    throw new Error(problem.replace("give its certificate as ca", "name its certificate in NODE_EXTRA_CA_CERTS"));
  }
}

const busy = [429, 502, 503, 504];

/** A look-up has a minute in all. */
const longestWait = 20_000;

/** By origin: until when it has asked not to be asked. The watcher would otherwise come back at each poll. */
const closedUntil = new Map<string, number>();

function waitAskedBy({ headers }: Response): number {
  const asked = headers.get("retry-after") ?? "";
  return (/^\d+$/.test(asked) ? 1000 * Number(asked) : Date.parse(asked) - Date.now()) || 0;
}

/** Like `request`, but a server that is busy is asked again, up to three times and no sooner than it says. */
export async function patientRequest(url: URL, init: RequestInit, context: LookupContext): Promise<Response> {
  for (let tries = 0; ; tries++) {
    const closed = (closedUntil.get(url.origin) ?? 0) - Date.now();
    if (closed > 0)
      throw new Error(`${url.host} is over its rate limit or busy, and asks for ${formatDuration(closed)}.`);
    const response = await request(url, init, context);
    if (!busy.includes(response.status) || tries === 3) return response;
    await response.body?.cancel();
    const wait = Math.max(waitAskedBy(response), 500 * 2 ** tries);
    if (wait > longestWait) closedUntil.set(url.origin, Date.now() + Math.min(wait, 3_600_000));
    else await sleep(wait, undefined, { signal: context.signal });
  }
}

/** `fetch` wraps a socket's error once, and a proxy's refusal twice. */
function rootOf(error: unknown): unknown {
  const { cause } = error as Error;
  return cause ? rootOf(cause) : error;
}

export async function bytesOf(response: Response, most: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > most) throw new Error(`The answer is larger than ${most} bytes.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
