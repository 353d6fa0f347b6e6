import { posix } from "node:path";
import type { Permissions } from "../../steps/files";
import { quote } from "../../system/shell";
import { all, filled, matching, must } from "../arguments";
import { type SudoOption, sudo } from "./connection";
import { cannotKeepOwner, inherited, readListing, statArguments } from "./existing";
import type { Server } from "./server";

export interface PlacementOptions extends SudoOption {
  /** "user" or "user:group". Defaults to the owner of a file that is replaced, or else to the user who writes. */
  owner?: string;
}

export const placementRules = { sudo, owner: matching('"user" or "user:group"', /^\w[\w.-]*(:[\w.-]*)?$/) };

export const destination = all(
  filled,
  must("a path that is absolute, or starts at the login's home", (value) => !/^(~[^/]|[a-z]:\\)/i.test(String(value))),
);

const systemFolders = `/ /bin /boot /dev /etc /etc/ssh /home /lib /lib64 /media /mnt /opt /proc /root /run /sbin /srv
/sys /tmp /usr /usr/bin /usr/lib /usr/lib64 /usr/local /usr/local/bin /usr/sbin /usr/share /var /var/lib /var/log
/var/tmp /Users`.split(/\s+/);

/** Whether the path alone shows that its folder must never be emptied. */
export function isHomeOrSystem(path: string): boolean {
  return [...systemFolders, ".", "~"].includes(posix.normalize(path).replace(/(?<=.)\/$/, ""));
}

/** Shell code that asks the same of the real path of `$dest`, so that a link or ".." cannot hide what it is. */
export function refuseToEmpty(consequence: string): string {
  return `
real=$(cd -P "$dest" && pwd -P)
case $real in //|${systemFolders.join("|")}) kept=1;; /home/*/*) kept=;; /home/*) kept=1;; *) kept=;; esac
case $(cd -P ~ 2>/dev/null && pwd -P)/ in "$real"/*) kept=1;; esac
if [ -n "$kept" ] || [ -e "$real/.ssh" ]; then
  echo "$real is a home or a system folder, so ${consequence}" >&2; exit 1
fi`;
}

/**
 * Shell code that makes a private folder `$stage` in `$near`, and removes it at the end. What is written there is on
 * the destination's file system, so a rename puts it in place whole.
 */
export const stage = `
umask 022; export LC_ALL=C
# Under sudo, the login's home may be closed to this user, and find will not start there.
case $near in /*) cd /; esac
mkdir -p "$near"
[ -w "$near" ] || { echo "$(id -un) may not write to $near. Pass { sudo: true }." >&2; exit 1; }
stage=$(mktemp -d "$near/.changeover-XXXXXX")
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP PIPE TERM`;

/** Shell code that refuses to put a file where `$dest` is a folder, and sets `$near` to its parent. */
export const besideFile = `
[ ! -d "$dest" ] || { echo "$dest is a folder. Give the file's whole path." >&2; exit 1; }
near=\${dest%/*}/`;

export function chown(owner: string | undefined, path: string): string {
  return owner ? `chown -hR ${quote(owner)} ${path}` : "";
}

/** Shell code that gives the staged `file` its owner and mode: those of the file at `dest`, if there is one. */
export async function attributesFor(
  server: Server,
  paths: { dest: string; file: string },
  fresh: Permissions,
  options: PlacementOptions & { mode?: string } = {},
): Promise<string> {
  const code = `${statArguments}\n[ ! -f ${paths.dest} ] || stat -L "$@" ${paths.dest}`;
  const [old] = readListing(
    await server.ask({ what: "The look at the destination", code, sudo: options.sudo, isPlain: true }),
  ).values();
  const kept = old && inherited(old, fresh, options.owner);
  return [
    chown(options.owner, paths.file),
    kept?.chown ? `chown ${kept.chown} ${paths.file} || ${cannotKeepOwner}` : "",
    `chmod ${options.mode ?? kept?.chmod ?? fresh.mode.toString(8)} ${paths.file}`,
  ].join("\n");
}
