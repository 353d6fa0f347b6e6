import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { type Duration, formatDuration, parseDuration } from "../core/duration";
import { messageOf } from "../core/errors";
import type { ActionContext } from "../steps/action";
import { address, bare, duration, mapOf, matching, must } from "./arguments";
import { pemBlocks } from "./pem";

export interface RequestOptions {
  /** Sent with the request. */
  headers?: Record<string, string>;
  /** The certificates to trust in place of the usual ones, as PEM text. */
  ca?: string;
  /** Connects to this host, or "host:port", while the Host header and TLS keep the URL's name. */
  connectTo?: string;
  /** The limit for one request, its body included. Defaults to "10s". */
  requestTimeout?: Duration;
}

export interface Response {
  status: number;
  headers: IncomingHttpHeaders;
  /** At most the first 8 MiB. */
  body: string;
}

export const headerMap = mapOf(
  matching("a header's name", /^[\w!#$%&'*+.^`|~-]+$/),
  matching("one line of Latin-1 text", /^[\t\x20-\x7e\x80-\xff]*\s*$/),
);

export const webAddress = must(
  "an http:// or https:// URL",
  (value) => typeof value === "string" && /^\s*https?:\/\//i.test(value) && URL.canParse(value),
  "Include the scheme, and put an IPv6 address in brackets.",
);

export const requestRules = {
  headers: headerMap,
  ca: must(
    "the text of a PEM certificate",
    (value) => typeof value === "string" && certificates(value).length > 0,
    'Pass what the file holds, as in fs.readFileSync("ca.pem", "utf8").',
  ),
  connectTo: must('a host or "host:port"', (value) => typeof value === "string" && endpoint(value) !== undefined),
  requestTimeout: duration,
};

const mostBytes = 8 * 1024 * 1024;
const credentialName = /auth|cookie|token|secret|key|passw|signature/i;

export function isCredential(header: string): boolean {
  return credentialName.test(header);
}

export function withoutLogin(url: string): string {
  return typeof url === "string" ? url.replace(/\/\/[^/?#]*@/, "//") : url;
}

/** A URL with no user, password or query, any of which may be a credential. */
export function shown(url: URL, options: RequestOptions): string {
  return `${url.origin}${url.pathname}${options.connectTo ? ` (at ${options.connectTo})` : ""}`;
}

/** One GET on a connection of its own, since a kept one would still reach the old server after a switch. */
export async function get(url: URL, options: RequestOptions, context: ActionContext): Promise<Response> {
  const headers = headersFor(url, options, context);
  const secure = url.protocol === "https:";
  const { request } = secure ? await import("node:https") : await import("node:http");
  const target = options.connectTo ? endpoint(options.connectTo) : undefined;
  const host = target?.host ?? bare(url.hostname);
  const port = target?.port ?? Number(url.port || (secure ? 443 : 80));
  const name = bare(headers.host?.replace(/:\d+$/, "") ?? "");
  const limit = parseDuration(options.requestTimeout ?? "10s", "requestTimeout");
  const { checkServerIdentity } = await import("node:tls");
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise<Response>((resolve, reject) => {
      const outgoing = request({
        host,
        port,
        path: url.pathname + url.search,
        headers,
        agent: false,
        signal: context.signal,
        servername: isIP(name) ? "" : name,
        checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
        ...(options.ca && { ca: certificates(options.ca) }),
      });
      timer = setTimeout(() => {
        reject(new Error(`${address(host, port)} gave no complete answer in ${formatDuration(limit)}.`));
        outgoing.destroy();
      }, limit);
      outgoing.on("error", reject).on("response", (incoming) => {
        const chunks: Buffer[] = [];
        let size = 0;
        const finish = (): void => {
          resolve({ status: incoming.statusCode ?? 0, headers: incoming.headers, body: String(Buffer.concat(chunks)) });
          outgoing.destroy();
        };
        incoming.on("error", reject).on("end", finish);
        incoming.on("data", (chunk: Buffer) => {
          chunks.push(chunk.subarray(0, Math.max(0, mostBytes - size)));
          size += chunk.length;
          if (size >= mostBytes) finish();
        });
      });
      outgoing.end();
    });
  } catch (error) {
    context.signal.throwIfAborted();
    throw new Error(`GET ${shown(url, options)} failed. ${networkProblem(error, host, port)}`);
  } finally {
    clearTimeout(timer);
  }
}

/** A socket's error in plain words. */
export function networkProblem(error: unknown, host: string, port: number): string {
  const code = (error as NodeJS.ErrnoException).code ?? "";
  const place = address(host, port);
  if (code === "ECONNREFUSED") return `Nothing is listening on ${place} (connection refused).`;
  if (code === "ENOTFOUND" || code === "EAI_AGAIN") return `The name ${host} does not resolve.`;
  if (/^E(HOSTUNREACH|NETUNREACH|TIMEDOUT)$/.test(code)) return `${place} is unreachable (${code}).`;
  if (code === "ECONNRESET") return `${place} closed the connection before it had answered in full.`;
  if (code === "EPROTO" || code === "ERR_SSL_WRONG_VERSION_NUMBER")
    return `${place} did not complete a TLS handshake. Does it speak plain HTTP?`;
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return `Its certificate is not trusted (${messageOf(error)}). For a private CA, give its certificate as ca.`;
  }
  return messageOf(error) || code;
}

function headersFor(url: URL, options: RequestOptions, context: ActionContext): Record<string, string> {
  const headers: Record<string, string> = { host: url.host, "user-agent": "changeover" };
  if (url.username || url.password) {
    const [user, password] = [url.username, url.password].map(decode);
    headers.authorization = `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
    for (const secret of [url.password, password]) if (secret) context.mask(secret);
  }
  return withHeaders(headers, options.headers ?? {}, context);
}

/** Adds a user's headers, and masks every credential among them all. */
export function withHeaders(
  own: Record<string, string>,
  given: Record<string, string>,
  context: Pick<ActionContext, "mask">,
): Record<string, string> {
  const headers = { ...own };
  for (const [name, value] of Object.entries(given)) headers[name.toLowerCase()] = value.trim();
  for (const [name, value] of Object.entries(headers)) {
    if (value && isCredential(name)) context.mask(value.replace(/^(Basic|Bearer) +/i, ""));
  }
  return headers;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function certificates(text: string): string[] {
  return pemBlocks(text).flatMap(({ label, pem }) => (label.endsWith("CERTIFICATE") ? [pem] : []));
}

function endpoint(text: string): { host: string; port?: number } | undefined {
  if (isIP(text)) return { host: text };
  const [, host, port] = /^(\w[\w.-]*|\[[\da-f:.]+\])(?::(\d+))?$/i.exec(text) ?? [];
  if (!host || Number(port) < 1 || Number(port) > 65535) return undefined;
  return { host: bare(host), ...(port && { port: Number(port) }) };
}
