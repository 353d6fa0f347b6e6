// The stable codes of failures. Most follow from the phase, so only a failure that was an error names its own.
import type { ErrorCode } from "./errors";
import type { Failure, Phase } from "./pass";

const byPhase: Partial<Record<Phase, ErrorCode>> = {
  program: "program-failed",
  create: "resource-failed",
  delete: "resource-failed",
  resource: "resource-failed",
  verify: "check-failed",
  health: "check-failed",
  trial: "check-failed",
  confirm: "check-failed",
  check: "check-failed",
  handOver: "switch-failed",
  switch: "switch-failed",
  takeOver: "switch-failed",
  retire: "retire-failed",
  leave: "retire-failed",
  interrupted: "interrupted",
};

/** For failures on their way to a user. */
export function withCodes(failures: (Failure & { code?: ErrorCode | undefined })[]): Failure[] {
  return failures.map((failure) => ({ ...failure, code: failure.code ?? byPhase[failure.phase] ?? "step-failed" }));
}
