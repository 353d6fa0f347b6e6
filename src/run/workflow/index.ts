// The commands of workflows. Each is one locked run: play the function, make the apply that it stops at, and play it again.
import type { Ending } from "../../core/converge";
import { partsOf } from "../../core/data";
import { ChangeoverError, Interrupted } from "../../core/errors";
import type { Failure } from "../../core/pass";
import { plain } from "../../core/stack/values";
import type { Given } from "../../core/workflow/args";
import { type Note, type Standing, standingOf } from "../../core/workflow/notes";
import type { Answer } from "../../core/workflow/replay";
import type { Playing } from "../../protocol/messages";
import { configure } from "../commands/up";
import type { Context } from "../context";
import type { Result } from "../events";
import { openWorkflowIn } from "../journal/history";
import { locked } from "../journal/locked";
import type { RunOptions } from "../options";
import { failureFrom } from "../pass/execute";
import { quoted, resultOf } from "../result";
import type { PulumiStackDriver } from "../stack-driver";
import { outputsIn } from "../status";
import { notesIn, refuseOverWorkflow, secretsOfWorkflow, workflowStatus } from "./journal";
import { storeMark } from "./mark";
import { nextFor } from "./next";
import { Plans } from "./plans";
import { type Services, stage } from "./stage";

export interface WorkflowRunOptions extends Omit<RunOptions, "replace" | "plan" | "out"> {
  /** Text is read as the type that the workflow declares. */
  args?: Given | undefined;
}

export interface ResumeOptions extends Omit<RunOptions, "replace" | "plan" | "out"> {
  /** Whether the `once` step that was cut short took effect. */
  assume?: "done" | "not-done" | undefined;
}

export interface ApproveOptions extends Omit<RunOptions, "replace" | "plan" | "out"> {
  /** Refuses unless this is the approval that the workflow waits for. */
  name?: string | undefined;
}

export interface AbortOptions extends Omit<RunOptions, "replace" | "plan" | "out"> {
  /** Drops the workflow's journal, and runs none of its code. Nothing is undone. */
  forget?: boolean | undefined;
}

class WorkflowRun {
  private readonly plans: Plans;
  private notes: Note[] = [];

  constructor(private readonly driver: PulumiStackDriver) {
    this.plans = new Plans(driver);
  }

  async play(start: Playing["start"], answer?: Answer): Promise<Ending> {
    const { driver, plans } = this;
    const { context } = driver;
    this.notes = notesIn(driver.entries);
    const services: Services = {
      note: (note) => this.write(note),
      plan: (params) => plans.plan(params),
      outputs: () => ({ result: plain(outputsIn(driver.stored.checkpoint)) }),
    };
    await driver.read();
    await configure(context);
    try {
      if (context.options.refresh) await driver.refreshAll();
      for (;;) {
        await this.mark();
        const stop = await stage(driver, { start, notes: this.notes, answer }, services).finally(() => plans.rest());
        if (stop.kind !== "apply") break;
        const { call } = stop;
        const settlement = await plans.apply(stop, () => this.write({ note: "started", call }));
        await this.write({ note: "settled", call, ...settlement });
        const [failure] = settlement.failures ?? [];
        // The workflow may catch it, and then the result would not tell.
        if (failure) context.emit({ type: "warning", text: `The apply failed: ${failure.message.split("\n")[0]}` });
        context.emit({ type: "activity", text: "Loading" });
      }
    } catch (error) {
      if (!context.options.signal?.aborted) throw error;
      return this.ending([failureFrom(new Interrupted())]);
    }
    const { closed, halted = [] } = standingOf(this.notes) as Standing;
    return this.ending([...(closed?.failures ?? []), ...halted]);
  }

  get wasUndone(): boolean {
    return standingOf(this.notes)?.closed?.failures !== undefined;
  }

  private ending(failures: Failure[]): Ending {
    return { state: this.driver.stored.state, failures, stranded: false, seen: [] };
  }

  private mark(): Promise<void> {
    const began = standingOf(this.notes)?.began;
    return storeMark(this.driver, began && { id: began.id, name: began.name, stack: this.driver.context.stack.name });
  }

  /** The ledger has its mark only while the journal has the workflow, so that a kill never leaves the mark alone. */
  private async write(note: Note): Promise<void> {
    const { driver, notes } = this;
    if (note.note === "ended") await storeMark(driver, undefined);
    if (note.note === "called" && (note.type === "step" || note.type === "check")) this.plans.age();
    // A secret that a step found out must still be masked when another process replays its result.
    const secrets = [...new Set(driver.context.redactor.foundIn(partsOf(note).join("\0")))];
    notes.push(note);
    await driver.record({ kind: "workflow", note, secrets });
    if (note.note === "began") await this.mark();
  }
}

