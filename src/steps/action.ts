import type * as pulumi from "@pulumi/pulumi";
import { ChangeoverError } from "../core/errors";

/** `T`, where any part may also be an Output or a promise. */
export type Inputs<T> =
  | pulumi.Input<T>
  | (T extends readonly (infer Item)[]
      ? readonly Inputs<Item>[]
      : T extends object
        ? { [Key in keyof T]: Inputs<T[Key]> }
        : never);

/** A named kind of work plus its arguments. It does nothing until a step runs it. */
export interface Action<Result = unknown> {
  readonly kind: string;
  readonly args: unknown;
  /** Never set: it carries the type of the result. */
  readonly result?: Result;
}

/** What a running action can use. */
export interface ActionContext {
  /** Aborted when the step times out or the run stops. End whatever you started, then throw. */
  readonly signal: AbortSignal;
  /** 1 for the first try. */
  readonly attempt: number;
  /** The same for every try of this step, across crashes too. */
  readonly idempotencyKey: string;
  /** Small facts kept with the generation and shared by its steps, such as host keys. Stored encrypted. */
  readonly memory: Map<string, string>;
  /** Appends raw output to the step's log, with secrets masked. It adds no newline. */
  log(output: string | Uint8Array): void;
  /** Replaces the step's one-line status, such as "41 of 120 MB". */
  progress(text: string): void;
  /** Masks this text in all logs, events and errors from now on. */
  mask(secret: string): void;
  /** Opens something once for all steps of this generation that give the same key, and closes it when the pass ends. */
  share<T>(key: string, open: () => Promise<T>, close: (value: T) => void | Promise<void>): Promise<T>;
  /** Runs another action as part of this one. */
  run<Result>(action: Action<Result>): Promise<Result>;
}

export interface ActionOptions<Args> {
  /**
   * The part of the arguments whose change builds a new generation, when the action provisions.
   * Leave out credentials and timeouts. Defaults to all of them.
   */
  fingerprint?: (args: Args) => unknown;
}

export interface Definition {
  run(args: unknown, context: ActionContext): unknown;
  fingerprint(args: unknown): unknown;
}

// On globalThis, so that a package with its own copy of changeover defines into the same table.
const shared = globalThis as { [key: symbol]: Map<string, Definition> | undefined };
const key = Symbol.for("changeover.actions");
const definitions = shared[key] ?? new Map<string, Definition>();
shared[key] = definitions;

/**
 * Defines a kind of work, and returns a function from arguments to an action of that kind.
 * Arguments and results are JSON data. Define actions at the top level of a module: a stored step finds its code by `kind`.
 */
export function defineAction<Args, Result>(
  kind: string,
  run: (args: Args, context: ActionContext) => Result | Promise<Result>,
  options: ActionOptions<Args> = {},
): (args: Inputs<Args>) => Action<Result> {
  if (typeof kind !== "string" || kind === "" || typeof run !== "function") {
    throw new ChangeoverError("defineAction needs a name and a function.", {
      fix: 'Call it as defineAction("my.action", async (args, context) => { … }).',
    });
  }
  const earlier = definitions.get(kind);
  if (earlier && !kind.startsWith("changeover:") && String(earlier.run) !== String(run)) {
    throw new ChangeoverError(`Two different actions are both named "${kind}".`, { fix: "Rename one of them." });
  }
  definitions.set(kind, { run, fingerprint: options.fingerprint ?? ((args) => args) });
  return (args) => ({ kind, args });
}

export function definitionOf(kind: string): Definition | undefined {
  return definitions.get(kind);
}

const functionPrefix = "changeover:function:";
let functions = 0;

/**
 * Makes an action of a plain function, for a one-off check or step. It fails by throwing or by returning `false`.
 * A function cannot be stored, so activate and retire steps need `defineAction`.
 */
export function call<Args, Result>(
  args: Args,
  run: (args: pulumi.Unwrap<Args>, context: ActionContext) => Result | Promise<Result>,
): Action<Result> {
  return defineAction<pulumi.Unwrap<Args>, Result>(`${functionPrefix}${++functions}`, async (resolved, context) => {
    const result = await run(resolved, context);
    if (result === false) throw new Error("The function returned false.");
    return result;
  })(args as Inputs<pulumi.Unwrap<Args>>);
}

export function isFunctionCall(action: Pick<Action, "kind">): boolean {
  return action.kind.startsWith(functionPrefix);
}
