// Pulumi operations that run no program: they refresh or delete what the checkpoint holds.

import { deferred } from "../../core/deferred";
import type { EngineFault } from "../../core/scope/faults";
import { exactly, Targets } from "../../core/scope/patterns";
import { startPulumi } from "../../pulumi/cli";
import type { EngineEvent } from "../../pulumi/engine-events";
import type { Context } from "../context";
import { Faults } from "./faults";

const commands = {
  refresh: ["refresh", "--yes", "--skip-preview", "--skip-pending-creates"],
  "preview refresh": ["refresh", "--preview-only", "--skip-pending-creates"],
  destroy: ["destroy", "--yes", "--skip-preview", "--refresh=false"],
};

/** `only` limits the operation to these URNs. */
export async function operate(
  context: Context,
  command: "refresh" | "preview refresh" | "destroy",
  only: string[] | undefined,
  onEvent: (event: EngineEvent) => void,
): Promise<EngineFault[]> {
  if (only?.length === 0) return [];
  const args = [...commands[command], ...context.flags, ...new Targets(only?.map(exactly) ?? []).args];
  const faults = new Faults();
  const running = await context.update(command === "preview refresh", async () => {
    const accepted = deferred<undefined>();
    const started = startPulumi(context.stack.workspace, args, (event) => {
      accepted.resolve(undefined);
      faults.hear(event);
      onEvent(event);
    });
    // Pulumi sends no event until it has its lock.
    const early = await Promise.race([accepted.promise, started.exit]);
    if (early?.error) throw early.error;
    return { value: started, ended: started.exit };
  });
  const { signal } = context.options;
  signal?.addEventListener("abort", running.interrupt);
  if (signal?.aborted) running.interrupt();
  const { error } = await running.exit.finally(() => signal?.removeEventListener("abort", running.interrupt));
  if (error && faults.list.length === 0) throw error;
  return faults.list;
}
