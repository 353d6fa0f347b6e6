// The journal is found by the stack's name, so a rename or a move to another backend leaves it behind. A mark in the
// ledger travels with the stack, and tells that a workflow is open.
import { ChangeoverError } from "../../core/errors";
import type { Ledger } from "../../core/records";
import type { Checkpoint } from "../../core/stack/checkpoint";
import { formatOf } from "../../format/decode";
import { readStack } from "../../format/stack";
import type { Stack } from "../../pulumi/stack";
import { storeLedger } from "../engine/store-ledger";
import { type Entry, openWorkflowIn } from "../journal/history";
import type { PulumiStackDriver } from "../stack-driver";

export function refuseOverMark(stack: Stack, checkpoint: Checkpoint, entries: Entry[]): void {
  const mark = readStack(checkpoint).state.ledger.workflow;
  if (!mark || openWorkflowIn(entries).length > 0) return;
  const [now, then] = [stack.companionName, `${mark.stack}.changeover`];
  const bring =
    mark.stack === stack.name
      ? `Move stack ${then} to this backend as you moved this one, after \`pulumi stack rm --force ${now}\` here.`
      : `Bring it along:\n  pulumi stack rm --force --yes ${now}\n  pulumi stack rename --stack ${then} ${now}`;
  throw new ChangeoverError(
    `Stack ${stack.name} is in the middle of workflow "${mark.name}", whose journal was left behind in stack ${then}. Nothing was changed.`,
    {
      code: "workflow-unfinished",
      fix: `${bring}\nAs a last resort, \`changeover abort --forget\` gives it up and undoes nothing.`,
      exitCode: 4,
    },
  );
}

/** Stores the mark, or its absence, by an update that changes nothing else. */
export async function storeMark(driver: PulumiStackDriver, mark: Ledger["workflow"]): Promise<void> {
  const { stored } = driver;
  const { ledger } = stored.state;
  if (ledger.workflow?.id === mark?.id && ledger.workflow?.stack === mark?.stack) return;
  // A ledger of format 1 is what makes the first plan look for recompiled functions, so only an apply may replace it.
  if (formatOf(stored.newest.text) === 1) return;
  // Any update forgets what a killed one left pending, and recovery needs that. The mark follows the first apply.
  if (mark && stored.checkpoint.pending.some(({ type }) => type !== "creating")) return;
  await storeLedger(driver, { ...ledger, workflow: mark });
}
