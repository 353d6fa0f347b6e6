import { posix } from "node:path";
import type { Writable } from "node:stream";
import { ChangeoverError } from "../../core/errors";
import type { ActionContext } from "../../steps/action";
import { type Entry, entriesOf, type Files } from "../../steps/files";
import { fields, flag, optional, source } from "../arguments";
import { builtIn } from "../built-in";
import { send } from "../process";
import { archive } from "./archive";
import { type Connection, connection } from "./connection";
import { besideFile, chown, destination, type PlacementOptions, placementRules, stage } from "./destination";
import { remotely, remotePath } from "./remote";

export interface UploadOptions extends PlacementOptions {
  /** Removes whatever else the destination holds. Refused for a home or a system folder. */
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

const systemFolders = `/ /bin /boot /dev /etc /etc/ssh /home /lib /lib64 /media /mnt /opt /proc /root /run /sbin /srv
  /sys /tmp /usr /usr/bin /usr/lib /usr/lib64 /usr/local /usr/local/bin /usr/sbin /usr/share /var /var/lib /var/log
  /var/tmp /Users`.split(/\s+/);

// Asked of the real path, so that a link or ".." cannot hide what it is.
const refuseToEmpty = `
real=$(cd -P "$dest" && pwd -P)
case $real in //|${systemFolders.join("|")}) kept=1;; /home/*/*) kept=;; /home/*) kept=1;; *) kept=;; esac
case $(cd -P ~ 2>/dev/null && pwd -P)/ in "$real"/*) kept=1;; esac
if [ -n "$kept" ] || [ -e "$real/.ssh" ]; then
  echo "$real is a home or a system folder, so { delete: true } is refused. Upload to a folder inside it." >&2; exit 1
fi`;

// Unlike rm -r, it does not enter another file system that is mounted inside.
const empty = `(
  cd "$dest"
  others() { find . -xdev -depth -mindepth 1 ! -path "./\${stage##*/}*" "$@" {} +; }
  others ! -type d -exec rm -f
  others -type d -exec rmdir
)`;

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
    const bytes = entries.reduce((sum, entry) => sum + entry.size, 0);
    const feed = (input: Writable): Promise<void> => stream(entries, bytes, input, context);
    const code = receiver(args, entries);
    await remotely(args.connection, { what: "The upload", code, feed, sudo: args.options?.sudo }, context);
    const files = entries.filter((entry) => entry.type !== "folder").length;
    context.log(`Uploaded ${files} ${files === 1 ? "file" : "files"} (${bytes} bytes) to ${args.path}.\n`);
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
  if ([...systemFolders, ".", "~"].includes(posix.normalize(path).replace(/(?<=.)\/$/, ""))) {
    throw new ChangeoverError(`ssh.upload will not delete what ${path} holds: it is a home or a system folder.`, {
      fix: "Upload to a folder inside it, or leave the delete option out.",
    });
  }
}

/** Shell code that unpacks the archive beside the destination, and moves it in only once it is complete. */
function receiver({ files, path, options }: Args, entries: Entry[]): string {
  const unpack = `${stage}
tar -xomf - -C "$stage"
[ -e "$stage/complete" ] || { echo "The upload was cut short." >&2; exit 1; }
${chown(options?.owner, '"$stage/files"')}`;
  if (files.type === "file") {
    const name = entries[0]?.name ?? "";
    const dest = remotePath(/(^~|\/)$/.test(path) ? `${path.replace(/\/$/, "")}/${name}` : path);
    return `set -e; dest=${dest}${besideFile}${unpack}\nmv -f "$stage/files"/${remotePath(`./${name}`)} "$dest"`;
  }
  return `set -e; dest=${remotePath(path.replace(/(?<=[^/])\/+$/, ""))}${merge}
if [ -d "$dest" ]; then
  near=$dest ${options?.delete ? refuseToEmpty : ""}
elif [ -e "$dest" ] || [ -L "$dest" ]; then
  echo "$dest is there already, and is not a folder." >&2; exit 1
else
  near=\${dest%/*}/
fi${unpack}
[ -d "$dest" ] || { mv "$stage/files" "$dest"; exit; }
${options?.delete ? empty : ""}
merge "$stage/files" "$dest"`;
}

async function stream(entries: Entry[], total: number, input: Writable, context: ActionContext): Promise<void> {
  let reported = Date.now();
  for (const { data, sent } of archive(entries)) {
    if (!(await send(input, data))) return;
    if (Date.now() - reported < 250) continue;
    reported = Date.now();
    context.progress(`${Math.round(sent / 1e6)} of ${Math.round(total / 1e6)} MB`);
  }
}
