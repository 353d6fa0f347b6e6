import { ChangeoverError } from "../core/errors";
import type { Link } from "../protocol/messages";

/** Waits for a step's arguments, and throws once nothing in the program can resolve them any more. */
export async function unlessStuck<T>(link: Link, args: Promise<T>): Promise<T> {
  let isPending = true;
  const settled = Promise.allSettled([args]).then(() => {
    isPending = false;
  });
  await Promise.race([settled, link.whenIdle()]);
  if (isPending) {
    // The command may just have asked for another unit's steps, whose results these arguments read.
    await link.channel.catchUp();
    await Promise.race([settled, link.whenIdle()]);
  }
  if (!isPending) return args;
  throw new ChangeoverError("Its arguments wait for something that never finishes.", {
    fix: "Look for a cycle: a step can read only the results of steps that run before it.",
  });
}
