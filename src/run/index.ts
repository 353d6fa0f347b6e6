// The operations, as library functions. Each loads its code when it is called, so that a program does not pay for it.

import type { DestroyOptions } from "./commands/destroy";
import type { InitOptions, InitResult } from "./commands/init";
import type { UnlockOptions } from "./commands/unlock";
import type { Context } from "./context";
import type { DrillOptions, DrillResult } from "./drill/types";
import type { CheckResult, Plan, Result, Status } from "./events";
import type { RunRecord } from "./journal/history";
import type { LogsOptions, LogsResult } from "./logs";
import type { PreviewOptions, RunOptions, StackOptions } from "./options";
import type { ShellOptions, ShellResult } from "./shell";
import type { WatchOptions } from "./watch/options";
import type { AbortOptions, ApproveOptions, ResumeOptions, WorkflowRunOptions } from "./workflow";

export type { Traffic } from "../core/drill/traffic";
export type { ValueChange, ValueChanges } from "../core/plan";
export type { Task } from "../core/watch/memory";
export type { DestroyOptions } from "./commands/destroy";
export type { InitOptions, InitResult } from "./commands/init";
export type { UnlockOptions } from "./commands/unlock";
export type { DrillOptions, DrillPart, DrillPlan, DrillResult } from "./drill/types";
export type {
  CheckResult,
  Event,
  EventBody,
  GenerationStatus,
  Leak,
  Pause,
  Plan,
  ResourceChange,
  Result,
  Status,
  UnitChange,
  UnitStatus,
  WorkflowStatus,
} from "./events";
export type { RunRecord, StepRecord } from "./journal/history";
export type { LogEntry, LogsOptions, LogsResult } from "./logs";
export type { PreviewOptions, RunOptions, StackOptions } from "./options";
export type { ShellOptions, ShellResult, ShellSession } from "./shell";
export { pin, skip, unpin, unskip, type VersionOptions } from "./versions";
export type { WebhookEvent } from "./watch/deliveries";
export type { WatchOptions, WebhookOptions, WebhookRoute } from "./watch/options";
export type { WatchStatus } from "./watch/status-types";
export type { AbortOptions, ApproveOptions, ResumeOptions, WorkflowRunOptions } from "./workflow";

async function onStack<T>(options: RunOptions, act: (context: Context) => Promise<T>): Promise<T> {
  return (await import("./context.js")).Context.use(options, act);
}

/** Plans, and changes nothing. */
export async function preview(options: PreviewOptions = {}): Promise<Plan> {
  return onStack(options, async (context) => (await import("./commands/preview.js")).preview(context));
}

/** Reads the cloud, and runs the live generations' verify and confirm steps. It changes nothing. */
export async function check(
  options: StackOptions & Pick<PreviewOptions, "configFile" | "signal" | "waitForLock"> = {},
): Promise<CheckResult> {
  return onStack(options, async (context) => (await import("./commands/check.js")).check(context));
}

/** Plans and applies. A failed deployment is a result; bad usage, a bad program or a held stack is a ChangeoverError. */
export async function up(options: RunOptions = {}): Promise<Result> {
  const { plan } = options;
  if (plan === undefined) return onStack(options, async (context) => (await import("./commands/up.js")).up(context));
  return onStack(options, async (context) => (await import("./commands/preview.js")).upAsSaved(context, plan));
}

/** Like `up`, with a new generation for these units or members even if nothing changed. */
export function replace(units: string | string[], options: RunOptions = {}): Promise<Result> {
  return up({ ...options, replace: [units].flat() });
}

/** Returns the readers of these units or members to the generation that `keepPrevious` kept. */
export async function rollback(units: string | string[], options: RunOptions = {}): Promise<Result> {
  return onStack(options, async (context) =>
    (await import("./commands/rollback.js")).rollback(context, [units].flat()),
  );
}

