// Decides what an upload removes from its destination, and which of its files take over another's owner and mode.
import { posix } from "node:path";
import type { Entry, Permissions } from "../../steps/files";
import { cannotKeepOwner, type Existing, inherited } from "./existing";
import { folderMark, type Uploaded } from "./upload-record";

export interface Situation {
  entries: readonly Entry[];
  existing: Map<string, Existing>;
  earlier: Uploaded;
  ignores(name: string): boolean;
  /** The delete option. */
  deletes: boolean;
}

/** Shell commands with their lists of paths. The lists travel in the archive, since they may be of any length. */
export class Batches {
  readonly lists: Record<string, Buffer> = {};

  /** Shell code that runs `command` on the paths, in the current folder. */
  of(command: string, paths: Buffer[]): string {
    if (paths.length === 0) return ":";
    const name = `list-${Object.keys(this.lists).length}`;
    this.lists[name] = pathList(paths);
    return `xargs -0 ${command} <"$lists/${name}"`;
  }
}

export function pathList(paths: Buffer[]): Buffer {
  const end = Buffer.alloc(1);
  return Buffer.concat(paths.flatMap((path) => [path, end]));
}

/** What goes, and which files of an earlier upload stay because something else has written to them since. */
export function removalsIn({ entries, existing, earlier, ignores, deletes }: Situation): {
  removed: Map<string, Existing>;
  changed: string[];
} {
  const isFolder = new Map(entries.map(({ name, type }) => [name, type === "folder"]));
  const removed = new Map<string, Existing>();
  const changed: string[] = [];
  const staying: string[] = [];
  for (const [name, old] of existing) {
    const wasFolder = old.type === "folder";
    if (isFolder.get(name) === wasFolder) continue;
    const isOurs = earlier.get(name) === (wasFolder ? folderMark : old.signature);
    if (ignores(wasFolder ? `${name}/` : name) || (old.type === "other" && ignores(`${name}/`))) staying.push(name);
    else if (deletes || isOurs) removed.set(name, old);
    else if (earlier.has(name) && !isFolder.has(name)) changed.push(name);
  }
  for (const name of staying) for (let up = name; up !== "."; up = posix.dirname(up)) removed.delete(up);
  return { removed, changed };
}

/** Shell code for the destination. Unlike rm -r, it leaves a folder that holds something unlisted, such as a mount. */
export function removing(removed: Existing[], deletes: boolean, batches: Batches): string {
  const paths = (folders: boolean): Buffer[] =>
    removed.filter(({ type }) => (type === "folder") === folders).map(({ path }) => path);
  const deepestFirst = paths(true).sort((a, b) => b.length - a.length);
  return `${batches.of("rm -f", paths(false))}\n${batches.of("rmdir", deepestFirst)}${deletes ? "" : " 2>/dev/null || :"}`;
}

/** Shell code for the staged files. chown clears the setuid bit, so chmod comes second. */
export function inheriting(
  { entries, existing }: Situation,
  permissions: Map<string, Permissions>,
  owner: string | undefined,
  batches: Batches,
): string {
  const groups = { chown: new Map<string, Buffer[]>(), chmod: new Map<string, Buffer[]>() };
  for (const { name, type } of entries) {
    const old = existing.get(name);
    if (old?.type !== "file" || type === "folder" || type === "link") continue;
    const kept = inherited(old, permissions.get(name) as Permissions, owner);
    for (const command of ["chown", "chmod"] as const) {
      const argument = kept[command];
      if (argument === undefined) continue;
      if (!groups[command].has(argument)) groups[command].set(argument, []);
      groups[command].get(argument)?.push(old.path);
    }
  }
  return [
    ...[...groups.chown].map(([argument, paths]) => `${batches.of(`chown ${argument}`, paths)} || ${cannotKeepOwner}`),
    ...[...groups.chmod].map(([argument, paths]) => batches.of(`chmod ${argument}`, paths)),
  ].join("\n");
}
