import { rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";

export function isOutOfRoom(error: unknown): error is NodeJS.ErrnoException {
  return ["ENOSPC", "EDQUOT"].includes(String((error as NodeJS.ErrnoException | undefined)?.code));
}

/** It tries a write, because the free space that a disk reports leaves out quotas and what is kept for root. */
export function isFull(folder: string): boolean {
  const file = path.join(folder, `.changeover-room-${process.pid}`);
  try {
    writeFileSync(file, Buffer.alloc(32_768));
    rmSync(file);
    return false;
  } catch (error) {
    if (isOutOfRoom(error)) rmSync(file, { force: true });
    return isOutOfRoom(error);
  }
}
