import type * as pulumi from "@pulumi/pulumi";
import { ChangeoverError } from "../core/errors";
import type { Phase } from "../core/pass";
import type { AsStored } from "./as-stored";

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

/** The host keys that the stack has pinned, by name. `host` is the address that they belong to. */
export interface HostKeyStore {
  get(name: string, host: string): Promise<string | undefined>;
  set(name: string, host: string, keys: string): Promise<void>;
}

/** What the runner tells the built-in actions besides. */
export interface BuiltInContext extends ActionContext {
  readonly phase?: Phase | undefined;
  /** The kind of the step's own action, which may have run this one. */
  readonly stepKind?: string | undefined;
  /** The `host` of the generation's own server, as `gen.host` declared it. */
  readonly ownHost?: string | undefined;
  readonly hostKeys?: HostKeyStore | undefined;
  /** Shows a warning with the run's own. */
  readonly warn?: ((text: string) => void) | undefined;
}

export interface ActionOptions<Args> {
  /**
   * The part of the arguments whose change builds a new generation, when the action provisions.
   * Leave out credentials and timeouts. Defaults to all of them.
   */
  fingerprint?: (args: Args) => unknown;
}

export interface Definition<Args = unknown, Result = unknown> {
  run(args: Args, context: ActionContext): Result | Promise<Result>;
  fingerprint(args: Args): unknown;
  /** By name: the secrets that a built-in action writes to the server, and that `fingerprint` leaves out. */
  writes?: ((args: Args) => Record<string, string> | undefined) | undefined;
  /** The user's function. Changeover's own actions have none, so that an upgrade rebuilds nothing. */
  source?: unknown;
}

// On globalThis, so that a package with its own copy of changeover defines into the same table.
const shared = globalThis as { [key: symbol]: Map<string, Definition> | undefined };
const key = Symbol.for("changeover.actions");
const definitions = shared[key] ?? new Map<string, Definition>();
shared[key] = definitions;

/**
 * Defines a kind of work, and returns a function from arguments to an action of that kind.
 * Arguments and results are JSON data. It fails by throwing or by returning `false`.
 * Define actions at the top level of a module: a stored step finds its code by `kind`.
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
  const source = kind.startsWith("changeover:") ? undefined : run;
  return define(kind, { run, fingerprint: options.fingerprint ?? ((args) => args), source });
}

export function define<Args, Result>(
  kind: string,
  definition: Definition<Args, Result>,
): (args: Inputs<Args>) => Action<Result> {
  definitions.set(kind, definition as Definition);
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
  run: (args: AsStored<pulumi.Unwrap<Args>>, context: ActionContext) => Result | Promise<Result>,
): Action<Result> {
  if (typeof run !== "function")
    throw new ChangeoverError("call needs arguments and a function.", { fix: "Write call({}, async () => { … })." });
  return define<unknown, Result>(`${functionPrefix}${++functions}`, {
    async run(resolved, context) {
      const result = await run(resolved as AsStored<pulumi.Unwrap<Args>>, context);
      if (result === false) throw new Error("The function returned false.");
      return result;
    },
    fingerprint: (resolved) => resolved,
    source: run,
  })(args);
}

export function isFunctionCall(action: Pick<Action, "kind">): boolean {
  return action.kind.startsWith(functionPrefix);
}
