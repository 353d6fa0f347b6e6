// The one checker of what users pass. A rule is a zod schema whose message finishes the sentence "It must be …".
import * as z from "zod/mini";
import { ChangeoverError } from "./errors";

export type Rule = z.ZodMiniType;

type Issue = z.core.$ZodIssue;
type Reader = (value: unknown, name: string) => unknown;

/** Whether this is an Output or a promise. */
export function isPending(value: unknown): boolean {
  return value instanceof Promise || (typeof value === "object" && value !== null && "__pulumiOutput" in value);
}

export function isKnownObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isPending(value);
}

export function must(be: string, test: (value: unknown) => boolean, fix?: string): Rule {
  return z.custom(test, { error: be, params: { fix } });
}

/** Passes what `read` can read. `read` words its own refusal, as a ChangeoverError that calls the value `name`. */
export function readBy(read: Reader): Rule {
  const isReadable = (value: unknown): boolean => {
    try {
      read(value, "It");
      return true;
    } catch {
      return false;
    }
  };
  return z.custom(isReadable, { params: { read } });
}

/** Each rule sees only what the ones before it have passed. */
export function all(first: Rule, ...rest: Rule[]): Rule {
  return rest.reduce((before, rule) => z.pipe(before, rule), first);
}

/** Holds a value against `rule` if it `applies`, and else against `otherwise`. */
export function either(applies: (value: unknown) => boolean, rule: Rule, otherwise: Rule): Rule {
  return z.unknown().check((payload) => {
    const { error } = (applies(payload.value) ? rule : otherwise).safeParse(payload.value);
    payload.issues.push(...((error?.issues ?? []) as z.core.$ZodRawIssue[]));
  });
}

export function optional(rule: Rule): Rule {
  return z.nullish(rule);
}

export function listOf(rule: Rule): Rule {
  return z.array(rule, "a list");
}

export function mapOf(key: Rule, rule: Rule): Rule {
  const copy = z.transform((value) => ({ ...(value as object) }));
  return all(must("an object", isKnownObject), copy, z.record(key as z.ZodMiniString, rule));
}

/** An object with no fields but these. `advise` may know better what to do about another than to list them. */
export function fields(
  required: Record<string, Rule>,
  others: Record<string, Rule> = {},
  advise?: (stray: string) => string | undefined,
): Rule {
  const shape = {
    ...required,
    ...Object.fromEntries(Object.entries(others).map(([key, rule]) => [key, optional(rule)])),
  };
  const names = Object.keys(shape);
  const error = (issue: z.core.$ZodRawIssue): string =>
    (issue.code === "unrecognized_keys" && advise?.(issue.keys[0] ?? "")) || `It takes ${names.join(", ")}.`;
  return all(
    must(`an object, such as { ${names.slice(0, 3).join(", ")} }`, isKnownObject),
    z.strictObject(shape, { error }),
  );
}

/** What a template string makes of an Output. */
const stringifiedOutput = "Calling [toString] on an [Output<T>]";

export const anything: Rule = z.unknown();
export const flag: Rule = z.boolean("true or false");
export const text: Rule = all(
  z.string("text"),
  must(
    "text with no Output in a plain template string",
    (value) => !String(value).includes(stringifiedOutput),
    "Write sh`…` for a script, or pulumi.interpolate`…` for other text.",
  ),
);

/** Text that passes `test`. */
export function textThat(be: string, test: (value: string) => boolean, fix?: string): Rule {
  const isText = (value: unknown): boolean => typeof value === "string";
  return all(
    must(be, isText, fix),
    text,
    must(be, (value) => test(value as string), fix),
  );
}

export function matching(be: string, pattern: RegExp, fix?: string): Rule {
  return textThat(be, (value) => pattern.test(value), fix);
}

export function whole(least: number, most?: number): Rule {
  const be = most === undefined ? `a whole number, ${least} or more` : `a whole number from ${least} to ${most}`;
  return z.int(be).check(z.gte(least, be), z.lte(most ?? Number.MAX_SAFE_INTEGER, be));
}

/**
 * Throws a ChangeoverError that calls the value `name`, and never quotes it, since it may be a secret in the wrong
 * place. It passes over Outputs, so the same rule runs at the call and again once they are known.
 */
export function check(rule: Rule, value: unknown, name: string): void {
  const issues = (rule.safeParse(value).error?.issues ?? []).filter(({ path }) => !isPending(valueAt(value, path)));
  // A misspelt field explains why another is missing.
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  if (issue) throw refusal(issue, valueAt(value, issue.path), name);
}

function valueAt(value: unknown, path: PropertyKey[]): unknown {
  return path.reduce((outer, key) => Object(outer)[key], value);
}

function refusal(issue: Issue, value: unknown, root: string): ChangeoverError {
  const nameAt = (path: PropertyKey[]): string =>
    root + path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  const name = nameAt(issue.path);
  if (issue.code === "unrecognized_keys") {
    const [stray = ""] = issue.keys;
    const problem = /^\w{1,30}$/.test(stray) ? `no option "${stray}"` : "an unknown field";
    return new ChangeoverError(`${name} has ${problem}.`, { fix: issue.message });
  }
  if (issue.code === "invalid_key")
    return new ChangeoverError(`Each name in ${nameAt(issue.path.slice(0, -1))} must be ${issue.issues[0]?.message}.`);
  const { read, fix }: { read?: Reader; fix?: string } = (issue.code === "custom" && issue.params) || {};
  read?.(value, name);
  return new ChangeoverError(`${name} ${value == null ? "is missing. It must" : "must"} be ${issue.message}.`, { fix });
}
