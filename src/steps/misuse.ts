import { ChangeoverError } from "../core/errors";
import { here } from "../system/location";

/** An error in the user's program, at the place that called the library. */
export function misuse(message: string, fix: string): ChangeoverError {
  return new ChangeoverError(message, { fix, where: here()() });
}

/** Refuses what a type checker would have, since JavaScript programs have none. */
export function checkKeys(what: string, given: unknown, allowed: readonly string[]): void {
  if (typeof given !== "object" || given === null)
    throw misuse(`${what} must be an object.`, `It takes ${allowed.join(", ")}.`);
  const stranger = Object.keys(given).find((key) => !allowed.includes(key));
  if (stranger !== undefined) throw misuse(`${what} has no option "${stranger}".`, `It takes ${allowed.join(", ")}.`);
}
