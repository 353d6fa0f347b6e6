import { type Json, secretsIn } from "../core/data";
import type { Link } from "../protocol/messages";
import type { StepRunner } from "../steps/runner";
import { secretParams } from "../steps/secret-params";

/** What every part of the program's side needs of the session. */
export interface SessionBase {
  readonly link: Link;
  readonly steps: StepRunner;
  /** The project and the stack. */
  readonly scope: string;
}

/** For secrets that the program gets as plain values: they are masked, and whatever comes to hold them is secret. */
export function keepSecret({ link, steps }: SessionBase, data: Json): void {
  const parts = secretsIn(data);
  if (parts.length === 0) return;
  steps.mask(parts);
  secretParams.add(parts);
  link.channel.tell("secretParam", parts);
}
