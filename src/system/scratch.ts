// Temporary folders are named after their process, so that a later run can remove what a kill left: a private key, perhaps.
import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import * as path from "node:path";
import { isRunning, pidNamespace } from "./processes";

/** Containers can share a temp folder, and one's process IDs mean nothing to another. */
function prefix(): string {
  return `changeover-${createHash("sha256").update(`${hostname()} ${pidNamespace()}`).digest("hex").slice(0, 6)}-`;
}

/** Makes a folder that only this user can read. Its name has at most 32 characters. */
export function scratchFolder(parent: string = tmpdir()): string {
  return mkdtempSync(path.join(parent, `${prefix()}${process.pid}-`));
}

/** Removes the folders of processes that are dead. */
export function sweepScratch(): void {
  const ours = prefix();
  for (const parent of new Set([tmpdir(), "/tmp"])) {
    try {
      const names = readdirSync(parent).filter((name) => name.startsWith(ours));
      for (const name of names.filter((each) => !isRunning(Number.parseInt(each.slice(ours.length), 10))))
        remove(path.join(parent, name));
    } catch {
      // This system has no such folder.
    }
  }
}

function remove(folder: string): void {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch {
    // It is another user's.
  }
}
