// Pulumi operations that run no program: they refresh or delete what the checkpoint holds.

import type { EngineFault } from "../../core/scope/faults";
import { exactly, Targets } from "../../core/scope/patterns";
import { errorFrom, startPulumi } from "../../pulumi/cli";
import type { EngineEvent } from "../../pulumi/engine-events";
import type { Context } from "../context";
import { Faults } from "./faults";

const commands = {
  refresh: ["refresh", "--yes", "--skip-preview", "--skip-pending-creates"],
  "preview refresh": ["refresh", "--preview-only", "--skip-pending-creates"],
  destroy: ["destroy", "--yes", "--skip-preview", "--refresh=false"],
};

/** `only` limits the operation to these URNs. */
export function operate(
  context: Context,
  command: "refresh" | "preview refresh" | "destroy",
  only: string[] | undefined,
  onEvent: (event: EngineEvent) => void,
): Promise<EngineFault[]> {
  if (only?.length === 0) return Promise.resolve([]);
  const args = [...commands[command], ...context.flags, ...new Targets(only?.map(exactly) ?? []).args];
  return context.unlocked(async () => {
    const faults = new Faults();
    const running = startPulumi(context.stack.workspace, args, (event) => {
      faults.hear(event);
      onEvent(event);
    });
    context.options.signal?.addEventListener("abort", running.interrupt);
    const { ok, stderr } = await running.exit.finally(() =>
      context.options.signal?.removeEventListener("abort", running.interrupt),
    );
    if (ok || faults.list.length > 0) return faults.list;
    throw errorFrom(stderr);
  });
}
