// The frame of every command that changes a stack: the claim, the journal, and the result.
import { readdirSync, rmSync } from "node:fs";
import * as path from "node:path";
import type { Ending } from "../../core/converge";
import { messageOf } from "../../core/errors";
import { checkVersion, refuseSkippedCheckpoints } from "../../pulumi/cli";
import { maskedData } from "../../steps/masked-data";
import type { Context } from "../context";
import type { Result } from "../events";
import { resultOf } from "../result";
import { PulumiStackDriver } from "../stack-driver";
import { refuseOverWorkflow } from "../workflow/journal";
import { refuseOverMark } from "../workflow/mark";
import { takeClaim } from "./claim";
import { type Entry, entryFor, folded, keptSteps, ofKind } from "./history";

export interface Frame {
  /** The command may run while a workflow is unfinished. */
  overWorkflow?: boolean;
  /** It may even run when that workflow's journal is missing. */
  forgets?: boolean;
  conclude?: typeof resultOf;
}

/** Returns how the run ended, or nothing if its plan was declined. */
type Act = (driver: PulumiStackDriver) => Promise<Ending | undefined>;

export async function locked(context: Context, command: string, act: Act, frame: Frame = {}): Promise<Result> {
  const { programs } = context.stack;
  programs.open();
  return underClaim(context, command, act, frame).finally(() => programs.close());
}

async function underClaim(
  context: Context,
  command: string,
  act: Act,
  { overWorkflow, forgets, conclude = resultOf }: Frame,
): Promise<Result> {
  const { stack, runId: run } = context;
  refuseSkippedCheckpoints(stack.workspace);
  context.emit({ type: "activity", text: "Taking the lock" });
  const checking = checkVersion(stack.workspace);
  checking.catch(() => {});
  const claim = await takeClaim(context, command).catch(async (error) => {
    await checking;
    throw error;
  });
  const { entries } = claim;
  const record = async (given: Entry): Promise<void> => {
    const entry = given.kind === "planned" ? { ...given, units: maskedData(given.units, context.redactor) } : given;
    return isOnlyHistory(entry) ? claim.note(entry) : claim.record(entry);
  };
  context.hostKeys = { entries, add: (entry) => claim.note(entry) };
  let passedSteps = 0;
  context.listeners.push((event) => {
    const entry = entryFor(run, event);
    // The history keeps only a run's first steps, and each entry makes every later write of the journal dearer.
    const isSurplus = entry?.kind === "step" && entry.status === "passed" && ++passedSteps > keptSteps;
    if (entry && !isSurplus) claim.note(entry);
  });
  try {
    const first = await checking.then(() => stack.ensure());
    if (!overWorkflow) refuseOverWorkflow(stack.name, entries);
    if (!forgets) refuseOverMark(stack, first, entries);
    const driver = new PulumiStackDriver(context, entries, record, Promise.resolve(first));
    const ending = await act(driver);
    claim.check();
    const result = context.redact(conclude(driver, command, ending));
    const errors = result.failures.map(({ subject, step, message }) =>
      [subject, step, message].filter(Boolean).join(": "),
    );
    claim.note({ kind: "ended", run, at: Date.now(), outcome: result.outcome, errors });
    context.emit({ type: "result", result });
    return result;
  } catch (error) {
    // Whatever failed after the claim was lost, failed because of that.
    claim.check();
    const began = ofKind(entries, "pass").some((entry) => entry.run === run);
    const errors = [context.redactor.redact(messageOf(error))];
    claim.note({ kind: "ended", run, at: Date.now(), outcome: began ? "failed" : "refused", errors });
    throw error;
  } finally {
    const kept = folded(entries);
    await claim.release(kept).then(
      () => pruneLogs(context, kept),
      (error) =>
        stack.workspace.signal?.aborted ||
        context.say(
          "warning",
          `The run's end could not be recorded, so its claim is left to lapse. ${messageOf(error)}`,
        ),
    );
  }
}

/** No later run decides anything by these, so they are not worth an update of their own. */
function isOnlyHistory(entry: Entry): boolean {
  return entry.kind === "pass" || (entry.kind === "planned" && entry.replacing.length === 0);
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
