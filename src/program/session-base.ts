import type { Link } from "../protocol/messages";
import type { StepRunner } from "../steps/runner";

/** What every part of the program's side needs of the session. */
export interface SessionBase {
  readonly link: Link;
  readonly steps: StepRunner;
  /** The project and the stack. */
  readonly scope: string;
}
