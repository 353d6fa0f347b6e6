import type { RequestInit, Response } from "undici";
import { maxHeaderSize, networkProblem } from "../request";

export { basic, type Login, splitLogin } from "../login";
export type { Response };

export interface LookupContext {
  signal: AbortSignal;
  mask(secret: string): void;
}

/** `fetch` through the proxy that the environment names, with errors that hold no part of the URL but its host. */
export async function request(
  url: URL,
  init: RequestInit,
  { signal }: Pick<LookupContext, "signal">,
): Promise<Response> {
  const { EnvHttpProxyAgent, fetch } = await import("undici");
  // With no pipelining, each connection closes after its answer. Most proxies refuse a tunnel for plain HTTP.
  const dispatcher = new EnvHttpProxyAgent({ pipelining: 0, proxyTunnel: false, maxHeaderSize });
  try {
    return await fetch(url, { ...init, dispatcher, signal, headers: { "user-agent": "changeover", ...init.headers } });
  } catch (error) {
    signal.throwIfAborted();
    const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
    const problem = networkProblem(rootOf(error), url.hostname, port);
    throw new Error(problem.replace("give its certificate as ca", "name its certificate in NODE_EXTRA_CA_CERTS"));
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
