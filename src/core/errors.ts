/** 1: the deployment failed. 2: bad usage or program. 3: another run holds the stack. 4: a person must act. */
export type ExitCode = 1 | 2 | 3 | 4;

export interface ErrorDetails {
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
  readonly fix: string | undefined;
  readonly where: string | undefined;
  readonly exitCode: ExitCode;

  constructor(message: string, details: ErrorDetails = {}) {
    super(message);
    this.fix = details.fix;
    this.where = details.where;
    this.exitCode = details.exitCode ?? 2;
    Object.defineProperty(this, brand, { value: true });
  }

  /** Like `instanceof`, but it also recognises errors from another installed copy of the package. */
  static is(value: unknown): value is ChangeoverError {
    return typeof value === "object" && value !== null && brand in value;
  }
}

export class Interrupted extends ChangeoverError {
  constructor() {
    super("The run was interrupted.", { exitCode: 1 });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
