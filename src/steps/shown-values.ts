// Values as `--diff` shows them: one text for each path, with secrets masked. A seal stores these, so that a later plan has
// the old values. Part of the stored format.
import { hasUnknown, isRecord, type Json, own, reveal, secretKey } from "../core/data";
import type { ValueChange } from "../core/plan";
import { isWithin, unknownDigest } from "../core/planning/differences";
import { childPath, digest } from "../format/fingerprint";
import { isFiles } from "./files";
import { KeyFinder } from "./private-keys";
import type { Redactor } from "./redact";

/** The digest is of the value itself, so it tells two secrets apart. The text is null if there was no room for it. */
export type Shown = [digest: string, text: string | null];
export type ShownValues = Record<string, Shown>;

export const maskedText = "[secret]";
export const unknownText = "[not known yet]";

/** Plans end up in pull requests, so what is named like a credential is masked even if nobody marked it. */
const credential = /(pass(word|wd|phrase)|secret|token|(private|api|access)[_-]?key|authorization|cookie)s?$/i;

function redacted(text: string, redactor: Redactor): string {
  const pieces: string[] = [];
  new KeyFinder((found) => pieces.push(...found)).read(text);
  const withoutKeys = pieces.reduce((rest, piece) => rest.replaceAll(piece, maskedText), redactor.redact(text));
  return withoutKeys.replace(/(\/\/[^/\s:@]*:)[^/\s]+@/g, `$1${maskedText}@`);
}

function textOf(value: Json, redactor: Redactor): string {
  if (hasUnknown(value)) return unknownText;
  if (isFiles(value)) return `files(${JSON.stringify(redactor.redact(value.path))}) ${value.digest.slice(0, 7)}`;
  if (Array.isArray(value)) return `[${value.map((item) => textOf(item, redactor)).join(", ")}]`;
  if (typeof value !== "string") return redactor.redact(JSON.stringify(value));
  const text = redacted(value, redactor);
  return text.includes("\n") || text === maskedText ? text : JSON.stringify(text);
}

/** Adds each part of `value` to `into`, under a path that starts with `path`. */
export function addShown(into: ShownValues, path: string, value: Json | undefined, redactor: Redactor, key = ""): void {
  if (value === undefined || value === null) return;
  const mark = (): string =>
    hasUnknown(value) ? unknownDigest : digest(isFiles(value) ? value.digest : reveal(value)).slice(0, 12);
  const isSecret = isRecord(value) ? secretKey in value : typeof value !== "boolean" && credential.test(key);
  const isWord = (item: Json): boolean => item === null || (typeof item !== "object" && !String(item).includes("\n"));
  if (isSecret) into[path] = [mark(), maskedText];
  else if (Array.isArray(value) && !value.every(isWord))
    for (const [index, item] of value.entries()) addShown(into, `${path}[${index}]`, item, redactor);
  else if (isRecord(value) && !isFiles(value))
    for (const [name, item] of Object.entries(value)) addShown(into, childPath(path, name), item, redactor, name);
  else into[path] = [mark(), textOf(value, redactor)];
}

function isBelow(path: string, outers: string[]): boolean {
  return outers.some((outer) => outer !== path && isWithin(path, outer));
}

/** What is secret on one side is masked on both: a value may have been marked only since, or no longer. */
export function changesBetween(before: ShownValues, after: ShownValues, redactor: Redactor): ValueChange[] {
  const pathsWith = (values: ShownValues, text: string): string[] =>
    Object.keys(values).filter((path) => values[path]?.[1] === text);
  const secret = [...pathsWith(before, maskedText), ...pathsWith(after, maskedText)];
  const unknown = pathsWith(after, unknownText);
  return [...new Set([...Object.keys(after), ...Object.keys(before)])].flatMap((path): ValueChange[] => {
    const isSecret = secret.includes(path);
    const hasParts = (values: ShownValues): boolean => Object.keys(values).some((each) => isBelow(each, [path]));
    const valueIn = (values: ShownValues): Shown | undefined =>
      own(values, path) ?? (isSecret && hasParts(values) ? ["", maskedText] : undefined);
    const old = valueIn(before);
    const current: Shown | undefined =
      isBelow(path, unknown) && !own(after, path) ? [unknownDigest, unknownText] : valueIn(after);
    // The keys of a secret object may be the secrets. An object that is not known yet is told by the parts that it had.
    if (old?.[0] === current?.[0] || isBelow(path, secret) || (!old && unknown.includes(path) && hasParts(before)))
      return [];
    const shown = ([, text]: Shown): string | undefined =>
      isSecret && text !== unknownText ? maskedText : text === null ? undefined : redactor.redact(text);
    const kind = !old ? "added" : current ? "changed" : "removed";
    return [{ path: redactor.redact(path), kind, before: old && shown(old), after: current && shown(current) }];
  });
}
