import { createHash } from "node:crypto";
import { isCredential, withHeaders } from "../request";
import { type LookupContext, patientRequest, type Response, splitLogin } from "./fetch";

/** The SHA-256 of what a URL serves, in hexadecimal. `keep` is given the content as it comes. */
export async function contentDigest(
  given: string,
  extra: Record<string, string>,
  context: LookupContext,
  keep?: (chunk: Uint8Array) => Promise<unknown>,
): Promise<string> {
  const { url, authorization } = splitLogin(given, context);
  const headers = withHeaders(authorization ? { authorization } : {}, extra, context);
  const response = await follow(url, headers, context);
  if (response.status !== 200) {
    await response.body?.cancel();
    throw new Error(`The server answered ${response.status}.`);
  }
  const hash = createHash("sha256");
  for await (const chunk of response.body ?? []) {
    hash.update(chunk);
    await keep?.(chunk);
  }
  return hash.digest("hex");
}

/** Left to itself, `fetch` would hand a header such as PRIVATE-TOKEN to whichever host a redirect names. */
async function follow(url: URL, headers: Record<string, string>, context: LookupContext, left = 10): Promise<Response> {
  const response = await patientRequest(url, { headers, redirect: "manual" }, context);
  const location = response.headers.get("location");
  if (![301, 302, 303, 307, 308].includes(response.status) || !location) return response;
  await response.body?.cancel();
  if (left === 0) throw new Error("It redirects without end.");
  const next = new URL(location, url);
  const kept = Object.entries(headers).filter(([name]) => next.origin === url.origin || !isCredential(name));
  return follow(next, Object.fromEntries(kept), context, left - 1);
}
