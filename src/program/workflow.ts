import type { Plan } from "../core/plan";
import { type ArgTypes, isOfType, type WorkflowArg } from "../core/workflow/args";
import type { Action, ActionContext } from "../steps/action";
import { checkKeys, misuse } from "../steps/misuse";
import type { CheckOptions, StepOptions } from "../steps/options";
import type { ParamChange } from "./param";
import { sessionFor } from "./session";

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
  step<Result>(name: string, work: Work<Result>, options?: WorkflowStepOptions): Promise<Result>;
  /** Polls until it passes. A function fails by throwing or by returning `false`. */
  check<Result>(name: string, work: Work<Result>, options?: CheckOptions): Promise<Result>;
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

type Run<Args extends WorkflowArgs> = (
  wf: WorkflowContext,
  args: { -readonly [Name in keyof Args]: ArgTypes[Args[Name]["type"]] },
) => unknown;

export interface WorkflowDefinition extends WorkflowOptions<WorkflowArgs> {
  run(wf: WorkflowContext, args: never): unknown;
}

/** Several states of the stack and the steps between them, as one durable run: `changeover run NAME`. */
export class Workflow<const Args extends WorkflowArgs = Record<never, never>> {
  constructor(name: string, run: Run<Args>);
  constructor(name: string, options: WorkflowOptions<Args>, run: Run<Args>);
  constructor(
    readonly name: string,
    second: WorkflowOptions<Args> | Run<Args>,
    third?: Run<Args>,
  ) {
    const { workflows } = sessionFor(name);
    const [options, run] = typeof second === "function" ? [{}, second] : [second, third];
    const what = `Workflow "${name}"`;
    if (typeof run !== "function")
      throw misuse(`${what} has no function.`, `Write new Workflow("${name}", async (wf) => { … }).`);
    checkKeys(what, options, ["args", "description"]);
    if (workflows.has(name)) throw misuse(`Two workflows are named "${name}".`, "Rename one of them.");
    for (const [key, arg] of Object.entries(options.args ?? {})) {
      const label = `Argument "${key}" of workflow "${name}"`;
      checkKeys(label, arg, ["type", "default", "secret", "description"]);
      if (!["string", "number", "boolean"].includes(arg.type))
        throw misuse(`${label} has the type ${JSON.stringify(arg.type)}.`, 'Use "string", "number" or "boolean".');
      if (arg.default !== undefined && !isOfType(arg.type, arg.default))
        throw misuse(`${label} has a default that is not a ${arg.type}.`, "Change the default, or the type.");
    }
    workflows.set(name, { ...options, run });
  }
}
