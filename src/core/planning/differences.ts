// The ways in which the program can differ from a generation, and the words for them.
import { own } from "../data";
import type { Fingerprint } from "../records";

export const unknownDigest = "unknown";
export const orderPath = "provision order";

export interface Difference {
  /** `unknown`: it reads something that a preview cannot know. `unfinished`: an in-place update was cut short. */
  kind: "added" | "removed" | "changed" | "unknown" | "lost" | "unfinished";
  /** Such as "inputs.release", "vm.size" or "site/index.html". */
  path: string;
}

/** Such as "site/index.html changed". */
export function phraseOf({ kind, path }: Difference): string {
  if (kind === "unfinished") return "its last update did not finish";
  return `${path} ${kind === "unknown" ? "will change" : kind === "lost" ? "is gone from the cloud" : kind}`;
}

export function distinct(differences: Difference[]): Difference[] {
  return [...new Map(differences.map((each) => [`${each.kind} ${each.path}`, each])).values()];
}

/** None means that they are the same. */
export function compareFingerprints(before: Fingerprint, after: Fingerprint): Difference[] {
  const all = between(before.digests, after.digests).flatMap(({ path, kind }): Difference[] => {
    const [old, current] = [own(before.files, path), own(after.files, path)];
    if (own(after.digests, path) === unknownDigest) return [{ kind: "unknown", path }];
    const files = old && current ? between(old.entries, current.entries) : [];
    const prefix = current?.path.replace(/^\.(\/|$)/, "") ?? "";
    const inFolder = (name: string): string => (prefix === "" || name === "" ? prefix + name : `${prefix}/${name}`);
    return files.length > 0 ? files.map((file) => ({ ...file, path: inFolder(file.path) })) : [{ kind, path }];
  });
  const specific = distinct(all).filter(({ path }) => path !== orderPath);
  return specific.length > 0 ? specific : all;
}

function between(before: Record<string, string>, after: Record<string, string>): Difference[] {
  return [...new Set([...Object.keys(after), ...Object.keys(before)])].flatMap((path): Difference[] => {
    const [old, current] = [own(before, path), own(after, path)];
    if (old === current && current !== unknownDigest) return [];
    return [{ path, kind: old === undefined ? "added" : current === undefined ? "removed" : "changed" }];
  });
}

/** The first few phrases, and how many more there are. */
export function abridge(phrases: string[], most = 3): string[] {
  return phrases.length > most + 1 ? [...phrases.slice(0, most), `${phrases.length - most} more`] : phrases;
}
