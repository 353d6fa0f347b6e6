import { statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";
import { digestOf, type Entry, scan } from "./files-scan";

export { holdsSecrets, type Permissions, permissionsOf } from "./files-permissions";
export { type Entry, ignoredBy, isUnchanged } from "./files-scan";

export interface FilesOptions {
  /** What to leave out, as lines of a .gitignore. `.git`, `.DS_Store` and `Thumbs.db` always are, unless negated. */
  ignore?: readonly string[];
  /** Which files are executable, in the same syntax, whatever the file system says. For checkouts made on Windows. */
  executable?: readonly string[];
}

/** A local folder or file, and a digest of what it held when the program ran. */
export interface Files extends Readonly<FilesOptions> {
  readonly kind: "changeover:files";
  /** Relative to the program's folder, unless it was given as an absolute path outside it. */
  readonly path: string;
  readonly type: "folder" | "file";
  /** Covers names, bytes, executable bits, link targets and empty folders. */
  readonly digest: string;
  /**
   * Short digests that let a plan say what changed. A name that ends in "/" stands for a whole folder,
   * and "*" for the names that did not fit. A single file has none.
   */
  readonly entries: Readonly<Record<string, string>>;
}

const mostEntries = 200;

/** Describes a folder or a file, for an upload or as a unit's input. A change to its content builds a new generation. */
export function files(location: string, options: FilesOptions = {}): Files {
  checkArguments(location, options);
  const root = locate(location);
  const type = statSync(root).isDirectory() ? "folder" : "file";
  const entries = scan(root, options);
  return {
    kind: "changeover:files",
    path: portablePath(path.isAbsolute(location) || location.startsWith("~/") ? root : path.relative(".", root)),
    type,
    digest: digestOf(entries),
    entries: type === "folder" ? summarize(entries) : {},
    ...(options.ignore && { ignore: [...options.ignore] }),
    ...(options.executable && { executable: [...options.executable] }),
  };
}

export function isFiles(value: unknown): value is Files {
  return typeof value === "object" && value !== null && "kind" in value && value.kind === "changeover:files";
}

/** Lists what `source` describes, and refuses if that is no longer what is on disk. */
export function entriesOf(source: Files): Entry[] {
  const entries = scan(locate(source.path), source);
  if (digestOf(entries) !== source.digest) throw changedSincePlan(source.path);
  return entries;
}

export function changedSincePlan(name: string): ChangeoverError {
  return new ChangeoverError(`${name} has changed since this step was planned, so it was not used.`, {
    fix: "Let whatever writes there finish, then run the command again. Build files before files() reads them.",
    exitCode: 1,
  });
}

/** The same text in every checkout, for a relative path or one under the program's folder. */
export function portablePath(location: string): string {
  const relative = path.relative(".", location);
  const outside = path.isAbsolute(relative) || relative.split(path.sep)[0] === "..";
  return (outside && path.isAbsolute(location) ? location : relative || ".").replaceAll(path.sep, "/");
}

function checkArguments(location: unknown, options: FilesOptions): void {
  const fix = 'Call it as files("./site", { ignore: ["*.log"] }). It reads the disk at once, so it takes no Outputs.';
  if (typeof location !== "string" || location === "") throw new ChangeoverError("files() needs a path.", { fix });
  if (typeof options !== "object" || options === null) {
    throw new ChangeoverError("The options of files() must be an object.", { fix });
  }
  for (const [name, value] of Object.entries(options)) {
    if (name !== "ignore" && name !== "executable") {
      throw new ChangeoverError(`files() has no option "${name}".`, { fix: "It has ignore and executable." });
    }
    if (value !== undefined && !(Array.isArray(value) && value.every((item) => typeof item === "string"))) {
      throw new ChangeoverError(`The ${name} option of files() must be a list of patterns.`, { fix });
    }
  }
}

function locate(location: string): string {
  const given = location.startsWith("~/") ? path.join(homedir(), location.slice(2)) : location;
  for (const spelling of [given, given.replaceAll("\\", "/"), given.normalize("NFC"), given.normalize("NFD")]) {
    try {
      statSync(spelling);
      return path.resolve(spelling);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EACCES") continue;
      throw new ChangeoverError(`This user may not read ${path.resolve(spelling)}.`, { fix: "Make it readable." });
    }
  }
  throw new ChangeoverError(`There is no file or folder at ${path.resolve(given)}.`, {
    fix: `Create it, or correct the path "${location}". A relative path starts at the program's folder.`,
  });
}

/** Names files at the greatest depth that fits, and whole folders below it. */
function summarize(entries: Entry[]): Record<string, string> {
  const leaves = entries.filter(
    (entry, index) => entry.type !== "folder" || !entries[index + 1]?.name.startsWith(`${entry.name}/`),
  );
  let groups = group(leaves, 1);
  for (let depth = 2; groups.length <= mostEntries && groups.some(([name]) => name.endsWith("/")); depth++) {
    const deeper = group(leaves, depth);
    if (deeper.length > mostEntries || deeper.every(([name], index) => name === groups[index]?.[0])) break;
    groups = deeper;
  }
  if (groups.length > mostEntries) groups.push(["*", groups.splice(mostEntries - 1).flatMap(([, rest]) => rest)]);
  return Object.fromEntries(groups.map(([name, members]) => [name, digestOf(members).slice(0, 8)]));
}

function group(leaves: Entry[], depth: number): [string, Entry[]][] {
  const groups: [string, Entry[]][] = [];
  for (const leaf of leaves) {
    const parts = leaf.name.split("/");
    const name = parts.slice(0, depth).join("/") + (parts.length > depth || leaf.type === "folder" ? "/" : "");
    const last = groups.at(-1);
    if (last?.[0] === name) last[1].push(leaf);
    else groups.push([name, [leaf]]);
  }
  return groups;
}
