// Loads the program on the stack as it is stored, so that its Outputs have their current values, and plays a workflow in it.
import { own } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { outputsByUnit, servedOf } from "../../core/served";
import { types } from "../../core/stack/urn";
import { type Generation, liveIn, type State, slotsOf } from "../../core/state";
import type { Stop } from "../../core/workflow/replay";
import type { CommandApi, Playing, Snapshot } from "../../protocol/messages";
import { ofType, Targets } from "../../pulumi/targets";
import { EngineEnded, Execution } from "../engine/execution";
import { remarkIn } from "../engine/faults";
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
  // It is a preview that targets nothing of the program's, so the relay answers for every resource.
  const execution = await Execution.start(context, stored, {
    preview: true,
    runsProgram: true,
    targets: new Targets([ofType(types.ledger)]),
    handlers: { ...services, note, activity: (text) => context.emit({ type: "activity", text }) },
    // The SDK logs what a workflow throws outside its own promise. In a pass that would be a fault, and here nobody would hear.
    onEvent: (event) => {
      const remark = remarkIn(event);
      if (isPlaying && remark?.severity === "error") context.say("warning", remark.message);
    },
  });
  const play = async (): Promise<Stop> => {
    const { workflows = [] } = await load(execution, driver);
    if (!workflows.some(({ name }) => name === playing.start.name)) throw missing(playing, workflows);
    // A step trusts the host keys that were pinned when the servers were built.
    const live = serving(stored.state).sort((a, b) => a.birth.createdAt - b.birth.createdAt);
    const memory = Object.assign({}, ...live.map(({ seal }) => seal?.memory));
    isPlaying = true;
    return execution.call("workflow", { ...playing, memory });
  };
  const stop = await play().catch((error: Error) => error);
  isPlaying = false;
  const [fault] = await execution.finish(false, false);
  if (stop instanceof EngineEnded) throw new ChangeoverError(fault?.message ?? stop.message, { exitCode: 1 });
  if (stop instanceof Error) throw stop;
  return stop;
}

function serving(state: State): Generation[] {
  return state.generations.filter((generation) => generation.seal && liveIn(state, generation.slot) === generation);
}

/** Builds nothing, and opens each gate on the generations that are live. */
async function load(execution: Execution, { stored }: PulumiStackDriver): Promise<Snapshot> {
  const { state } = stored;
  const existing = outputsByUnit(state, state.generations);
  await execution.load(state, { kind: "settle", builds: {}, planned: [], existing, params: state.ledger.params });
  const snapshot = await execution.idle();
  for (const { name, members } of snapshot.units) {
    const live = serving(state).filter(({ slot }) => slotsOf(state, name).includes(slot));
    await execution.call("open", {
      unit: name,
      seals: live.flatMap((generation) => stored.placementOf(generation).seal?.urn ?? []),
      served: members || live.length > 0 ? live.map((generation) => servedOf(state.ledger, generation)) : undefined,
      percent: 0,
      confirmed: own(state.ledger.confirmed, name) ?? {},
    });
  }
  return execution.idle();
}

function missing({ start, notes }: Pick<Playing, "start" | "notes">, known: NonNullable<Snapshot["workflows"]>): Error {
  if (notes.length > 0) {
    return new ChangeoverError(`Workflow "${start.name}" is unfinished, and the program no longer declares it.`, {
      fix: "Put it back. As a last resort, `changeover abort --forget` gives it up and undoes nothing.",
    });
  }
  const lines = known.map(({ name, description }) => `  ${name}${description ? `: ${description}` : ""}`);
  return new ChangeoverError(`The program has no workflow "${start.name}".`, {
    fix:
      known.length > 0 ? ["It has:", ...lines].join("\n") : "Declare one with new Workflow(name, async (wf) => { … }).",
  });
}
