// The URL that a drill polls. It comes from the outputs of the drill's own stack.
import { type Json, own } from "../data";
import { ChangeoverError } from "../errors";
import { isPartlyUnknown } from "../stack/values";

const placeholder = /\{([^{}]+)\}/g;

/** A URL with the names of outputs in braces. `given` is one, or an output's name. */
export function urlPattern(given: string | undefined, outputs: string[]): string {
  const pattern = given ?? ["url", "address"].find((name) => outputs.includes(name));
  const has = `The program exports ${outputs.join(", ") || "nothing"}.`;
  if (pattern === undefined)
    throw new ChangeoverError(`A drill polls a URL, and no output is named url or address. ${has}`, {
      fix: "Export one, or name outputs in braces: --url 'https://{host}/health'",
    });
  const full = /[{/]/.test(pattern) ? pattern : `{${pattern}}`;
  const names = [...full.matchAll(placeholder)].map(([, name = ""]) => name);
  if (names.length === 0)
    throw new ChangeoverError("--url names no output, so it would not lead to the drill's own servers.", {
      fix: "Name outputs in braces, or the drill's stack as {stack}: --url 'https://{host}/health'",
    });
  const missing = names.find((name) => name !== "stack" && !outputs.includes(name));
  if (missing) throw new ChangeoverError(`--url names the output "${missing}". ${has}`, { fix: "Name one of those." });
  return full;
}

/** Gives nothing while an output is unknown. */
export function urlFrom(pattern: string, outputs: Record<string, Json>, stack: string): URL | undefined {
  const outputOf = (name: string): Json => own(outputs, name) ?? (name === "stack" ? stack : null);
  const values = [...pattern.matchAll(placeholder)].map(([, name = ""]) => outputOf(name));
  if (values.some(isPartlyUnknown)) return undefined;
  const text = pattern.replace(placeholder, (_, name) => {
    const value = String(outputOf(name));
    return /^[\da-f]*:[\da-f]*:[\da-f:]*$/i.test(value) ? `[${value}]` : value;
  });
  const full = /^\w+:\/\//.test(text) ? text : `http://${text}`;
  const isText = values.every((value) => typeof value === "string" || typeof value === "number");
  if (isText && /^https?:/i.test(full) && URL.canParse(full)) return new URL(full);
  throw new ChangeoverError(`The outputs in ${pattern} do not make an http:// or https:// URL.`, {
    fix: "Give --url an output that is a URL, a host name or an address.",
  });
}
