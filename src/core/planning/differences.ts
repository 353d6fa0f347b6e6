// The ways in which the program can differ from a generation, and the words for them.
import { own } from "../data";
import type { Fingerprint } from "../records";

export const unknownDigest = "unknown";
export const orderPath = "provision order";

type Digests = Fingerprint["digests"];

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

/** Whether a path of a fingerprint is `outer`, or one of its parts. */
export function isWithin(path: string, outer: string): boolean {
  return path.startsWith(outer) && /^($|[ .[])/.test(path.slice(outer.length));
}

/** The digests of both. A generation that was sealed before there were extra digests is not compared by those. */
export function comparableDigests(before: Fingerprint, after: Fingerprint): [Digests, Digests] {
  if (!before.extraDigests) return [before.digests, after.digests];
  return [
    { ...before.digests, ...before.extraDigests },
    { ...after.digests, ...after.extraDigests },
  ];
}

/** None means that they are the same. */
export function compareFingerprints(before: Fingerprint, after: Fingerprint): Difference[] {
  const [was, is] = comparableDigests(before, after);
  const all = between(was, is).flatMap(({ path, kind }): Difference[] => {
    const [old, current] = [own(before.files, path), own(after.files, path)];
    const shown = shownAs({ path, kind: own(is, path) === unknownDigest ? "unknown" : kind }, before, after);
    const files = old && current ? between(old.entries, current.entries) : [];
    const prefix = current?.path.replace(/^\.(\/|$)/, "") ?? "";
    const inFolder = (name: string): string => (prefix === "" || name === "" ? prefix + name : `${prefix}/${name}`);
    return files.length > 0 ? files.map((file) => ({ ...file, path: inFolder(file.path) })) : [shown];
  });
  const specific = distinct(all).filter(({ path }) => path !== orderPath);
  return specific.length > 0 ? specific : all;
}

/** A difference within a secret object is told as one of the whole object, since its keys may be the secrets. */
function shownAs({ path, kind }: Difference, before: Fingerprint, after: Fingerprint): Difference {
  const has = ({ digests }: Fingerprint, outer: string): boolean =>
    Object.keys(digests).some((each) => isWithin(each, outer));
  // A seal of format 1 does not say what was secret, so an object that has lost all its keys counts as one that was.
  const parent = path.replace(/(\.[\w-]+|\["(?:[^"\\]|\\.)*"\])$/, "");
  const keepsKeys = Object.keys(after.digests).some((each) => each !== parent && isWithin(each, parent));
  const emptied = !before.extraDigests && parent !== "inputs" && parent !== path && !keepsKeys ? [parent] : [];
  const [outer] = [...(before.secretPaths ?? []), ...(after.secretPaths ?? []), ...emptied]
    .filter((each) => isWithin(path, each) && path[each.length] !== " ")
    .sort((a, b) => a.length - b.length);
  if (outer === undefined) return { path, kind };
  if (kind === "unknown" || own(after.digests, outer) === unknownDigest) return { path: outer, kind: "unknown" };
  return { path: outer, kind: !has(before, outer) ? "added" : has(after, outer) ? "changed" : "removed" };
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
