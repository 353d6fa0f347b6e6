// Plays a workflow in the program's process, once the program has loaded, until it needs the command or a person.
import { setImmediate as turn } from "node:timers/promises";
import { reveal } from "../core/data";
import { checkArgs } from "../core/workflow/args";
import type { Began, Note } from "../core/workflow/notes";
import { type Host, Replay, type Stop } from "../core/workflow/replay";
import type { Playing } from "../protocol/messages";
import { keepSecret } from "./session-base";
import { Calls, type WorkflowSession } from "./workflow-context";
import { failuresOf } from "./workflow-failures";
import type { WorkflowDefinition } from "./workflow-types";

export async function playWorkflow(session: WorkflowSession, { start, notes, answer, memory }: Playing): Promise<Stop> {
  const { channel, directive } = session.link;
  const definition = session.workflows.get(start.name) as WorkflowDefinition;
  const began: Began = (notes[0] as Began | undefined) ?? {
    ...start,
    note: "began",
    args: checkArgs(start.name, definition.args ?? {}, start.args),
    params: directive.params,
  };
  keepSecret(session, [began.args, began.params]);
  if (notes.length === 0) await channel.call("note", began);

  const host: Host = {
    write: (note: Note) => channel.call("note", note),
    turn,
    idle: () => session.link.whenIdle(),
    explain: (error) => failuresOf(session, error),
    announce: ({ type, name }) =>
      channel.tell("activity", `${type === "onAbort" ? "Undoing" : "Cleaning up"}: ${name}`),
  };
  const replay = new Replay([began, ...notes.slice(1)], host, answer);
  const calls = new Calls(session, replay, began, new Map(Object.entries(memory)));
  return replay.play(calls.bodyOf(() => definition.run(calls.context, reveal(began.args) as never)));
}
