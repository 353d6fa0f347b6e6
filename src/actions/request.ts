import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { type Duration, formatDuration, parseDuration } from "../core/duration";
import { messageOf } from "../core/errors";
import type { ActionContext } from "../steps/action";
import { address, bare, duration, mapOf, matching, textThat } from "./arguments";
import { splitLogin } from "./login";
import { pemBlocks } from "./pem";
import { type Response, readResponse } from "./response";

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

export const headerMap = mapOf(
  matching("a header's name", /^[\w!#$%&'*+.^`|~-]+$/),
  matching("one line of Latin-1 text", /^\uFEFF?[\t\x20-\x7e\x80-\xff]*\s*$/),
);

export const webAddress = textThat(
  "an http:// or https:// URL",
  (value) => /^\s*https?:\/\//i.test(value) && URL.canParse(value),
  "Include the scheme, and put an IPv6 address in brackets.",
);

export const requestRules = {
  headers: headerMap,
  ca: textThat(
    "the text of a PEM certificate",
    (value) => certificates(value).length > 0,
    'Pass what the file holds, as in fs.readFileSync("ca.pem", "utf8").',
  ),
  connectTo: textThat('a host or "host:port"', (value) => endpoint(value) !== undefined),
  requestTimeout: duration,
};

/** As much as Chrome takes. */
export const maxHeaderSize: number = 256 * 1024;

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

/**
 * One GET on a connection of its own, since a kept one would still reach the old server after a switch. A stream may
 * never end, so reading one stops once `isEnough` accepts what has come.
 */
export async function get(
  given: URL,
  options: RequestOptions,
  context: ActionContext,
  isEnough?: (response: Response) => boolean,
): Promise<Response> {
  const { url, authorization } = splitLogin(given, context);
  const own = { host: url.host, "user-agent": "changeover", ...(authorization && { authorization }) };
  const headers = withHeaders(own, options.headers ?? {}, context);
  const target = options.connectTo ? endpoint(options.connectTo) : undefined;
  const host = target?.host ?? bare(url.hostname);
  const port = target?.port ?? Number(url.port || (url.protocol === "https:" ? 443 : 80));
  const name = bare(headers.host?.replace(/:\d+$/, "") ?? "");
  const limit = parseDuration(options.requestTimeout ?? "10s", "requestTimeout");
  const { Client } = await import("undici");
  context.signal.throwIfAborted();
  const over = new AbortController();
  const client = new Client(`${url.protocol}//${address(host, port)}`, {
    ...{ maxHeaderSize, headersTimeout: 0, bodyTimeout: 0, connectTimeout: 0 },
    connect: {
      signal: over.signal,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      ...(options.ca && { ca: certificates(options.ca) }),
    },
  });
  const deadline = performance.now() + limit;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const problem = `${address(host, port)} gave no complete answer in ${formatDuration(limit)}.`;
    timer = setTimeout(() => reject(new Error(problem)), limit);
    context.signal.addEventListener("abort", reject, { signal: over.signal });
  });
  const answered = client
    .request({ method: "GET", path: url.pathname + url.search, headers })
    .then((answer) => readResponse(answer, (deadline - performance.now()) / 2, isEnough));
  try {
    return await Promise.race([answered, late]);
  } catch (error) {
    context.signal.throwIfAborted();
    throw new Error(`GET ${shown(url, options)} failed. ${networkProblem(error, host, port)}`);
  } finally {
    clearTimeout(timer);
    void client.destroy();
    over.abort();
  }
}

/** A socket's error in plain words. */
export function networkProblem(error: unknown, host: string, port: number): string {
  const code = String((error as NodeJS.ErrnoException).code ?? "");
  const place = address(host, port);
  if (code === "ECONNREFUSED") return `Nothing is listening on ${place} (connection refused).`;
  if (code === "ENOTFOUND" || code === "EAI_AGAIN") return `The name ${host} does not resolve.`;
  if (/^E(HOSTUNREACH|NETUNREACH|TIMEDOUT)$/.test(code)) return `${place} is unreachable (${code}).`;
  if (/^(ECONNRESET|UND_ERR_SOCKET|UND_ERR_RES_CONTENT_LENGTH_MISMATCH)$/.test(code))
    return `${place} closed the connection before it had answered in full.`;
  if (code === "UND_ERR_HEADERS_OVERFLOW") return `Its headers are larger than ${maxHeaderSize / 1024} KiB.`;
  if (/^(Z_|ERR__ERROR_)/.test(code)) return `Its body is not compressed as it says (${messageOf(error)}).`;
  if (code === "EPROTO" || code === "ERR_SSL_WRONG_VERSION_NUMBER")
    return `${place} did not complete a TLS handshake. Does it speak plain HTTP?`;
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return `Its certificate is not trusted (${messageOf(error)}). For a private CA, give its certificate as ca.`;
  }
  return messageOf(error) || code;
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

function certificates(text: string): string[] {
  return pemBlocks(text).flatMap(({ label, pem }) => (label.endsWith("CERTIFICATE") ? [pem] : []));
}

function endpoint(text: string): { host: string; port?: number } | undefined {
  if (isIP(text)) return { host: text };
  const [, host, port] = /^(\w[\w.-]*|\[[\da-f:.]+\])(?::(\d+))?$/i.exec(text) ?? [];
  if (!host || Number(port) < 1 || Number(port) > 65535) return undefined;
  return { host: bare(host), ...(port && { port: Number(port) }) };
}
