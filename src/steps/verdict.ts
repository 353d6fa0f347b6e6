// Whether what an action returned says "no", and whether it can be stored.
import { type Json, reveal } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Phase } from "../core/pass";
import { toData } from "./values";

/** Results are kept in checkpoints, which Pulumi writes whole again and again. */
const mostBytes = 1024 * 1024;

const checks: Phase[] = ["verify", "confirm", "health", "check", "trial"];

export function isCheck(phase: Phase): boolean {
  return checks.includes(phase);
}

function noIn(value: unknown, wide: boolean): string | undefined {
  if (value === false) return "false";
  if (!wide) return undefined;
  if (Array.isArray(value)) {
    const no = value.map((item) => noIn(item, true)).find(Boolean);
    return no && `a list that holds ${no}`;
  }
  if (value instanceof Error) return `an error: ${value.message}`;
  const { ok, status } = Object(value);
  if (ok !== false) return undefined;
  return typeof status === "number" ? `an answer with the status ${status}` : "an object whose ok is false";
}

/** Throws if a result says "no". A workflow's step is the exception: its result goes to code, which may branch on it. */
export function refuseNo(result: unknown, phase: Phase): void {
  if (phase === "step") return;
  if (result instanceof Error) throw result;
  const no = noIn(result, isCheck(phase));
  if (no) throw new Error(`The function returned ${no}.`);
}

/** A step's result as it is stored. Throws if it says "no" or does not fit. */
export async function storedResult(result: unknown, phase: Phase, what: string): Promise<Json> {
  // Storage drops the fields of a Response or an Error, and an Output shows its value only once it is read.
  refuseNo(result, phase);
  const data = await toData(result, { what, resources: "id", finite: true });
  refuseNo(reveal(data), phase);
  const bytes = Buffer.byteLength(JSON.stringify(data));
  if (bytes <= mostBytes) return data;
  throw new ChangeoverError(
    `${what} is ${Math.ceil((bytes / mostBytes) * 10) / 10} MiB, and at most 1 MiB is stored.`,
    {
      fix: "The step has run. Have it write the data to a file or a bucket, and return where that is.",
    },
  );
}
