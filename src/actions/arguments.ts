import { parseDuration } from "../core/duration";
import { ChangeoverError } from "../core/errors";
import { isFiles } from "../steps/files";

/**
 * Checks one argument, and throws a ChangeoverError that calls it `name`. A rule never quotes a value, which may be a
 * secret in the wrong place. It passes over Outputs, so the same rule runs at the call and again before the action.
 */
export type Rule = (value: unknown, name: string) => void;

/** Whether this is an Output or a promise. */
export function isPending(value: unknown): boolean {
  return value instanceof Promise || (typeof value === "object" && value !== null && "__pulumiOutput" in value);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isPending(value);
}

export function must(be: string, test: (value: unknown) => boolean, fix?: string): Rule {
  return (value, name) => {
    if (isPending(value)) return;
    if (typeof value === "string" && value.includes("Calling [toString] on an [Output<T>]")) {
      throw new ChangeoverError(`${name} has an Output in a plain template string.`, {
        fix: "Write sh`…` for a script, or pulumi.interpolate`…` for other text.",
      });
    }
    if (test(value)) return;
    throw new ChangeoverError(`${name} ${value == null ? "is missing. It must" : "must"} be ${be}.`, { fix });
  };
}

export function matching(be: string, pattern: RegExp, fix?: string): Rule {
  return must(be, (value) => typeof value === "string" && pattern.test(value), fix);
}

export function whole(least: number, most = Number.MAX_SAFE_INTEGER): Rule {
  return must(
    most === Number.MAX_SAFE_INTEGER ? `a whole number, ${least} or more` : `a whole number from ${least} to ${most}`,
    (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
  );
}

/** Applies `rule` to a value that is known. */
export function known(rule: Rule): Rule {
  return (value, name) => {
    if (!isPending(value)) rule(value, name);
  };
}

export function all(...rules: Rule[]): Rule {
  return known((value, name) => {
    for (const rule of rules) rule(value, name);
  });
}

export function optional(rule: Rule): Rule {
  return (value, name) => {
    if (value != null) rule(value, name);
  };
}

export function listOf(rule: Rule): Rule {
  return all(must("a list", Array.isArray), (value, name) => {
    for (const [index, item] of (value as unknown[]).entries()) rule(item, `${name}[${index}]`);
  });
}

export function mapOf(key: Rule, rule: Rule): Rule {
  return all(must("an object", isRecord), (value, name) => {
    for (const [field, item] of Object.entries(value as object)) {
      key(field, `Each name in ${name}`);
      rule(item, `${name}.${field}`);
    }
  });
}

const stepOptions = ["timeout", "retries", "interval", "stableFor"];

/** An object with no fields but these. */
export function fields(required: Record<string, Rule>, others: Record<string, Rule> = {}): Rule {
  const names = [...Object.keys(required), ...Object.keys(others)];
  return all(must(`an object, such as { ${names.slice(0, 3).join(", ")} }`, isRecord), (value, name) => {
    const record = value as Record<string, unknown>;
    const stray = Object.keys(record).find((field) => !names.includes(field));
    if (stray !== undefined) {
      throw new ChangeoverError(
        `${name} has ${/^\w{1,30}$/.test(stray) ? `"${stray}"` : "a field"}, which is unknown.`,
        {
          fix: stepOptions.includes(stray)
            ? `${stray} is an option of the step: give it after the action, as in gen.verify(name, action, { ${stray} }).`
            : `It takes ${names.join(", ")}.`,
        },
      );
    }
    for (const [field, rule] of Object.entries(required)) rule(record[field], `${name}.${field}`);
    for (const [field, rule] of Object.entries(others)) optional(rule)(record[field], `${name}.${field}`);
  });
}

export const text = must("text", (value) => typeof value === "string");
export const filled = matching("text that is not empty and has no NUL character", /^(?=\s*\S)[^\0]*$/);
export const flag = must("true or false", (value) => typeof value === "boolean");
export const port = whole(1, 65535);
export const host = matching(
  "a host name or an IP address, with no user, port or scheme",
  /^(\w[\w.-]*|\[?[\da-f]*:[\da-f]*:[\da-f:.]*(%[\w.-]+)?\]?)$/i,
);
export const source = must("what files() returns", isFiles, 'Wrap the path, as in files("./site").');
export const duration = must('a length of time from "1ms" to "24d", such as "90s" or "1h30m"', (value) => {
  try {
    const milliseconds = parseDuration(value as string, "It");
    // Node's timers fire at once beyond this.
    return milliseconds > 0 && milliseconds < 2 ** 31;
  } catch {
    return false;
  }
});

/** A host as sockets and ssh want it: an IPv6 address loses its brackets. */
export function bare(name: string): string {
  return name.replace(/^\[|\]$/g, "");
}

/** A host and port as people write them. */
export function address(name: string, number: number | string | undefined): string {
  if (number === undefined) return bare(name);
  return `${name.includes(":") ? `[${bare(name)}]` : name}:${number}`;
}

/** Holds each of a function's arguments against its rule. */
export function checkArguments<Name extends string>(
  callee: string,
  rules: Record<Name, Rule>,
  args: Record<Name, unknown>,
): void {
  for (const name of Object.keys(rules) as Name[]) rules[name](args[name], `${callee}'s ${name}`);
}
