import jsTokens from "js-tokens";
import { hasUnknown, type Json, reveal, secretKeysIn, unknownValue } from "../core/data";
import type { Provision } from "../format/fingerprint";
import { definitionOf, isFunctionCall } from "./action";

/** The part of a step whose change builds a new generation. */
export function provisionOf({ name, kind, args }: { name: string; kind: string; args: Json }): Provision {
  const { fingerprint, writes, source } = definitionOf(kind) ?? {};
  const pick = (part: ((args: unknown) => unknown) | undefined): unknown => {
    try {
      return part?.(reveal(args));
    } catch (error) {
      if (!hasUnknown(args)) throw error;
      return unknownValue;
    }
  };
  const written = pick(writes);
  return {
    name,
    kind: isFunctionCall({ kind }) ? "function" : kind,
    essence: pick(fingerprint),
    extras: {
      function: source === undefined ? undefined : tokensOf(String(source)),
      secrets: Object.keys(written ?? {}).length > 0 ? written : undefined,
    },
    secretKeys: secretKeysIn(args),
  };
}

/** Code without its comments and layout, which a formatter or a checkout on Windows changes. Part of the stored format. */
export function tokensOf(code: string): string[] {
  return [...jsTokens(code.replace(/\r\n?/g, "\n"))]
    .filter(({ type }) => !/^(WhiteSpace|LineTerminatorSequence|\w+Comment)$/.test(type))
    .map(({ value }) => value);
}
