import { wordPattern } from "../addresses";
import type { Json } from "../data";
import { plain } from "./values";

/** The texts and numbers in a value. */
export function wordsIn(value: unknown): string[] {
  if (typeof value === "string") return value === "" ? [] : [value];
  if (typeof value === "number") return [String(value)];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(wordsIn) : [];
}

/** A word of a character or two could be any count or index. */
export function isTelling(word: string): boolean {
  return word.length > 2;
}

/** Whether an input holds one of `words`, such as a server's ID or address, alone or within a longer text. */
export function mentions(value: Json | undefined, words: string[]): boolean {
  const texts = wordsIn(plain(value ?? null));
  const near = words.filter((word) => texts.some((text) => text.includes(word)));
  return near.length > 0 && texts.some((text) => text.search(wordPattern(near)) >= 0);
}
