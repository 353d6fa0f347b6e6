// The rules for what built-in actions take.
import { parseWait } from "../core/duration";
import { check, fields as fieldsWithAdvice, matching, must, type Rule, whole } from "../core/rules";
import { isFiles } from "../steps/files";

export * from "../core/rules";

const stepOptions = ["timeout", "retries", "interval", "stableFor", "secret"];

/** An object with no fields but these. */
export function fields(required: Record<string, Rule>, others: Record<string, Rule> = {}): Rule {
  return fieldsWithAdvice(required, others, (stray) =>
    stepOptions.includes(stray)
      ? `${stray} is an option of the step: give it after the action, as in gen.verify(name, action, { ${stray} }).`
      : undefined,
  );
}

export const filled = matching("text that is not empty and has no NUL character", /^(?=\s*\S)[^\0]*$/);
export const port = whole(1, 65535);
export const host = matching(
  "a host name or an IP address, with no user, port or scheme",
  /^(\w[\w.-]*|\[?[\da-f]*:[\da-f]*:[\da-f:.]*(%[\w.-]+)?\]?)$/i,
);
export const source = must("what files() returns", isFiles, 'Wrap the path, as in files("./site").');
export const duration = must('a length of time from "1ms" to "24d", such as "90s" or "1h30m"', (value) => {
  try {
    return parseWait(value as string, "It") > 0;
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
  for (const name of Object.keys(rules) as Name[]) check(rules[name], args[name], `${callee}'s ${name}`);
}
