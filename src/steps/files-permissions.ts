// The mode that a copy of a file gets. A checkout's modes mostly tell of a umask, so only what is private is carried over.
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import type { Entry } from "./files-scan";

export interface Permissions {
  mode: number;
  /** Other users must not be able to read it. */
  isPrivate: boolean;
}

const secretNames =
  /^(\.env(\..+)?|\.(envrc|netrc|pgpass|npmrc|pypirc|git-credentials|my\.cnf)|.+\.tfstate(\.backup)?)$/;
const samples = /(^|\.)(example|sample|template|dist)(\.|$)/;
const keyNames = /^id_|[._-]key$|\.pem$/;
const privateKey = /^-----BEGIN [A-Z ]*PRIVATE KEY-----/m;

/** Whether a file is private by its kind, whatever its mode. */
export function holdsSecrets(path: string, content: () => string): boolean {
  const name = posix.basename(path);
  return (secretNames.test(name) && !samples.test(name)) || (keyNames.test(name) && privateKey.test(content()));
}

/** By name. `entries` has each folder before what it holds. */
export function permissionsOf(entries: readonly Entry[]): Map<string, Permissions> {
  // What anyone may read of an ordinary file here. A home page is made to be read, so it shows a stricter build too.
  const pages = entries.filter(({ name, type }) => posix.basename(name) === "index.html" && type !== "link");
  const usual = 0o044 & ~process.umask() & (pages.reduce((bits, { mode }) => bits | mode, 0) || 0o044);
  const all = new Map<string, Permissions>();
  for (const { name, type, mode, size, source } of entries) {
    const isFile = type === "file" || type === "executable";
    const isWithin = all.get(posix.dirname(name))?.isPrivate === true;
    const isClosed = (mode & 0o004) === 0 && (mode & usual) !== usual;
    const content = (): string => (size < 1e6 ? readFileSync(source, "latin1") : "");
    const isSecret = isFile && (name.endsWith(".env") || holdsSecrets(name, content));
    const isPrivate = type !== "link" && (isWithin || isClosed || isSecret);
    // A file such as 640 was opened to its group on purpose.
    const readers = isPrivate ? (isClosed && mode & 0o040 ? 0o750 : 0o700) : 0o777;
    all.set(name, { mode: (type === "file" ? 0o644 : 0o755) & readers, isPrivate });
  }
  return all;
}
