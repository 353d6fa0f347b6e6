// Commands that only read.
import type { Stored } from "../../core/stack/stored";
import { readStack } from "../../format/stack";
import type { Context } from "../context";
import type { Status } from "../events";
import { type Entry, type RunRecord, readEntries, runsIn, unfinishedIn } from "../journal/history";
import { statusOf } from "../status";
import { watchStatus } from "../watch/status";
import { workflowStatus } from "../workflow/journal";

/** Reads the stack and its journal side by side. An error of the stack itself comes first. */
export async function readBoth({ stack }: Context): Promise<[Stored, Entry[]]> {
  const [checkpoint, journal] = [stack.export(), readEntries(stack)];
  await Promise.allSettled([checkpoint, journal]);
  return [readStack(await checkpoint), await journal];
}

export async function status(context: Context): Promise<Status> {
  const [stored, entries] = await readBoth(context);
  const run = unfinishedIn(entries);
  return {
    ...statusOf(context.stack.name, stored, run),
    workflow: workflowStatus(entries, run),
    watch: watchStatus(stored, entries),
  };
}

export async function history(context: Context): Promise<RunRecord[]> {
  return runsIn((await readBoth(context))[1]);
}
