// Loads the program on the stack as it is stored, so that its Outputs have their current values, and plays a workflow in it.
import { translated } from "../../core/addresses";
import { ChangeoverError } from "../../core/errors";
import { liveIn } from "../../core/state";
import type { Stop } from "../../core/workflow/replay";
import type { CommandApi, Playing, Snapshot } from "../../protocol/messages";
import { loadAsStored, readOnlyPolicy, within } from "../engine/as-stored";
import { Execution } from "../engine/execution";
import type { PulumiStackDriver } from "../stack-driver";

export type Services = Pick<CommandApi, "note" | "plan" | "outputs">;

export async function stage(
  driver: PulumiStackDriver,
  playing: Omit<Playing, "memory">,
  services: Services,
): Promise<Stop> {
  const { context, stored } = driver;
  let isPlaying = false;
  const note: Services["note"] = async (given) => {
    // A step that fails because the run is stopping has not failed: it is to be run again.
    if (!isPlaying || context.options.signal?.aborted) throw new Error("The run has stopped.");
    await services.note(given);
  };
  const execution = await Execution.start(context, stored, {
    preview: true,
    runsProgram: true,
    policy: readOnlyPolicy(stored),
    handlers: { ...services, note, activity: (text) => context.emit({ type: "activity", text }) },
  });
  const play = async (): Promise<Stop> => {
    const { workflows = [] } = await loadAsStored(execution, stored);
    if (!workflows.some(({ name }) => name === playing.start.name)) throw missing(playing, workflows);
    // A step trusts the host keys that were pinned when the servers were built.
    const live = stored.state.generations
      .filter((generation) => liveIn(stored.state, generation.slot) === generation)
      .sort((a, b) => a.birth.createdAt - b.birth.createdAt);
    const memory = Object.assign({}, ...live.map(({ seal, moved }) => translated(seal?.memory, moved)));
    // On Pulumi Cloud an open preview may count as the account's one update, and the workflow's notes need that.
    await execution.end(false);
    isPlaying = true;
    return execution.call("workflow", { ...playing, memory });
  };
  return within(execution, () =>
    play().finally(() => {
      isPlaying = false;
    }),
  );
}

function missing({ start, notes }: Pick<Playing, "start" | "notes">, known: NonNullable<Snapshot["workflows"]>): Error {
  if (notes.length > 0) {
    return new ChangeoverError(`Workflow "${start.name}" is unfinished, and the program no longer declares it.`, {
      code: "workflow-unfinished",
      fix: "Put it back. As a last resort, `changeover abort --forget` gives it up and undoes nothing.",
    });
  }
  const lines = known.map(({ name, description }) => `  ${name}${description ? `: ${description}` : ""}`);
  return new ChangeoverError(`The program has no workflow "${start.name}".`, {
    code: "not-found",
    fix:
      known.length > 0 ? ["It has:", ...lines].join("\n") : "Declare one with new Workflow(name, async (wf) => { … }).",
  });
}
