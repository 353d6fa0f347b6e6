import { own } from "../core/data";
import type { Action, Inputs } from "../steps/action";
import { either, fields, isKnownObject, listOf, optional, text, textThat, whole } from "./arguments";
import { builtIn } from "./built-in";
import {
  get,
  headerMap,
  isCredential,
  type RequestOptions,
  requestRules,
  shown,
  webAddress,
  withoutLogin,
} from "./request";
import type { Response } from "./response";
import { excerpt } from "./tail";

export interface HttpGetOptions extends RequestOptions {
  /** The status to expect, or a list of them. Defaults to any from 200 to 299. Redirects are not followed. */
  status?: number | readonly number[];
  /** Text that the body must contain, or a pattern that it must match. */
  body?: string | RegExp;
  /** Headers that the response must have, each with text that it must contain. */
  responseHeaders?: Record<string, string>;
}

export interface HttpResult {
  status: number;
  /** The first 4,096 characters. */
  body: string;
}

type Stored = Omit<HttpGetOptions, "body"> & { body?: string | { pattern: string; flags: string } };

const status = whole(100, 599);

const check = builtIn<{ url: string; options?: Stored }, HttpResult>("http.get", {
  rules: {
    url: webAddress,
    options: optional(
      fields(
        {},
        {
          status: either((value) => Array.isArray(value) && value.length > 0, listOf(status), status),
          body: either(
            (value) => isKnownObject(value) && "pattern" in value,
            fields({ pattern: text, flags: text }),
            textThat("text, or a RegExp that is not inside an Output", () => true),
          ),
          responseHeaders: headerMap,
          ...requestRules,
        },
      ),
    ),
  },
  fingerprint: ({ url, options }) => ({
    url: withoutLogin(url),
    connectTo: options?.connectTo,
    headers: Object.fromEntries(Object.entries(options?.headers ?? {}).filter(([name]) => !isCredential(name))),
  }),
  async run(args, context) {
    const options = args.options ?? {};
    const url = new URL(args.url);
    // More of a stream can mend only what is missing from its body.
    const isEnough = (sofar: Response): boolean =>
      problemWith(sofar, options) === problemWith(sofar, { ...options, body: undefined });
    const response = await get(url, options, context, isEnough);
    const problem = problemWith(response, options);
    if (problem) {
      const body = response.body.trim() ? `The body was: ${excerpt(response.body)}` : "The body was empty.";
      throw new Error(`GET ${shown(url, options)} answered ${response.status}, ${problem}. ${body}`);
    }
    context.log(`GET ${shown(url, options)} answered ${response.status}.\n`);
    return { status: response.status, body: response.body.slice(0, 4096).toWellFormed() };
  },
});

function problemWith(response: Response, { status, body, responseHeaders }: Stored): string | undefined {
  const wanted = status == null ? undefined : [status].flat();
  if (wanted ? !wanted.includes(response.status) : response.status < 200 || response.status > 299) {
    const { location } = response.headers;
    const redirect =
      location && response.status >= 300 && response.status < 400
        ? ` (it redirects to ${excerpt(location)}: check that URL, or expect this status)`
        : "";
    return `not ${wanted?.join(" or ") ?? "2xx"}${redirect}`;
  }
  for (const [name, part] of Object.entries(responseHeaders ?? {})) {
    const value = own(response.headers, name.toLowerCase());
    if (value === undefined) return `with no ${name} header`;
    if (!value.includes(part)) return `but its ${name} header is "${excerpt(value)}", without "${part}"`;
  }
  if (typeof body === "string") return response.body.includes(body) ? undefined : `but without "${body}"`;
  const pattern = body && new RegExp(body.pattern, body.flags);
  return pattern && !pattern.test(response.body) ? `but nothing matches ${pattern}` : undefined;
}

/** Checks over HTTP and HTTPS. */
export const http = {
  /** Fetches a URL on a new connection, and fails unless the answer is as expected. */
  get(url: Inputs<string>, options?: Inputs<HttpGetOptions>): Action<HttpResult> {
    const body = isKnownObject(options) ? (options as HttpGetOptions).body : undefined;
    if (!(body instanceof RegExp)) return check({ url, options });
    return check({ url, options: { ...options, body: { pattern: body.source, flags: body.flags } } });
  },
};
