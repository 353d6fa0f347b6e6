import type { Writable } from "node:stream";
import { ChangeoverError } from "../../core/errors";
import {
  type Entry,
  entriesOf,
  type Files,
  holdsSecrets,
  ignoredBy,
  type Permissions,
  permissionsOf,
} from "../../steps/files";
import { fields, flag, optional, source } from "../arguments";
import { builtIn } from "../built-in";
import { send } from "../process";
import { archive, type Contents } from "./archive";
import { type Connection, connection } from "./connection";
import {
  attributesFor,
  besideFile,
  chown,
  destination,
  isHomeOrSystem,
  type PlacementOptions,
  placementRules,
  refuseToEmpty,
  stage,
} from "./destination";
import { type Existing, readListing, statArguments } from "./existing";
import { remotePath } from "./remote";
import { onServer, type Server } from "./server";
import { Batches, inheriting, pathList, removalsIn, removing } from "./upload-changes";
import { checkLinks, leadsNowhere, type OutwardLink, outwardLinks } from "./upload-links";
import { folderMark, UploadRecord } from "./upload-record";

export interface UploadOptions extends PlacementOptions {
  /** Removes whatever else the destination holds, but for what `ignore` names. Refused for a home or a system folder. */
  delete?: boolean;
}

export interface UploadResult {
  files: number;
  bytes: number;
}

interface Args {
  connection: Connection;
  files: Files;
  path: string;
  options?: UploadOptions;
}

type Source = Omit<Contents, "extras">;

// Moves what $1 holds into $2. A folder that is already there keeps its owner and mode.
const merge = `
merge() {
  for from in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    to=$2/\${from##*/}
    if [ -d "$from" ] && [ ! -L "$from" ]; then
      if [ -d "$to" ]; then (merge "$from" "$to"); rmdir "$from"
      elif [ -e "$to" ] || [ -L "$to" ]; then rm -f "$to"; fi
    fi
  done
  find "$1" -mindepth 1 -maxdepth 1 -exec sh -c 'exec mv -f "$@" "$0/"' "$2" {} +
}`;

export const upload = builtIn<Args, UploadResult>("ssh.upload", {
  rules: {
    connection,
    files: source,
    path: destination,
    options: optional(fields({}, { ...placementRules, delete: flag })),
  },
  fingerprint: ({ connection, files, path, options }) => ({
    host: connection.host,
    files,
    path,
    owner: options?.owner,
    delete: options?.delete,
    sudo: options?.sudo,
  }),
  async run(args, context) {
    checkDeletion(args);
    const entries = entriesOf(args.files);
    const contents = { entries, permissions: permissionsOf(entries) };
    const hidden = entries.filter(({ name, type }) => type !== "folder" && contents.permissions.get(name)?.isPrivate);
    refuseToServe(hidden, entries, args);
    const put = args.files.type === "file" ? putFile : putFolder;
    await onServer(args.connection, context, (server) => put(server, args, contents));
    const bytes = sizeOf(entries);
    const files = entries.filter((entry) => entry.type !== "folder").length;
    context.log(`Uploaded ${files} ${files === 1 ? "file" : "files"} (${bytes} bytes) to ${args.path}.\n`);
    if (hidden.length > 0) context.log(`Other users cannot read ${someOf(hidden.map(({ name }) => name))}.\n`);
    return { files, bytes };
  },
});

/** Refuses what can be seen to be wrong without the server. It passes over Outputs. */
export function checkDeletion({ files, path, options }: Omit<Args, "connection">): void {
  if (options?.delete !== true) return;
  if (files.type === "file") {
    throw new ChangeoverError("ssh.upload's delete option is for folders.", { fix: "Leave it out for a single file." });
  }
  if (typeof path !== "string") return;
  if (isHomeOrSystem(path)) {
    throw new ChangeoverError(`ssh.upload will not delete what ${path} holds: it is a home or a system folder.`, {
      fix: "Upload to a folder inside it, or leave the delete option out.",
    });
  }
}

/** A mode cannot keep a file from the web server that owns it. PHP is run and not sent. */
function refuseToServe(hidden: Entry[], entries: Entry[], { connection, options }: Args): void {
  const owner = options?.owner ?? (options?.sudo ? String(options.sudo) : connection.user);
  if (!/^(www-data|_?www|nginx|apache|httpd?|caddy|lighttpd)(:|$)/.test(owner ?? "")) return;
  const sites = entries.flatMap(({ name }) => /^(.*\/|)index\.(html|php)$/s.exec(name)?.[1] ?? []);
  const served = hidden.find(({ name }) => !name.endsWith(".php") && sites.some((site) => name.startsWith(site)));
  if (!served) return;
  throw new ChangeoverError(`${served.name} is private, and ${owner} would serve it with the site around it.`, {
    fix: `Leave it out with { ignore: [${JSON.stringify(served.name)}] }. If the server needs it, upload it in a step of its own.`,
  });
}

/** Shell code that unpacks the archive beside the destination, and goes on only if it is complete. */
const unpack = `${stage}
tar -xomf - -C "$stage"
[ -e "$stage/complete" ] || { echo "The upload was cut short." >&2; exit 1; }`;

