import type { Failure } from "../pass";
import { type Call, describeCall } from "./notes";

/** What a workflow's step, check, plan or apply throws when it fails. A replay throws the same. */
export class StepError extends Error {
  override readonly name: string = "StepError";
  /** The step's name. For a plan or an apply, the names of its params. */
  readonly step: string;
  /** A try ran out of time, so nobody knows whether it took effect. */
  readonly timedOut: boolean;
  /** One for a step. An apply may have several. */
  readonly failures: Failure[];

  constructor(call: Pick<Call, "type" | "name">, failures: Failure[]) {
    super(`${describeCall(call)} failed: ${failures.map(({ message }) => message).join("; ")}`);
    this.step = call.name;
    this.timedOut = failures.some(({ timedOut }) => timedOut);
    this.failures = failures;
  }
}

/** An error, and all that it was made from. */
export function causesOf(error: unknown): unknown[] {
  const found = new Set([error]);
  for (const each of found) {
    if (each instanceof Error && each.cause !== undefined) found.add(each.cause);
    if (each instanceof AggregateError) for (const inner of each.errors) found.add(inner);
  }
  return [...found];
}
