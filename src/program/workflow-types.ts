// What a workflow is given, and what defines one.
import type { Plan } from "../core/plan";
import type { WorkflowArg } from "../core/workflow/args";
import type { Action, ActionContext } from "../steps/action";
import type { AsStored, StoredOrNull } from "../steps/as-stored";
import type { CheckOptions, StepOptions } from "../steps/options";

/** A new value for a param. It does nothing until a workflow applies it. */
export interface ParamChange {
  readonly param: string;
  readonly value: unknown;
}

/** What a step does: an action, or a function of your own. */
export type Work<Result> = Action<Result> | ((context: ActionContext) => Result | Promise<Result>);

export interface WorkflowStepOptions extends StepOptions {
  /** It must not run twice. If it is interrupted, a person must say whether it took effect. */
  once?: boolean;
}

export interface ApplyOptions {
  /** `false` applies the latest plan of this command without the preview that would show whether it is stale. */
  recheck?: boolean;
}

/** What a workflow can do. Each call is stored in the journal, and a replay gets the stored result. */
export interface WorkflowContext {
  /** Runs until one try passes, and resolves to its result as plain data. Throws a StepError if none does. */
  step<Result>(name: string, work: Action<Result>, options?: WorkflowStepOptions): Promise<StoredOrNull<Result>>;
  step<Result>(name: string, work: Work<Result>, options?: WorkflowStepOptions): Promise<AsStored<Result>>;
  /** Polls until it passes. It fails by throwing or by returning `false`. */
  check<Result>(name: string, work: Action<Result>, options?: CheckOptions): Promise<StoredOrNull<Result>>;
  check<Result>(name: string, work: Work<Result>, options?: CheckOptions): Promise<AsStored<Result>>;
  /** The stack's outputs now. Secret ones are plain values here, and masked in all output. */
  outputs<Outputs = Record<string, unknown>>(): Promise<Outputs>;
  /** What `up` would do with these params. It changes nothing. */
  plan(changes?: readonly ParamChange[]): Promise<Plan>;
  /** Stores the params and does what `up` does. A plan is refused if the stack or the program has changed since. */
  apply(planOrChanges?: Plan | readonly ParamChange[], options?: ApplyOptions): Promise<void>;
  /** Pauses the workflow until a person runs `changeover approve`. */
  approve(name: string, question: string): Promise<void>;
  /** Runs if the workflow fails or is aborted before `commit`. Handlers run last to first. */
  onAbort(name: string, handler: () => unknown): void;
  /** Runs when the workflow ends, whether it is finished or undone. */
  always(name: string, handler: () => unknown): void;
  /** The point of no return. From here on nothing is undone, and `resume` tries a failed step again. */
  commit(): Promise<void>;
}

export type WorkflowArgs = Record<string, WorkflowArg>;

export interface WorkflowOptions<Args extends WorkflowArgs> {
  args?: Args;
  description?: string;
}

export interface WorkflowDefinition extends WorkflowOptions<WorkflowArgs> {
  run(wf: WorkflowContext, args: never): unknown;
}
