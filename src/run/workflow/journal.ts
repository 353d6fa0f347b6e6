// The last workflow's notes among the journal's entries, and how they are reported.

import { mapSecrets } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { withCodes } from "../../core/failure-codes";
import { describeCall, type Note, type Standing, standingOf } from "../../core/workflow/notes";
import { checkNotes } from "../../core/workflow/schema";
import { fateOf } from "../../pulumi/owner";
import { maskedData } from "../../steps/masked-data";
import { Redactor } from "../../steps/redact";
import type { WorkflowStatus } from "../events";
import { type Entry, openWorkflowIn, type Started } from "../journal/history";
import { nextFor } from "./next";

export function notesIn(entries: Entry[]): Note[] {
  return checkNotes(openWorkflowIn(entries).map(({ note }) => note));
}

/** The secrets that the notes hold, in results, names and questions. */
export function secretsOfWorkflow(entries: Entry[]): string[] {
  return openWorkflowIn(entries).flatMap(({ secrets = [] }) => secrets);
}

/** `run` is the run that has not recorded its end, if there is one. */
export function workflowStatus(entries: Entry[], run?: Started): WorkflowStatus | undefined {
  const standing = standingOf(notesIn(entries));
  if (!standing) return undefined;
  const { began, committed, closed, halted, finished, open, asking } = standing;
  const running = run && fateOf(run.owner) !== "dead";
  const redactor = new Redactor();
  for (const secret of secretsOfWorkflow(entries)) redactor.add(secret);
  const status: WorkflowStatus = {
    name: began.name,
    args: mapSecrets(began.args, () => "[secret]") as WorkflowStatus["args"],
    by: began.by,
    since: new Date(began.at).toISOString(),
    state: running ? "running" : halted ? "failed" : asking ? "waiting" : "interrupted",
    committed,
    undoing: closed?.failures !== undefined,
    finished: finished.map((call) => ({ call: describeCall(call), passed: !call.failures })),
    current: open.map(describeCall),
    question: running || !asking ? undefined : questionOf(asking),
    failures: withCodes([...(closed?.failures ?? []), ...(halted ?? [])]),
  };
  return maskedData(status, redactor);
}

function questionOf({ name, question }: NonNullable<Standing["asking"]>): WorkflowStatus["question"] {
  if (question !== undefined) return { kind: "approval", name, text: question };
  return { kind: "once", name, text: `Step "${name}" must not run twice, and was cut short. Did it take effect?` };
}

export function refuseOverWorkflow(stack: string, entries: Entry[]): void {
  const workflow = workflowStatus(entries);
  if (!workflow) return;
  const lines = nextFor(stack, workflow).map(({ command, why }) => `${command}  # ${why}`);
  throw new ChangeoverError(`Stack ${stack} is in the middle of workflow "${workflow.name}". Nothing was changed.`, {
    code: "workflow-unfinished",
    fix: lines.join("\n"),
    exitCode: 4,
  });
}
