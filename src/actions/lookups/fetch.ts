import { unescape as unescaped } from "node:querystring";
import { networkProblem } from "../request";

export interface Login {
  username: string;
  password: string;
}

export interface LookupContext {
  signal: AbortSignal;
  mask(secret: string): void;
}

export function basic({ username, password }: Login, { mask }: LookupContext): string {
  const encoded = Buffer.from(`${username}:${password}`).toString("base64");
  mask(password);
  mask(encoded);
  return `Basic ${encoded}`;
}

/** Splits a URL's user and password off, as a header. A token may stand in either place. */
export function splitLogin(given: string, context: LookupContext): { url: URL; authorization: string | undefined } {
  const url = new URL(given);
  if (!url.username && !url.password) return { url, authorization: undefined };
  const [username = "", password = ""] = [url.username, url.password].map((part) => unescaped(part));
  context.mask(url.password || url.username);
  context.mask(password || username);
  url.username = url.password = "";
  return { url, authorization: basic({ username, password }, context) };
}

/** `fetch`, with errors in plain words that hold no part of the URL but its host. */
export async function request(
  url: URL,
  init: RequestInit,
  { signal }: Pick<LookupContext, "signal">,
): Promise<Response> {
  try {
    return await fetch(url, { ...init, signal, headers: { "user-agent": "changeover", ...init.headers } });
  } catch (error) {
    signal.throwIfAborted();
    const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
    const problem = networkProblem((error as Error).cause ?? error, url.hostname, port);
    throw new Error(problem.replace("give its certificate as ca", "name its certificate in NODE_EXTRA_CA_CERTS"));
  }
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
