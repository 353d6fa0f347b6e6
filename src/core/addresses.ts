// Addresses that the cloud gives a resource, and may take back.
//
// Inside a sealed generation they stay as they were sealed, so that a change rebuilds nothing. They are translated to
// today's at the generation's edge: in the steps that run, and in the outputs that readers get.
import { isRecord, type Json } from "./data";

/** From each sealed address that has changed to today's, which is empty if there is none. */
export type MovedAddresses = Record<string, string>;

const addressWord = /(^|_)(ip|ipv4|ipv6|address|dns|host|hostname|fqdn|endpoint)(_|$)/;

/** The outputs of a resource that are addresses, and that the program did not choose. */
export function addressesIn(outputs: Record<string, Json>, inputs: Record<string, Json>): Record<string, string> {
  const isAddress = (key: string): boolean => addressWord.test(key.replace(/[A-Z]+/g, "_$&").toLowerCase());
  return Object.fromEntries(
    Object.entries(outputs).filter(
      (entry): entry is [string, string] =>
        typeof entry[1] === "string" && /[.:-]/.test(entry[1]) && isAddress(entry[0]) && !inputs[entry[0]],
    ),
  );
}

/** Finds any of `words` in a text, but not as part of a longer name or number: 10.0.0.1 is not in 10.0.0.12. */
export function wordPattern(words: string[]): RegExp {
  const escaped = words.toSorted((a, b) => b.length - a.length).map((word) => word.replace(/[^\w]/g, "\\$&"));
  return new RegExp(`(?<![\\w-]|\\d\\.)(?:${escaped.join("|") || "(?!)"})(?![\\w-]|\\.\\d)`, "g");
}

/** The value with today's addresses in its texts and keys. An address that has no successor is left as it is. */
export function translated<T>(value: T, moved: MovedAddresses | undefined): T {
  const words = Object.keys(moved ?? {}).filter((address) => moved?.[address]);
  if (words.length === 0) return value;
  const pattern = wordPattern(words);
  const inText = (text: string): string => text.replace(pattern, (address) => moved?.[address] ?? address);
  const visit = (item: unknown): unknown => {
    if (typeof item === "string") return inText(item);
    if (Array.isArray(item)) return item.map(visit);
    if (!isRecord(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([key, inner]) => [inText(key), visit(inner)]));
  };
  return visit(value) as T;
}

/** An address in the value that the cloud has released, and that may now be a stranger's. */
export function releasedIn(value: unknown, moved: MovedAddresses | undefined): string | undefined {
  const released = Object.keys(moved ?? {}).filter((address) => !moved?.[address]);
  return JSON.stringify(value ?? null).match(wordPattern(released))?.[0];
}
