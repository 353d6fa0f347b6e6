// Pulumi operations that run no program: they refresh or delete what the checkpoint holds.
import { errorFrom, startPulumi } from "../../pulumi/cli";
import type { EngineEvent } from "../../pulumi/engine-events";
import { exactly, Targets } from "../../pulumi/targets";
import type { Context } from "../context";
import { type EngineFault, Faults } from "./faults";

/** `only` limits the operation to these URNs. */
export function operate(
  context: Context,
  command: "refresh" | "destroy",
  only: string[] | undefined,
  onEvent: (event: EngineEvent) => void,
): Promise<EngineFault[]> {
  if (only?.length === 0) return Promise.resolve([]);
  const own = command === "refresh" ? ["--skip-pending-creates"] : ["--refresh=false"];
  const args = [
    command,
    "--yes",
    "--skip-preview",
    ...own,
    ...context.flags,
    ...new Targets(only?.map(exactly) ?? []).args,
  ];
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
