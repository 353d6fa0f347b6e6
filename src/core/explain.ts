import { own } from "./data";
import type { Fingerprint } from "./records";

export const unknownDigest = "unknown";
export const orderPath = "provision order";

/** One phrase for each difference, such as "site/index.html changed". None means that they are the same. */
export function explain(before: Fingerprint, after: Fingerprint): string[] {
  const phrases = differences(before.digests, after.digests).flatMap(([path, verb]) => {
    const [old, current] = [own(before.files, path), own(after.files, path)];
    if (own(after.digests, path) === unknownDigest) return [`${path} will change`];
    const files = old && current ? differences(old.entries, current.entries) : [];
    const prefix = current?.path.replace(/^\.(\/|$)/, "") ?? "";
    const inFolder = (name: string): string => (prefix === "" || name === "" ? prefix + name : `${prefix}/${name}`);
    return files.length > 0 ? files.map(([name, what]) => `${inFolder(name)} ${what}`) : [`${path} ${verb}`];
  });
  const specific = [...new Set(phrases)].filter((phrase) => !phrase.startsWith(orderPath));
  return specific.length > 0 ? specific : phrases;
}

function differences(before: Record<string, string>, after: Record<string, string>): [string, string][] {
  return [...new Set([...Object.keys(after), ...Object.keys(before)])].flatMap((key): [string, string][] => {
    const [old, current] = [own(before, key), own(after, key)];
    if (old === current && current !== unknownDigest) return [];
    return [[key, old === undefined ? "added" : current === undefined ? "removed" : "changed"]];
  });
}

/** The first few phrases, and how many more there are. */
export function abridge(phrases: string[], most = 3): string[] {
  return phrases.length > most + 1 ? [...phrases.slice(0, most), `${phrases.length - most} more`] : phrases;
}
