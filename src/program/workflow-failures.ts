import { ChangeoverError, messageOf } from "../core/errors";
import type { Failure } from "../core/pass";
import { causesOf, StepError } from "../core/workflow/step-error";
import { locationIn } from "../system/location";
import type { SessionBase } from "./session-base";

/** What a workflow threw, and the failed steps that led to it, with secrets masked. */
export function failuresOf({ steps: { redactor } }: SessionBase, error: unknown): Failure[] {
  const steps = causesOf(error).flatMap((cause) => (cause instanceof StepError ? cause.failures : []));
  if (error instanceof StepError) return steps;
  const { fix, where } = ChangeoverError.is(error) ? error : { fix: undefined, where: undefined };
  const own: Failure = {
    phase: "program",
    message: redactor.redact(messageOf(error)).slice(0, 4000),
    fix: fix && redactor.redact(fix),
    where: where ?? locationIn((error as Error | undefined)?.stack),
  };
  return [own, ...steps];
}
