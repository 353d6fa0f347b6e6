import { anything, flag, text } from "../core/rules";
import { type ArgTypes, isOfType } from "../core/workflow/args";
import { checkKeys, checkOptions, misuse } from "../steps/misuse";
import { sessionFor } from "./session";
import type { WorkflowArgs, WorkflowContext, WorkflowOptions } from "./workflow-types";

type Run<Args extends WorkflowArgs> = (
  wf: WorkflowContext,
  args: { -readonly [Name in keyof Args]: ArgTypes[Args[Name]["type"]] },
) => unknown;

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
      checkOptions(label, arg, { type: anything, default: anything, secret: flag, description: text });
      if (!["string", "number", "boolean"].includes(arg.type))
        throw misuse(`${label} has the type ${JSON.stringify(arg.type)}.`, 'Use "string", "number" or "boolean".');
      if (arg.default !== undefined && !isOfType(arg.type, arg.default))
        throw misuse(`${label} has a default that is not a ${arg.type}.`, "Change the default, or the type.");
    }
    workflows.set(name, { ...options, run });
  }
}
