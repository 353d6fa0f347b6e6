// The receiving side of ssh.copy: a whole copy is unpacked beside the destination, and then takes its place.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { Writable } from "node:stream";
import { quote } from "../../system/shell";
import { refuseToEmpty } from "./destination";
import { statArguments } from "./existing";
import { remotePath } from "./remote";
import type { Server } from "./server";

/** The server that a copy came from: the name of its pin, and its keys as lines of a known_hosts file. */
export interface Origin {
  name: string;
  keys?: string | undefined;
}

/** A copy that the same step has made before. `isInUse`: it has been written to since. */
export interface EarlierCopy {
  origin: Origin;
  isInUse: boolean;
}

// A mount in the destination would move with it, and be emptied along with the former content.
const refuseMounts = String.raw`
[ ! -r /proc/mounts ] || sed 's/\\/\\0/g' /proc/mounts | while read -r _ point _; do
  case $(printf %b "$point/") in "$dest"/*)
    echo "$dest is or holds a mount point, which cannot be replaced whole. Copy to a folder inside the mount." >&2; exit 1
  esac
done`;

// A checksum of the names, owners, modes, sizes and times in a folder, which any write changes.
const signature = `signature() (
  ${statArguments.replaceAll("\n", "\n  ")}
  cd "$folder" && find . -mindepth 1 -exec stat "$@" {} + | sort | { md5sum 2>/dev/null || cksum; }
)
remove() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }; }`;

const records = "~/.local/state/changeover/copies";

export class CopyTarget {
  /** Shell code that sets `$dest` to the real path, `$stage` to a name beside it, and `$record` to the last copy's note. */
  private readonly preamble: string;
  private readonly step: string;

  constructor(
    private readonly server: Server,
    path: string,
    private readonly sudo: boolean | undefined,
  ) {
    const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);
    const dest = remotePath(path.replace(/(?<=[^/])\/+$/, ""));
    const id = digest(posix.normalize(dest));
    this.step = digest(server.context.idempotencyKey);
    this.preamble = `set -e; umask 022; dest=${dest}
mkdir -p "\${dest%/*}/"
if [ -d "$dest" ]; then
  ${refuseToEmpty("a copy may not replace it. Copy to a folder inside it.")}
  cd -P "$dest"; dest=$PWD
elif [ -e "$dest" ] || [ -L "$dest" ]; then
  echo "$dest is there already, and is not a folder." >&2; exit 1
else
  cd -P "\${dest%/*}/"; dest=\${PWD%/}/\${dest##*/}
fi
cd /
near=\${dest%/*}/; stage=$near.changeover-copy-${id}; record=${records}/${id}
${signature}
noted() { [ -d "$dest" ] && [ "$(sed -n 2p "$record" 2>/dev/null)" = "$(folder=$dest signature)" ]; }`;
  }

  /** Refuses a destination that a copy cannot replace. */
  async look(): Promise<EarlierCopy | undefined> {
    const code = `${this.preamble}${refuseMounts}
[ -w "$near" ] || { echo "$(id -un) may not write to $near. Pass { sudo: true }." >&2; exit 1; }
[ -d "$dest" ] && [ "$(sed 1q "$record" 2>/dev/null)" = ${this.step} ] || exit 0
sed -n 3p "$record"
noted || printf changed`;
    const answer = await this.server.ask({ what: "The copy", code, sudo: this.sudo, isPlain: true });
    const [origin, changed] = String(answer).split("\n");
    return origin ? { origin: JSON.parse(origin), isInUse: changed === "changed" } : undefined;
  }

  /** Unpacks the archive that `feed` writes. tar would give the files of an unknown name to whoever has its number here. */
  async receive(owners: [user: string, group: string][], feed: (input: Writable) => Promise<void>): Promise<void> {
    const code = `${this.preamble}
missing() { echo "The files belong to the $1 $2, which this server lacks. Create it before the copy." >&2; exit 1; }
owner() {
  if [ "$(id -u)" != 0 ]; then
    [ "$1:$2" != "$(id -un):$(id -gn)" ] || return 0
    echo "$(id -un) may not give files to $1:$2. Pass { sudo: true }." >&2; exit 1
  fi
  case $1 in UNKNOWN | [0-9]*) ;; *) id -u "$1" >/dev/null 2>&1 || missing user "$1";; esac
  case $2 in UNKNOWN | [0-9]*) ;; *) chgrp "$2" "$stage" 2>/dev/null || missing group "$2";; esac
}
remove "$stage"; mkdir -m 700 "$stage"; mkdir "$stage/folder"
trap '[ $? = 0 ] || remove "$stage"' EXIT
trap 'exit 1' HUP PIPE TERM
${owners.map((names) => `owner ${names.map(quote).join(" ")}`).join("\n")}
tar -xpf - -C "$stage/folder"
cat >/dev/null`;
    await this.server.run({ what: "The copy", code, feed, sudo: this.sudo, isPlain: true });
  }

  /** Only the sender knows whether the archive was whole, so this is a session of its own. */
  async commit(origin: Origin): Promise<void> {
    const code = `${this.preamble}
trap 'remove "$stage"' EXIT
sum=$(folder=$stage/folder signature)
sync -f "$stage" 2>/dev/null || sync
former=$stage/former
if [ -d "$dest" ] && [ -n "$(ls -A "$dest")" ] && ! noted; then
  former=$near.before-copy-$(date +%Y%m%d-%H%M%S)-$$
fi
trap '' HUP PIPE TERM
rm -f "$record"
[ ! -d "$dest" ] || mv "$dest" "$former"
mv "$stage/folder" "$dest" || { [ ! -d "$former" ] || mv "$former" "$dest"; exit 1; }
mkdir -p ${records} && printf '%s\\n' ${this.step} "$sum" ${quote(JSON.stringify(origin))} >"$record"
[ "$former" = "$stage/former" ] || printf '%s\\n' "What $dest held before is now in $former."`;
    await this.server.run({ what: "The copy", code, sudo: this.sudo, isPlain: true });
  }

  /** Removes what has arrived. If this fails too, the next try does it. */
  async abandon(): Promise<void> {
    if (!this.server.link.isOpen) return;
    const code = `${this.preamble}\nremove "$stage"`;
    await this.server.run({ what: "The copy", code, sudo: this.sudo, isPlain: true }).catch(() => {});
  }
}
