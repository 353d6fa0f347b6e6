import { type Duration, parseDuration } from "../core/duration";
import { ChangeoverError } from "../core/errors";
import type { Timing } from "../core/records";
import { here } from "../system/location";
import { type Action, definitionOf } from "./action";
import { checkKeys, misuse } from "./misuse";

export interface StepOptions {
  /** How long one try may take. Defaults to "30m". */
  timeout?: Duration;
  /** How many more tries after a failure. Defaults to 0. */
  retries?: number;
  /** The pause between tries. Defaults to "1s". */
  interval?: Duration;
}

export interface CheckOptions {
  /** How long to keep polling. Defaults to "5m". */
  timeout?: Duration;
  /** How many more tries after a failure. By default, as many as fit in the timeout. */
  retries?: number;
  /** The pause between tries. Defaults to "1s". */
  interval?: Duration;
  /** The check must keep passing for this long. */
  stableFor?: Duration;
}

export interface RetireOptions extends StepOptions {
  /** If it fails, warn and delete the generation anyway. */
  optional?: boolean;
}

const allowed = {
  step: ["timeout", "retries", "interval"],
  check: ["timeout", "retries", "interval", "stableFor"],
  retire: ["timeout", "retries", "interval", "optional"],
};

/** Timers overflow beyond this, about 24 days. */
const longest = 2 ** 31 - 1;

/** Like `parseDuration`, with the place in the program. */
export function durationOf(text: Duration, what: string): number {
  try {
    return parseDuration(text, what);
  } catch (error) {
    throw ChangeoverError.is(error) ? new ChangeoverError(error.message, { fix: error.fix, where: here()() }) : error;
  }
}

export function timingOf(what: string, kind: keyof typeof allowed, options: CheckOptions = {}): Timing {
  checkKeys(what, options, allowed[kind]);
  const read = (key: "timeout" | "interval" | "stableFor", fallback: Duration): number =>
    Math.min(longest, durationOf(options[key] ?? fallback, `The ${key} of ${what}`));
  const timing = {
    timeout: read("timeout", kind === "check" ? "5m" : "30m"),
    interval: read("interval", "1s"),
    stableFor: read("stableFor", "0s"),
    retries: options.retries ?? (kind === "check" ? longest : 0),
  };
  if (!Number.isSafeInteger(timing.retries) || timing.retries < 0) {
    throw misuse(
      `The retries of ${what} are ${JSON.stringify(options.retries)}.`,
      "Give a whole number. 0 means one try.",
    );
  }
  if (timing.timeout <= timing.stableFor)
    throw misuse(`The timeout of ${what} leaves no time for it to pass.`, "Make it longer than 0 and than stableFor.");
  return timing;
}

/** Checks a step's name and action, and adds the name to `taken`. */
export function checkStep(owner: string, name: string, action: Action, taken: Set<string>): void {
  if (typeof name !== "string" || name.trim() === "")
    throw misuse(`A step of ${owner} has no name.`, 'Give the name first: ("install", action).');
  if (taken.has(name)) throw misuse(`${owner} has two steps named "${name}".`, "Rename one of them.");
  if (!definitionOf(action?.kind)) {
    throw misuse(
      `Step "${name}" of ${owner} was not given an action.`,
      "Pass one such as ssh.run(…), or wrap a function with call(args, fn).",
    );
  }
  taken.add(name);
}
