/** 1: the deployment failed. 2: bad usage or program. 3: another run holds the stack. 4: a person must act. */
export type ExitCode = 1 | 2 | 3 | 4;

/** What kind of thing went wrong. A code keeps its meaning in every release. docs/errors.md describes each. */
export type ErrorCode =
  // The command did not go ahead.
  | "invalid-input"
  | "invalid-program"
  | "program-failed"
  | "not-found"
  | "not-set-up"
  | "plan-refused"
  | "plan-stale"
  | "holds-data"
  | "not-triggered"
  | "stack-held"
  | "workflow-unfinished"
  | "state-damaged"
  | "state-too-new"
  // It could not go on.
  | "interrupted"
  | "claim-lost"
  | "backend-failed"
  | "cloud-unreadable"
  | "lookup-failed"
  | "not-verified"
  | "disk-full"
  | "operation-failed"
  | "internal"
  // A deployment failed.
  | "resource-failed"
  | "step-failed"
  | "check-failed"
  | "switch-failed"
  | "retire-failed";

const usualCodes: Record<ExitCode, ErrorCode> = {
  1: "operation-failed",
  2: "invalid-input",
  3: "stack-held",
  4: "state-damaged",
};

export interface ErrorDetails {
  /** Defaults to the usual one for the exit code, or to "invalid-program" if there is a `where`. */
  code?: ErrorCode | undefined;
  /** What to do about it. */
  fix?: string | undefined;
  /** The file and line in the user's program. */
  where?: string | undefined;
  /** The command's exit code. Defaults to 2. */
  exitCode?: ExitCode | undefined;
}

const brand = Symbol.for("changeover.error");

/**
 * An error that names its cause and its fix. Thrown by an action, it ends the step at once:
 * it is not retried, and a check stops polling.
 */
export class ChangeoverError extends Error {
  override readonly name: string = "ChangeoverError";
  readonly code: ErrorCode;
  readonly fix: string | undefined;
  readonly where: string | undefined;
  readonly exitCode: ExitCode;

  constructor(message: string, details: ErrorDetails = {}) {
    super(message);
    this.fix = details.fix;
    this.where = details.where;
    this.exitCode = details.exitCode ?? 2;
    this.code = details.code ?? (this.where && this.exitCode === 2 ? "invalid-program" : usualCodes[this.exitCode]);
    Object.defineProperty(this, brand, { value: true });
  }

  /** Like `instanceof`, but it also recognises errors from another installed copy of the package. */
  static is(value: unknown): value is ChangeoverError {
    return typeof value === "object" && value !== null && brand in value;
  }
}

export class Interrupted extends ChangeoverError {
  constructor() {
    super("The run was interrupted.", { code: "interrupted", exitCode: 1 });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
