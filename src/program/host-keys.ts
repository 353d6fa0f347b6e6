import type { Connection } from "../actions/ssh/connection";
import { pinName } from "../actions/ssh/machine";
import type { Json } from "../core/data";
import type { Timing } from "../core/records";
import type { StepResult, StepRun } from "../steps/runner";
import { sandboxVariable } from "../steps/stand-in";

export type RunStep = (
  step: Pick<StepRun, "onFailure" | "phase" | "name" | "kind" | "args" | "timing" | "quiet" | "secret">,
) => Promise<StepResult>;

const timing: Timing = { timeout: 60_000, retries: 0, interval: 0, stableFor: 0 };

/**
 * Logs in once to each machine that no step has logged in to yet, which pins its host key. A stored step would otherwise
 * trust whoever has the address by the time it runs. Returns why a login failed, for each that did.
 */
export async function pinHostKeys(
  connections: Connection[],
  memory: Map<string, string>,
  run: RunStep,
): Promise<string[]> {
  if (process.env[sandboxVariable]) return [];
  const failures = new Map<string, string>();
  for (const connection of connections) {
    const pin = pinName(connection);
    if (connection.hostKey || memory.has(pin) || failures.has(pin)) continue;
    const args = { connection: { ...connection, cloudInit: false }, script: ":" } as unknown as Json;
    const { failure } = await run({
      phase: "provision",
      name: "host key",
      kind: "changeover:ssh.run",
      args,
      timing,
      quiet: true,
    });
    if (failure) failures.set(pin, failure.message);
  }
  return [...failures.values()];
}
