import { cancel } from "../../pulumi/locks";
import type { Context } from "../context";
import type { Status } from "../events";
import { takeClaim } from "../journal/claim";
import { folded, holderOf, readEntries, unfinishedIn } from "../journal/history";
import type { RunOptions, StackOptions } from "../options";

export interface UnlockOptions extends StackOptions, Pick<RunOptions, "signal"> {
  /** Asked first, with the run that holds the stack if one is known. Without it, the locks are removed. */
  approve?: ((holder: Status["unfinished"]) => boolean | Promise<boolean>) | undefined;
}

/** It takes the claim as any run does, so an owner that is alive keeps it. Under the claim, it removes Pulumi's lock. */
export async function unlock(context: Context, approve: UnlockOptions["approve"]): Promise<boolean> {
  const { stack, runId: run } = context;
  // Names a stack that does not exist.
  await stack.export();
  const started = unfinishedIn(await readEntries(stack));
  const holder = started && holderOf(started);
  if (holder?.owner !== "alive" && approve && !(await approve(holder))) return false;
  const claim = await takeClaim(context, "unlock", true);
  try {
    claim.check();
    await cancel(stack, stack.name);
  } finally {
    claim.note({ kind: "ended", run, at: Date.now(), outcome: "done", errors: [] });
    await claim.release(folded(claim.entries));
  }
  return true;
}
