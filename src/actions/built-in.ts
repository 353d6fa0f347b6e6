import { type Action, type ActionContext, defineAction, type Inputs } from "../steps/action";
import { checkArguments, isRecord, type Rule } from "./arguments";

interface BuiltIn<Args, Result> {
  rules: { [Name in keyof Args]-?: Rule };
  /** Stored with generations. Fields that are unset, false or empty are dropped, so a new option changes nothing. */
  fingerprint(args: Args): Record<string, unknown>;
  run(args: Args, context: ActionContext): Promise<Result>;
}

/** `defineAction`, with arguments checked at the call as far as they are known, and in full before the action runs. */
export function builtIn<Args, Result>(
  name: string,
  { rules, fingerprint, run }: BuiltIn<Args, Result>,
): (args: { [Name in keyof Args]: unknown }) => Action<Result> {
  const check = (args: { [Name in keyof Args]: unknown }): void =>
    checkArguments<keyof Args & string>(name, rules, args);
  const create = defineAction<Args, Result>(
    `changeover:${name}`,
    async (args, context) => {
      check(args);
      context.signal.throwIfAborted();
      return run(args, context);
    },
    {
      fingerprint: (args) => Object.fromEntries(Object.entries(fingerprint(args)).filter(([, value]) => isSet(value))),
    },
  );
  return (args) => {
    check(args);
    return create(args as Inputs<Args>);
  };
}

/** The same context, for a part of an action that ends at another time. */
export function withSignal(context: ActionContext, signal: AbortSignal): ActionContext {
  return {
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
  return isRecord(value) ? Object.keys(value).length > 0 : value != null && value !== false;
}
