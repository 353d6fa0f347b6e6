import { type Action, type BuiltInContext, define, type Inputs } from "../steps/action";
import { checkArguments, isKnownObject, type Rule } from "./arguments";

interface BuiltIn<Args, Result> {
  rules: { [Name in keyof Args]-?: Rule };
  /** Refuses arguments that are each right, and make no sense together. It must pass over Outputs. */
  checkTogether?(args: Args): void;
  /** Stored with generations. Fields that are unset, false or empty are dropped, so a new option changes nothing. */
  fingerprint(args: Args): Record<string, unknown>;
  /** The secrets that it writes to the server, where `fingerprint` leaves them out. A change to one rebuilds too. */
  writes?(args: Args): Record<string, string> | undefined;
  run(args: Args, context: BuiltInContext): Promise<Result>;
}

/** `defineAction`, with arguments checked at the call as far as they are known, and in full before the action runs. */
export function builtIn<Args, Result>(
  name: string,
  { rules, checkTogether, fingerprint, writes, run }: BuiltIn<Args, Result>,
): (args: { [Name in keyof Args]: unknown }) => Action<Result> {
  const check = (args: { [Name in keyof Args]: unknown }): void => {
    checkArguments<keyof Args & string>(name, rules, args);
    checkTogether?.(args as Args);
  };
  const create = define<Args, Result>(`changeover:${name}`, {
    async run(args, context) {
      check(args);
      context.signal.throwIfAborted();
      return run(args, context);
    },
    fingerprint: (args) => Object.fromEntries(Object.entries(fingerprint(args)).filter(([, value]) => isSet(value))),
    writes,
  });
  return (args) => {
    check(args);
    return create(args as Inputs<Args>);
  };
}

/** The same context, for a part of an action that ends at another time. */
export function withSignal(context: BuiltInContext, signal: AbortSignal): BuiltInContext {
  return {
    phase: context.phase,
    stepKind: context.stepKind,
    ownHost: context.ownHost,
    hostKeys: context.hostKeys,
    warn: context.warn,
    signal,
    attempt: context.attempt,
    idempotencyKey: context.idempotencyKey,
    memory: context.memory,
    log: context.log.bind(context),
    progress: context.progress.bind(context),
    mask: context.mask.bind(context),
    share: context.share.bind(context),
    run: context.run.bind(context),
  };
}

function isSet(value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0;
  return isKnownObject(value) ? Object.keys(value).length > 0 : value != null && value !== false;
}
