import { createHash } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { changedSincePlan, type Entry, isUnchanged } from "../steps/files";

const chunkSize = 256 * 1024;

/** Reads one file of a plan. It throws before it ends if the bytes were not the planned ones. */
export function* plannedBytes({ source, size, content, stamp }: Entry): Generator<Buffer> {
  // A stamp proves it for the price of one fstat.
  const hash = stamp ? undefined : createHash("sha256");
  const descriptor = open(source);
  try {
    for (let left = size; left > 0; ) {
      const buffer = Buffer.allocUnsafe(Math.min(left, chunkSize));
      const chunk = buffer.subarray(0, readSync(descriptor, buffer));
      if (chunk.length === 0) throw changedSincePlan(source);
      hash?.update(chunk);
      left -= chunk.length;
      yield chunk;
    }
    if (hash ? hash.digest("hex") !== content : !isUnchanged(stamp, fstatSync(descriptor)))
      throw changedSincePlan(source);
  } finally {
    closeSync(descriptor);
  }
}

function open(path: string): number {
  try {
    return openSync(path, "r");
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === "ENOENT" ? changedSincePlan(path) : error;
  }
}
