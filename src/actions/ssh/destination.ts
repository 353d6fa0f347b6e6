import { all, filled, matching, must } from "../arguments";
import { quote } from "../script";
import { type SudoOption, sudo } from "./connection";

export interface PlacementOptions extends SudoOption {
  /** "user" or "user:group". Defaults to the user who writes. */
  owner?: string;
}

export const placementRules = { sudo, owner: matching('"user" or "user:group"', /^\w[\w.-]*(:[\w.-]*)?$/) };

export const destination = all(
  filled,
  must("a path that is absolute, or starts at the login's home", (value) => !/^(~[^/]|[a-z]:\\)/i.test(String(value))),
);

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
