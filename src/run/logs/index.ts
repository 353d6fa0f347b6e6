// `changeover logs`: the output of a run's steps, from this machine's files, or else as far as the history has it.
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { history } from "../commands/inspect";
import type { Context } from "../context";
import { type RunRecord, readEntries, runsIn } from "../journal/history";
import type { PreviewOptions, StackOptions } from "../options";
import { runNamed } from "../run-names";
import { FolderReader, hasContents, type LogEntry } from "./contents";

export type { LogEntry };

export interface LogsOptions extends StackOptions, Pick<PreviewOptions, "signal"> {
  /** A run's ID or the end of it, or "last". Defaults to the newest run that is going or ran a step. */
  run?: string | undefined;
  /** Only the steps of this unit, member, generation or workflow. */
  unit?: string | undefined;
  /** Goes on until the run ends, or `signal` stops it. */
  follow?: boolean | undefined;
  onLog(entry: LogEntry): void;
}

export interface LogsResult {
  run: RunRecord;
  /** False if another machine has the files. The history keeps only the end of each step's output. */
  isWhole: boolean;
}

/** In milliseconds: how often the files are read, and the journal, which takes a Pulumi command. */
const pause = 200;
const journalPause = 3000;

function entriesIn({ steps }: RunRecord, from: number): LogEntry[] {
  return steps.slice(from).flatMap(({ output, logFile: _, ...step }): LogEntry[] => {
    const place = { subject: step.subject, phase: step.phase, step: step.step };
    return output ? [{ ...place, status: "output", text: output }, step] : [step];
  });
}

export async function logs(
  context: Context,
  { unit, follow, onLog, signal, ...options }: LogsOptions,
): Promise<LogsResult> {
  const runs = await history(context);
  const usual = runs.find(({ outcome, steps }) => outcome === "running" || outcome === "killed" || steps.length > 0);
  let run = runNamed(runs, options.run ?? usual?.id ?? "last");
  const folder = path.join(context.logRoot, run.id);
  const reader = new FolderReader(folder);
  const isWanted = ({ subject }: LogEntry): boolean =>
    unit === undefined || subject === unit || subject.startsWith(`${unit} `) || subject.startsWith(`${unit}[`);
  for (let [shown, readAt] = [0, Date.now()]; ; ) {
    const isOver = run.outcome !== "running";
    const isHere = hasContents(folder);
    for await (const entry of isHere ? reader.read(isOver) : entriesIn(run, shown)) if (isWanted(entry)) onLog(entry);
    shown = Math.max(shown, run.steps.length);
    if (isOver || !follow || signal?.aborted) return { run, isWhole: isHere || shown === 0 };
    await sleep(pause, undefined, { signal }).catch(() => {});
    if (Date.now() - readAt < journalPause) continue;
    const { id } = run;
    run = runsIn(await readEntries(context.stack)).find((each) => each.id === id) ?? { ...run, outcome: "done" };
    readAt = Date.now();
  }
}
