import { ChangeoverError } from "../core/errors";
import { anything, check, fields, isPending, type Rule } from "../core/rules";
import { here } from "../system/location";

/** An error in the user's program, at the place that called the library. */
export function misuse(message: string, fix: string): ChangeoverError {
  return new ChangeoverError(message, { code: "invalid-program", fix, where: here()() });
}

/** Runs `read`, and gives what it refuses the place that called the library. */
export function atCall<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!ChangeoverError.is(error)) throw error;
    throw new ChangeoverError(error.message, { code: "invalid-program", fix: error.fix, where: here()() });
  }
}

/** Refuses what a type checker would have, since JavaScript programs have none. Each option may be left out. */
export function checkOptions(what: string, given: unknown, rules: Record<string, Rule>): void {
  const names = Object.keys(rules);
  checkKeys(what, given, names);
  for (const name of names) {
    const value = (given as Record<string, unknown>)[name];
    // Options are read at once, so an Output is refused as an object would be.
    if (value != null)
      atCall(() => check(rules[name] as Rule, isPending(value) ? {} : value, `The option ${name} of ${what}`));
  }
}

/** Like `checkOptions`, where the caller checks the values. */
export function checkKeys(what: string, given: unknown, allowed: readonly string[]): void {
  const rule = fields({}, Object.fromEntries(allowed.map((key) => [key, anything])));
  atCall(() => check(rule, isPending(given) ? false : given, what));
}