/** Goes on with the failed generations of these units or members, from the step that failed. */
export async function retry(units: string | string[], options: RunOptions = {}): Promise<Result> {
  return onStack(options, async (context) => (await import("./commands/candidates.js")).retry(context, [units].flat()));
}

/** Verifies the waiting candidates of these units again, and switches to them. With no units, all that wait. */
export async function promote(units: string | string[] = [], options: RunOptions = {}): Promise<Result> {
  return onStack(options, async (context) =>
    (await import("./commands/candidates.js")).promote(context, [units].flat()),
  );
}

/** Deletes the waiting candidates of these units. With no units, all that wait. */
export async function discard(units: string | string[] = [], options: RunOptions = {}): Promise<Result> {
  return onStack(options, async (context) =>
    (await import("./commands/candidates.js")).discard(context, [units].flat()),
  );
}

/** Retires every generation, then deletes all that the stack has. */
export async function destroy(options: DestroyOptions = {}): Promise<Result> {
  return onStack(options, async (context) => (await import("./commands/destroy.js")).destroy(context, options.remove));
}

/** Runs the program through a release, a failed release, a kill and a rollback on a throwaway stack, while it polls a URL. */
export async function drill(options: DrillOptions = {}): Promise<DrillResult> {
  return (await import("./drill/index.js")).drill(options);
}

/** Starts a workflow. `options.approve` is asked about each plan that it applies, and never answers `wf.approve`. */
export async function run(workflow: string, options: WorkflowRunOptions = {}): Promise<Result> {
  return onStack(options, async (context) =>
    (await import("./workflow/index.js")).run(context, workflow, options.args),
  );
}

/** Goes on with the unfinished workflow. */
export async function resume(options: ResumeOptions = {}): Promise<Result> {
  return onStack(options, async (context) => (await import("./workflow/index.js")).resume(context, options.assume));
}

/** Gives the approval that the unfinished workflow waits for, and goes on with it. */
export async function approve(options: ApproveOptions = {}): Promise<Result> {
  return onStack(options, async (context) => (await import("./workflow/index.js")).approve(context, options.name));
}

/** Undoes the unfinished workflow by running its handlers. */
export async function abort(options: AbortOptions = {}): Promise<Result> {
  return onStack(options, async (context) => (await import("./workflow/index.js")).abort(context, options));
}

/** What `changeover watch` does: polls, and acts on triggers, schedules and webhooks. It resolves once `signal` has stopped it. */
export async function keepWatch(options: WatchOptions = {}): Promise<void> {
  return (await import("./watch/watcher.js")).keepWatch(options);
}

export async function status(options: StackOptions = {}): Promise<Status> {
  return onStack(options, async (context) => (await import("./commands/inspect.js")).status(context));
}

/** The recent runs, newest first. */
export async function history(options: StackOptions = {}): Promise<RunRecord[]> {
  return onStack(options, async (context) => (await import("./commands/inspect.js")).history(context));
}

/** Gives `onLog` all that the steps of a run have printed. */
export async function logs(options: LogsOptions): Promise<LogsResult> {
  return onStack(options, async (context) => (await import("./logs/index.js")).logs(context, options));
}

/** What `changeover ssh` does: a shell or a command on a unit, a member or a generation, or on each member of a fleet. */
export async function shell(name: string, options: ShellOptions): Promise<ShellResult> {
  return onStack(options, async (context) => (await import("./shell/index.js")).shell(context, name, options));
}

/** Removes what a dead run or a dead Pulumi command left locked. Returns false if that was declined. */
export async function unlock(options: UnlockOptions = {}): Promise<boolean> {
  const { approve, ...rest } = options;
  return onStack(rest, async (context) => (await import("./commands/unlock.js")).unlock(context, approve));
}

/** Writes a working project into a folder. */
export async function init(options: InitOptions = {}): Promise<InitResult> {
  return (await import("./commands/init.js")).init(options);
}
