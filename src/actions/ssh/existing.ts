// What a destination holds before it is written to, and what a file that is replaced hands on to the new one.
import type { Permissions } from "../../steps/files";

export interface Existing {
  /** The path's own bytes, which need not be UTF-8. */
  path: Buffer;
  type: "file" | "folder" | "other";
  mode: number;
  user: string;
  group: string;
  /** Its size and time, which change when anything writes to it. */
  signature: string;
}

/** Shell code after which `stat "$@" PATH…` prints what `readListing` reads. No path has "//" after a line's end. */
export const statArguments = `export TZ=UTC0 LC_ALL=C
if stat -c %s / >/dev/null 2>&1; then set -- -c '//%f %u %g %s %y|%n'; else set -- -f '//%Xp %u %g %z %Fm|%N'; fi`;

/** By path, without a leading "./". */
export function readListing(listing: Buffer): Map<string, Existing> {
  const found = new Map<string, Existing>();
  for (const record of `\n${listing.toString("latin1").slice(0, -1)}`.split("\n//")) {
    const [, bits, user = "", group = "", signature = "", name = ""] =
      /^(\w+) (\d+) (\d+) ([^|]*)\|(.*)/s.exec(record) ?? [];
    if (!bits) continue;
    const mode = Number.parseInt(bits, 16);
    const path = Buffer.from(name, "latin1");
    const type = ({ 4: "folder", 8: "file" } as const)[mode >> 12] ?? "other";
    found.set(path.toString().replace(/^\.\//, ""), { path, type, mode: mode & 0o7777, user, group, signature });
  }
  return found;
}

/** The arguments of chown and chmod that make a new file like the one that it replaces. `owner` is the user's choice. */
export function inherited(
  old: Existing,
  fresh: Permissions,
  owner: string | undefined,
): { chown?: string; chmod: string } {
  // Where anyone could read the file, its group's bits were no choice either.
  let mode = fresh.isPrivate && old.mode & 0o004 ? old.mode & ~0o077 : old.mode;
  if (fresh.mode & 0o100 && !(mode & 0o111)) mode |= (mode & 0o444) >> 2;
  const chmod = mode.toString(8);
  return owner?.includes(":") ? { chmod } : { chown: `${owner ? "" : old.user}:${old.group}`, chmod };
}

export const cannotKeepOwner = `{ echo "$(id -un) may not give the new file the owner of the one that it replaces. Pass { sudo: true }, or the owner option." >&2; exit 1; }`;