async function putFile(server: Server, { path, options }: Args, contents: Source): Promise<void> {
  const name = contents.entries[0]?.name ?? "";
  const dest = remotePath(/(^~|\/)$/.test(path) ? `${path.replace(/\/$/, "")}/${name}` : path);
  const file = `"$stage/files"/${remotePath(`./${name}`)}`;
  const own = contents.permissions.get(name) as Permissions;
  const permissions = !own.isPrivate && holdsSecrets(path, () => "") ? { mode: 0o600, isPrivate: true } : own;
  const attributes = await attributesFor(server, { dest, file }, permissions, options ?? {});
  const code = `set -e; dest=${dest}${besideFile}${unpack}\n${attributes}\nmv -f ${file} "$dest"`;
  const feed = (input: Writable): Promise<void> => stream({ ...contents, extras: {} }, input, server);
  await server.run({ what: "The upload", code, feed, sudo: options?.sudo });
}

async function putFolder(server: Server, args: Args, contents: Source): Promise<void> {
  const { files, options } = args;
  const { entries, permissions } = contents;
  const path = args.path.replace(/(?<=[^/])\/+$/, "");
  const deletes = options?.delete === true;
  const record = new UploadRecord(server, files.path, path);
  const earlier = await record.read();
  const links = outwardLinks(entries, path);
  const names = new Set([...entries.map(({ name }) => name), ...earlier.keys()]);
  const existing = await lookAt(server, { ...args, path }, [...names], links);
  const situation = { entries, existing, earlier, ignores: ignoredBy(files), deletes };
  const { removed, changed } = removalsIn(situation);
  const orphan = links.find(({ target }) => removed.has(target));
  if (orphan) throw new Error(leadsNowhere(orphan));

  const batches = new Batches();
  const code = `set -e; dest=${remotePath(path)}${merge}
if [ -d "$dest" ]; then near=$dest; else near=\${dest%/*}/; fi${unpack}
lists=$(cd "$stage" && pwd)
${chown(options?.owner, '"$stage/files"')}
(
  cd "$stage/files"
  ${inheriting(situation, permissions, options?.owner, batches)}
  ${statArguments}
  find . -mindepth 1 -exec stat "$@" {} +
)
[ -d "$dest" ] || { mv "$stage/files" "$dest"; exit; }
(
  cd "$dest"
  ${removing([...removed.values()], deletes, batches)}
)
merge "$stage/files" "$dest"`;
  const feed = (input: Writable): Promise<void> => stream({ ...contents, extras: batches.lists }, input, server);
  const placed = readListing(await server.ask({ what: "The upload", code, feed, sudo: options?.sudo }));

  const isOurs = (name: string): boolean => !existing.has(name) || earlier.has(name) || removed.has(name);
  const noted = [...placed].filter(([name, { type }]) => type !== "folder" || isOurs(name));
  await record.write(
    new Map(noted.map(([name, { type, signature }]) => [name, type === "folder" ? folderMark : signature])),
  );
  const gone = [...removed].filter(([, { type }]) => type !== "folder").map(([name]) => name);
  if (gone.length > 0) server.context.log(`Removed ${someOf(gone)}.\n`);
  if (changed.length > 0) server.context.log(`Kept ${someOf(changed)}, changed on the server since it was uploaded.\n`);
}

/** What the destination has of these names, or all that it has if the rest is to be deleted. It changes nothing. */
async function lookAt(
  server: Server,
  { path, options }: Args,
  names: string[],
  links: OutwardLink[],
): Promise<Map<string, Existing>> {
  const list = options?.delete ? 'find . -xdev -mindepth 1 -exec stat "$@" {} +' : 'xargs -0 stat "$@"';
  const code = `dest=${remotePath(path)}
${checkLinks(links, path)}
if [ ! -d "$dest" ]; then
  [ ! -e "$dest" ] && [ ! -L "$dest" ] || { echo "$dest is there already, and is not a folder." >&2; exit 1; }
  exit 0
fi${options?.delete ? refuseToEmpty("{ delete: true } is refused. Upload to a folder inside it.") : ""}
${statArguments}
cd "$dest" 2>/dev/null && ${list} 2>/dev/null || :`;
  const input = pathList(options?.delete ? [] : names.map((name) => Buffer.from(`./${name}`)));
  return readListing(
    await server.ask({ what: "The upload", code, feed: (to) => send(to, input), isPlain: true, sudo: options?.sudo }),
  );
}

async function stream(contents: Contents, input: Writable, { context }: Server): Promise<void> {
  const total = sizeOf(contents.entries);
  const batch: Buffer[] = [];
  let [read, sent, reported] = [0, 0, Date.now()];
  for await (const chunk of await archive(contents)) {
    batch.push(chunk);
    read += chunk.length;
    // A small file is three pieces, and a write for each would take longer than the transfer.
    if (read - sent < 64 * 1024) continue;
    if (!(await send(input, batch.length === 1 ? (batch.pop() as Buffer) : Buffer.concat(batch.splice(0))))) return;
    sent = read;
    if (Date.now() - reported < 250) continue;
    reported = Date.now();
    context.progress(`${Math.round(Math.min(sent, total) / 1e6)} of ${Math.round(total / 1e6)} MB`);
  }
  await send(input, Buffer.concat(batch));
}

function sizeOf(entries: readonly Entry[]): number {
  return entries.reduce((sum, entry) => sum + entry.size, 0);
}

function someOf(names: string[]): string {
  return names.slice(0, 10).join(", ") + (names.length > 10 ? ` and ${names.length - 10} more` : "");
}
