import { type Duration, parseDuration, parseWait } from "../core/duration";
import type { Timing } from "../core/records";
import { anything, flag, type Rule, whole } from "../core/rules";
import { type Action, definitionOf } from "./action";
import { atCall, checkOptions, misuse } from "./misuse";

export interface StepOptions {
  /** How long one try may take. Defaults to "30m". */
  timeout?: Duration;
  /** How many more tries after a failure. Defaults to 0. */
  retries?: number;
  /** The pause between tries. Defaults to "1s". */
  interval?: Duration;
  /** Keeps all that the step prints or throws out of logs, errors and the history, and makes its result secret. */
  secret?: boolean;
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
  /** Keeps all that the step prints or throws out of logs, errors and the history, and makes its result secret. */
  secret?: boolean;
}

export interface OnFailure {
  /** Runs once if the step fails, and its output is shown with the failure: the application's own log, say. */
  onFailure?: Action;
}

export interface RetireOptions extends StepOptions {
  /** If it fails, warn and delete the generation anyway. */
  optional?: boolean;
}

/** The retries of a check, which only its timeout ends. */
const endless = 2 ** 31 - 1;

const common = { timeout: anything, retries: whole(0), interval: anything, secret: flag };

/** Durations are checked as they are read. */
export const optionRules: Record<"step" | "check" | "retire", Record<string, Rule>> = {
  step: common,
  check: { ...common, stableFor: anything },
  retire: { ...common, optional: flag },
};

/** Like `parseDuration`, with the place in the program. */
export function durationOf(text: Duration, what: string): number {
  return atCall(() => parseDuration(text, what));
}

/** Like `parseWait`, with the place in the program. */
export function waitOf(text: Duration, what: string): number {
  return atCall(() => parseWait(text, what));
}

export function timingOf(what: string, kind: keyof typeof optionRules, options: CheckOptions = {}): Timing {
  checkOptions(what, options, optionRules[kind]);
  const timing = {
    timeout: durationOf(options.timeout ?? (kind === "check" ? "5m" : "30m"), `The timeout of ${what}`),
    interval: waitOf(options.interval ?? "1s", `The interval of ${what}`),
    stableFor: durationOf(options.stableFor ?? "0s", `The stableFor of ${what}`),
    retries: options.retries ?? (kind === "check" ? endless : 0),
  };
  if (timing.timeout <= timing.stableFor)
    throw misuse(`The timeout of ${what} leaves no time for it to pass.`, "Make it longer than 0 and than stableFor.");
  return timing;
}

/** Checks a step's name, and adds it to `taken`. */
export function checkStepName(owner: string, name: string, taken: Set<string>): void {
  if (typeof name !== "string" || name.trim() === "")
    throw misuse(`A step of ${owner} has no name.`, 'Give the name first: ("install", action).');
  if (taken.has(name)) throw misuse(`${owner} has two steps named "${name}".`, "Rename one of them.");
  taken.add(name);
}

/** Checks a step's name and action, and adds the name to `taken`. */
export function checkStep(owner: string, name: string, action: Action, taken: Set<string>): void {
  checkStepName(owner, name, taken);
  if (!definitionOf(action?.kind)) {
    throw misuse(
      `Step "${name}" of ${owner} was not given an action.`,
      "Pass one such as ssh.run(…), or wrap a function with call(args, fn).",
    );
  }
}
