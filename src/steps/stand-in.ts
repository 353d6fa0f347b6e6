// In a sandbox, actions do not run: the test answers for them.
import { createConnection } from "node:net";
import { text } from "node:stream/consumers";
import type { Json } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Phase } from "../core/pass";
import { isFunctionCall } from "./action";

/** Holds the path of the sandbox's socket. */
export const sandboxVariable = "CHANGEOVER_SANDBOX";

/** An action that a step was about to run. */
export interface ActionCall {
  /** The name given to `defineAction`, or a built-in one such as "ssh.run". */
  kind: string;
  args: Json;
  /** The generation, unit or workflow that the step belongs to. */
  subject: string;
  phase: Phase;
  step: string;
}

export type Answer = { real: true } | { result: Json } | { error: string };

/** Runs `real`, unless this is a sandbox and it answers otherwise. */
export async function unlessMocked(call: ActionCall, real: () => unknown): Promise<unknown> {
  const socket = process.env[sandboxVariable];
  if (!socket || isFunctionCall(call)) return real();
  const connection = createConnection(socket).end(
    JSON.stringify({ ...call, kind: call.kind.replace(/^changeover:/, "") }),
  );
  const answer: Answer = JSON.parse(await text(connection));
  // Final, so that a test does not wait for a check's timeout.
  if ("error" in answer) throw new ChangeoverError(answer.error);
  return "real" in answer ? real() : answer.result;
}
