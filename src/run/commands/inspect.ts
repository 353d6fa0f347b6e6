// Commands that take no lock.
import { ChangeoverError } from "../../core/errors";
import type { Stored } from "../../core/stack/stored";
import { readStack } from "../../format/stack";
import { readJournal } from "../../pulumi/journal-pages";
import { fateOf } from "../../pulumi/owner";
import type { Context } from "../context";
import type { Status } from "../events";
import { type Entry, entriesFrom, holderOf, type RunRecord, runsIn, unfinishedIn } from "../journal/history";
import { cancel, cancelRunLock } from "../journal/lock";
import type { StackOptions } from "../options";
import { statusOf } from "../status";
import { workflowStatus } from "../workflow/journal";

/** Reads the stack and its journal side by side. An error of the stack itself comes first. */
async function readBoth({ stack }: Context): Promise<[Stored, Entry[]]> {
  const [checkpoint, journal] = [stack.export(), readJournal(stack)];
  await Promise.allSettled([checkpoint, journal]);
  return [readStack(await checkpoint), entriesFrom((await journal).entries)];
}

export async function status(context: Context): Promise<Status> {
  const [stored, entries] = await readBoth(context);
  const run = unfinishedIn(entries);
  return { ...statusOf(context.stack.name, stored, run), workflow: workflowStatus(entries, run) };
}

export async function history(context: Context): Promise<RunRecord[]> {
  return runsIn((await readBoth(context))[1]);
}

export interface UnlockOptions extends StackOptions {
  /** Asked first, with the run that holds the stack if one is known. Without it, the locks are removed. */
  approve?: ((holder: Status["unfinished"]) => boolean | Promise<boolean>) | undefined;
}

export async function unlock({ stack }: Context, approve: UnlockOptions["approve"]): Promise<boolean> {
  const run = unfinishedIn(entriesFrom((await readJournal(stack)).entries));
  if (run && fateOf(run.owner) === "alive") {
    throw new ChangeoverError(
      `The run that holds stack ${stack.name} is alive on this machine (pid ${run.owner.pid}), and unlocking would not stop it.`,
      {
        fix: `Wait for it, or stop it with: kill ${run.owner.pid}`,
        exitCode: 3,
      },
    );
  }
  if (approve && !(await approve(run && holderOf(run)))) return false;
  await cancel(stack, stack.name);
  await cancelRunLock(stack);
  // Names a stack that does not exist.
  await stack.export();
  return true;
}
