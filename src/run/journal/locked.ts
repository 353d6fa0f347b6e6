// The frame of every command that changes a stack: the lock, the journal, and the result.
import { readdirSync, rmSync } from "node:fs";
import * as path from "node:path";
import type { Ending } from "../../core/converge";
import { messageOf } from "../../core/errors";
import { checkVersion, refuseSkippedCheckpoints } from "../../pulumi/cli";
import { readJournal } from "../../pulumi/journal-pages";
import { thisProcess } from "../../pulumi/owner";
import type { Context } from "../context";
import type { Result } from "../events";
import { resultOf } from "../result";
import { PulumiStackDriver } from "../stack-driver";
import { refuseOverWorkflow } from "../workflow/journal";
import { type Entry, entriesFrom, entryFor, folded, ofKind, unfinishedIn } from "./history";
import { lockRun, takingOver } from "./lock";

export interface Frame {
  /** The command may run while a workflow is unfinished. */
  overWorkflow?: boolean;
  conclude?: typeof resultOf;
}

/** `act` returns how the run ended, or nothing if its plan was declined. */
export async function locked(
  context: Context,
  command: string,
  act: (driver: PulumiStackDriver) => Promise<Ending | undefined>,
  { overWorkflow, conclude = resultOf }: Frame = {},
): Promise<Result> {
  const { stack, options, runId: run } = context;
  refuseSkippedCheckpoints(stack.workspace);
  context.emit({ type: "activity", text: "Taking the lock" });
  const checking = checkVersion(stack.workspace);
  checking.catch(() => {});
  const journal = await lockRun(context).finally(() => checking);
  let entries: Entry[] | undefined;
  try {
    const reading = readJournal(stack);
    const first = stack.ensure();
    first.catch(() => {});
    const pages = await reading.catch(async (error) => {
      await first;
      throw error;
    });
    journal.continueAfter(pages.last);
    const all = entriesFrom(pages.entries);
    context.unlocked = takingOver(context, unfinishedIn(all));
    const record = (entry: Entry): Promise<void> => {
      all.push(entry);
      return journal.append(entry);
    };
    entries = all;
    await record({
      kind: "started",
      run,
      at: context.startedAt,
      command,
      message: options.message,
      owner: thisProcess(),
      lockPid: journal.pid,
    });
    context.listeners.push((event) => {
      const entry = entryFor(run, event);
      if (!entry) return;
      all.push(entry);
      journal.appendSoon(entry);
    });
    if (!overWorkflow) refuseOverWorkflow(stack.name, all);
    const driver = new PulumiStackDriver(context, all, record, first);
    const ending = await act(driver);
    const result = context.redact(conclude(driver, command, ending));
    const errors = result.failures.map(({ subject, step, message }) =>
      [subject, step, message].filter(Boolean).join(": "),
    );
    all.push({ kind: "ended", run, at: Date.now(), outcome: result.outcome, errors });
    context.emit({ type: "result", result });
    return result;
  } catch (error) {
    const began = ofKind(entries ?? [], "pass").some((entry) => entry.run === run);
    entries?.push({
      kind: "ended",
      run,
      at: Date.now(),
      outcome: began ? "failed" : "refused",
      errors: [context.redactor.redact(messageOf(error))],
    });
    throw error;
  } finally {
    const kept = entries && folded(entries);
    await journal.release(kept);
    if (kept) pruneLogs(context, kept);
  }
}

/** Full logs stay for as long as their run is in the history. */
function pruneLogs({ logRoot }: Context, entries: Entry[]): void {
  const runs = new Set(ofKind(entries, "started").map(({ run }) => run));
  const month = new Date(Date.now() - 30 * 86_400_000).toISOString().replace(/\D/g, "");
  try {
    // Another backend may have a stack of the same name, so a recent folder that is not in this history is left alone.
    for (const name of readdirSync(logRoot))
      if (!runs.has(name) && name < month) rmSync(path.join(logRoot, name), { recursive: true, force: true });
  } catch {
    // There are no logs.
  }
}
