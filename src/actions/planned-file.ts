import { createHash } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { changedSincePlan, type Entry, isUnchanged } from "../steps/files";

/** Reads one file of a plan, and proves that its bytes are the planned ones. */
export class PlannedFile {
  /** Bytes not yet read. */
  left: number;
  private readonly descriptor: number;
  private readonly hash;

  constructor(private readonly entry: Entry) {
    this.left = entry.size;
    // A stamp proves it for the price of one fstat.
    this.hash = entry.stamp ? undefined : createHash("sha256");
    try {
      this.descriptor = openSync(entry.source, "r");
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === "ENOENT" ? changedSincePlan(entry.source) : error;
    }
  }

  /** Reads as much as fits into `buffer` from `offset`, and returns how much that was. */
  read(buffer: Buffer, offset: number): number {
    const count = readSync(this.descriptor, buffer, offset, Math.min(this.left, buffer.length - offset), null);
    if (count === 0) throw changedSincePlan(this.entry.source);
    this.hash?.update(buffer.subarray(offset, offset + count));
    this.left -= count;
    return count;
  }

  /** Call it after the last read. */
  verify(): void {
    const { content, stamp, source } = this.entry;
    const same = this.hash ? this.hash.digest("hex") === content : isUnchanged(stamp, fstatSync(this.descriptor));
    if (!same) throw changedSincePlan(source);
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
