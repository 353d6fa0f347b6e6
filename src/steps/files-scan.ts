import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import ignore from "ignore";
import { ChangeoverError, messageOf } from "../core/errors";

export interface ScanOptions {
  ignore?: readonly string[] | undefined;
  executable?: readonly string[] | undefined;
}

type Stamp = Pick<fs.Stats, "ino" | "size" | "mtimeMs" | "ctimeMs">;

/** One file, link or folder. */
export interface Entry {
  /** Relative, with forward slashes, in Unicode's composed form. */
  name: string;
  /** Where it is on this machine. */
  source: string;
  type: "file" | "executable" | "link" | "folder";
  size: number;
  /** Its permission bits on this machine. The digest leaves them out. */
  mode: number;
  /** The hash of a file's bytes, or a link's target. */
  content: string;
  /** While this is unchanged, the file has the same bytes. Absent when it was written too lately to tell. */
  stamp?: Stamp | undefined;
}

const alwaysIgnored = [".git", ".DS_Store", "Thumbs.db"];
// The coarsest clock of a file system in use: a second write within it would leave the same times.
const clockTick = 2000;
const hashed = new Map<string, { stamp: Stamp; content: string }>();
let buffer: Buffer | undefined;

export function isUnchanged(stamp: Stamp | undefined, { ino, size, mtimeMs, ctimeMs }: fs.Stats): boolean {
  return stamp?.ino === ino && stamp.size === size && stamp.mtimeMs === mtimeMs && stamp.ctimeMs === ctimeMs;
}

/** Lists and hashes a folder or a file. Each folder comes before what it holds, in an order that no machine changes. */
export function scan(root: string, options: ScanOptions): Entry[] {
  const ignored = options.ignore?.length ? ignoredBy(options) : undefined;
  const executable = options.executable && matcher(options.executable);
  const entries: Entry[] = [];

  function add(name: string, source: string, stats: fs.Stats): void {
    const { mode } = stats;
    if (stats.isDirectory()) {
      entries.push({ name, source, type: "folder", size: 0, mode, content: "" });
      walk(`${name}/`, source);
    } else if (stats.isSymbolicLink()) {
      const content = fs.readlinkSync(source).replaceAll(path.sep, "/").normalize("NFC");
      entries.push({ name, source, type: "link", size: 0, mode, content });
    } else if (stats.isFile()) {
      const runs = executable ? executable(name) : (stats.mode & 0o100) !== 0;
      const { content, stamp } = hash(source, stats);
      entries.push({ name, source, type: runs ? "executable" : "file", size: stats.size, mode, content, stamp });
    } else {
      throw new ChangeoverError(`${source} is a socket, a pipe or a device, which cannot be copied.`, {
        fix: `Leave it out with { ignore: [${JSON.stringify(name)}] }.`,
      });
    }
  }

  function walk(prefix: string, folder: string): void {
    const children = fs
      .readdirSync(folder, { withFileTypes: true })
      .map((child) => ({ child, name: prefix + child.name.normalize("NFC") }))
      .filter(({ child, name }) =>
        ignored ? !ignored(child.isDirectory() ? `${name}/` : name) : !alwaysIgnored.includes(child.name),
      )
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    for (const [index, { child, name }] of children.entries()) {
      const source = folder + path.sep + child.name;
      if (children[index - 1]?.name === name) {
        throw new ChangeoverError(`Two names differ only in how Unicode spells them: ${source}.`, {
          fix: "Rename or delete one of them.",
        });
      }
      add(name, source, fs.lstatSync(source));
    }
  }

  try {
    const stats = fs.statSync(root);
    if (stats.isDirectory()) walk("", root);
    else add(path.basename(root).normalize("NFC"), root, stats);
  } catch (error) {
    if (ChangeoverError.is(error)) throw error;
    const garbled = messageOf(error).includes("\uFFFD");
    throw new ChangeoverError(`Cannot read all of ${root}: ${messageOf(error)}`, {
      fix: `${garbled ? "That name is not UTF-8: rename it" : "Make it readable"}, or leave it out with the ignore option.`,
    });
  }
  return entries;
}

/** Stored with generations: a change here rebuilds everyone's servers. */
export function digestOf(entries: readonly Entry[]): string {
  const listing = entries.map((entry) => `${entry.type}\0${entry.name}\0${entry.content}\0`);
  return createHash("sha256").update(listing.join("")).digest("hex");
}

/** Tests a name, which ends in "/" for a folder. */
export function ignoredBy(options: ScanOptions): (name: string) => boolean {
  return matcher([...alwaysIgnored, ...(options.ignore ?? [])]);
}

function matcher(patterns: readonly string[]): (name: string) => boolean {
  const rules = ignore({ ignorecase: false, allowRelativePaths: true });
  for (const pattern of patterns) rules.add(pattern.normalize("NFC").replace(/^(!?)\.\//, "$1/"));
  return (name) => rules.ignores(name);
}

function hash(source: string, stats: fs.Stats): Pick<Entry, "content" | "stamp"> {
  const known = hashed.get(source);
  if (known && isUnchanged(known.stamp, stats)) return known;
  const settled = Date.now() - stats.ctimeMs > clockTick;
  const digest = createHash("sha256");
  const file = fs.openSync(source, "r");
  try {
    buffer ??= Buffer.allocUnsafe(256 * 1024);
    for (let count = fs.readSync(file, buffer); count > 0; count = fs.readSync(file, buffer)) {
      digest.update(buffer.subarray(0, count));
    }
  } finally {
    fs.closeSync(file);
  }
  const content = digest.digest("hex");
  if (!settled) return { content };
  const stamp = { ino: stats.ino, size: stats.size, mtimeMs: stats.mtimeMs, ctimeMs: stats.ctimeMs };
  hashed.set(source, { stamp, content });
  return { stamp, content };
}
