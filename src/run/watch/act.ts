// Turns the watcher's work into an ordinary run.
import { lastGood } from "../../core/baseline";
import { ChangeoverError, messageOf } from "../../core/errors";
import { slotOf } from "../../core/state";
import type { Outcome, Work } from "../../core/watch/policy";
import { status } from "../commands/inspect";
import { up } from "../commands/up";
import { Context } from "../context";
import type { Event, Result } from "../events";
import type { RunOptions } from "../options";
import { refuseAfterRollback } from "../planning/triggered";
import { resume, run } from "../workflow";

export interface Report extends Outcome {
  /** How it went, for people. */
  text: string;
}

const endings: Record<Result["outcome"], Outcome["ending"]> = {
  done: "done",
  interrupted: "interrupted",
  failed: "failed",
  declined: "failed",
  aborted: "failed",
  stuck: "stuck",
  waiting: "stuck",
  halted: "stuck",
};

async function start(context: Context, work: Work): Promise<Result> {
  if (work.kind === "job") {
    const { task, resumes } = work.job;
    if (task.command === "run") {
      const begun = resumes && (await status(context)).workflow?.name === task.workflow;
      return begun ? resume(context) : run(context, task.workflow, task.args);
    }
    return up(context, (state, request) => {
      refuseAfterRollback(context, state);
      return request;
    });
  }
  // Each run has one cause, so that a broken release or a registry that is down keeps no server from being healed.
  return up(context, (state, request) => {
    if (work.kind !== "moved") Object.assign(context.watched, lastGood(state.ledger));
    return { ...request, ageless: work.kind !== "upkeep", suspects: work.kind === "heal" ? [work.suspect] : [] };
  });
}

/** Only what the run has read from the cloud is called serving. */
export function textOf({ failures, seen, status: { units, workflow } }: Result): string {
  const serving = units.flatMap(({ unit, member, generations }) =>
    generations.filter(({ serving }) => serving).map(({ number }) => `${slotOf(unit, member)} ${number}`),
  );
  const faults = failures.map(({ subject, step, message }) =>
    [subject, step, message.split("\n")[0]].filter(Boolean).join(": "),
  );
  if (workflow?.question) faults.push(`The workflow asks: ${workflow.question.text}`);
  const list = (title: string, ids: string[]): string[] => (ids.length > 0 ? [`${title}: ${ids.join(", ")}.`] : []);
  return [
    ...faults,
    ...list(
      "Serving now",
      serving.filter((id) => seen.includes(id)),
    ),
    ...list(
      "As recorded, and not looked at in this run",
      serving.filter((id) => !seen.includes(id)),
    ),
    ...(serving.length === 0 ? ["No generation is recorded as live."] : []),
  ].join(" ");
}

export async function act(work: Work, options: RunOptions): Promise<Report> {
  let built = false;
  const onEvent = (event: Event): void => {
    built ||= event.type === "generation" && (event.state === "building" || event.state === "updating");
    options.onEvent?.(event);
  };
  const onlyTriggered = work.kind !== "job" || (work.job.task.command === "up" && work.job.task.onlyTriggered);
  const settings = { ...options, onEvent, onlyTriggered, message: `watch: ${work.why}` };
  try {
    const result = await Context.use(settings, (context) => start(context, work));
    return { ending: endings[result.outcome], built, text: textOf(result) };
  } catch (error) {
    const known = ChangeoverError.is(error) ? error : undefined;
    const ending = options.signal?.aborted ? "interrupted" : known?.exitCode === 3 ? "held" : "failed";
    return { ending, built, text: [messageOf(error), known?.fix].filter(Boolean).join(" ") };
  }
}