function lockedWorkflow(
  context: Context,
  command: string,
  act: (driver: PulumiStackDriver, current: WorkflowRun) => Promise<Ending>,
  forgets = false,
): Promise<Result> {
  let current: WorkflowRun;
  const conclude = (driver: PulumiStackDriver, _: string, ending: Ending | undefined): Result => {
    const result = resultOf(driver, command, ending);
    const workflow = workflowStatus(driver.entries);
    if (workflow) {
      const interrupted = result.outcome === "interrupted";
      return {
        ...result,
        outcome: interrupted ? "interrupted" : workflow.state === "failed" ? "halted" : "waiting",
        exitCode: interrupted ? 1 : 4,
        status: { ...result.status, workflow },
        next: nextFor(driver.context.stack.name, workflow),
      };
    }
    if (!current.wasUndone || result.outcome === "stuck") return result;
    const asked = command === "abort";
    return {
      ...result,
      outcome: asked || result.outcome === "done" ? "aborted" : "failed",
      exitCode: asked ? 0 : 1,
      next: [],
    };
  };
  const start = (driver: PulumiStackDriver): Promise<Ending> => {
    context.mask(secretsOfWorkflow(driver.entries));
    current = new WorkflowRun(driver);
    return act(driver, current);
  };
  return locked(context, command, start, { overWorkflow: true, forgets, conclude });
}

/** Goes on with the unfinished workflow. `answer` checks that the command makes sense where it stands. */
function carryOn(
  context: Context,
  command: string,
  answer: (standing: Standing) => Answer | undefined,
): Promise<Result> {
  return lockedWorkflow(context, command, (driver, current) => {
    const standing = standingOf(notesIn(driver.entries));
    if (!standing) throw noWorkflow(driver);
    return current.play({ ...standing.began, args: {} }, answer(standing));
  });
}

function noWorkflow({ context }: PulumiStackDriver): ChangeoverError {
  return new ChangeoverError(`Stack ${context.stack.name} has no unfinished workflow.`, {
    code: "not-found",
    fix: "Start one with `changeover run NAME`. `changeover history` shows how the last one ended.",
  });
}

export function run(context: Context, name: string, args: Given = {}): Promise<Result> {
  return lockedWorkflow(context, `run ${quoted(name)}`, (driver, current) => {
    const { runId: id, startedAt: at, stack } = context;
    refuseOverWorkflow(stack.name, driver.entries);
    return current.play({ id, name, args, at, by: context.origin.by });
  });
}

export function resume(context: Context, assume?: ResumeOptions["assume"]): Promise<Result> {
  return carryOn(context, assume ? `resume --assume ${assume}` : "resume", ({ began, asking }) => {
    if (assume === undefined) return undefined;
    if (assume !== "done" && assume !== "not-done")
      throw new ChangeoverError(`Nothing can be assumed ${JSON.stringify(assume)}.`, {
        fix: 'Use "done" or "not-done".',
      });
    if (asking?.once) return { kind: assume === "done" ? "passed" : "again", call: asking.call };
    throw new ChangeoverError(`Workflow "${began.name}" has no \`once\` step in doubt.`, {
      fix: "Resume without --assume. `changeover status` shows where it stands.",
    });
  });
}

export function approve(context: Context, name: string | undefined): Promise<Result> {
  return carryOn(context, name === undefined ? "approve" : `approve ${quoted(name)}`, ({ began, asking }) => {
    const waiting = asking?.type === "approve" ? asking : undefined;
    const names = [undefined, waiting?.name, context.redactor.redact(waiting?.name ?? "")];
    if (waiting && names.includes(name)) return { kind: "passed", call: waiting.call };
    throw new ChangeoverError(
      `Workflow "${began.name}" waits for ${waiting ? `the approval "${waiting.name}", not "${name}"` : "no approval"}.`,
      { fix: "`changeover status` shows where it stands." },
    );
  });
}

export function abort(context: Context, options: AbortOptions): Promise<Result> {
  if (options.forget) return lockedWorkflow(context, "abort --forget", forget, true);
  return carryOn(context, "abort", ({ began, committed }) => {
    if (!committed) return { kind: "abort" };
    throw new ChangeoverError(`Workflow "${began.name}" is past its point of no return, so nothing was undone.`, {
      code: "workflow-unfinished",
      fix: "Finish it with `changeover resume`. As a last resort, `changeover abort --forget` gives it up as it stands.",
      exitCode: 4,
    });
  });
}

/** It reads none of the notes, which may be damaged. */
async function forget(driver: PulumiStackDriver): Promise<Ending> {
  const { state } = await driver.read();
  if (openWorkflowIn(driver.entries).length === 0 && !state.ledger.workflow) throw noWorkflow(driver);
  await storeMark(driver, undefined);
  await driver.record({ kind: "workflow", note: { note: "ended" } });
  driver.context.say(
    "warning",
    "The workflow was given up. Nothing was undone, and the params stay as it left them: look at `changeover status` and `changeover preview`.",
  );
  return { state, failures: [], stranded: false, seen: [] };
}
