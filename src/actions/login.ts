// HTTP's basic authentication, for checks and look-ups alike.
import { unescape as unescaped } from "node:querystring";
import type { ActionContext } from "../steps/action";

export interface Login {
  username: string;
  password: string;
}

type Masking = Pick<ActionContext, "mask">;

export function basic({ username, password }: Login, context: Masking): string {
  const encoded = Buffer.from(`${username}:${password}`).toString("base64");
  context.mask(password);
  context.mask(encoded);
  return `Basic ${encoded}`;
}

/** Splits a URL's user and password off, as a header. A token may stand in either place. */
export function splitLogin(given: string | URL, context: Masking): { url: URL; authorization: string | undefined } {
  const url = new URL(given);
  if (!url.username && !url.password) return { url, authorization: undefined };
  const [username = "", password = ""] = [url.username, url.password].map((part) => unescaped(part));
  context.mask(url.password || url.username);
  context.mask(password || username);
  url.username = url.password = "";
  return { url, authorization: basic({ username, password }, context) };
}
