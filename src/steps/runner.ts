// Runs one step: its tries, its deadline and its log.

import { setMaxListeners } from "node:events";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Json, partsOf, reveal, secretsIn } from "../core/data";
import { deferred } from "../core/deferred";
import type { Deed } from "../core/drill/isolation";
import { formatDuration, longestTimer } from "../core/duration";
import { ChangeoverError, messageOf } from "../core/errors";
import type { Failure, Phase } from "../core/pass";
import type { StoredStep, Timing } from "../core/records";
import type { StepReport } from "../core/step-report";
import { digest } from "../format/fingerprint";
import {
  type Action,
  type BuiltInContext,
  type Definition,
  definitionOf,
  type HostKeyStore,
  isFunctionCall,
} from "./action";
import { asAction, awaitAction } from "./leftovers";
import { logFileName, StepLog } from "./log";
import { Redactor } from "./redact";
import { silently } from "./silence";
import { unlessMocked } from "./stand-in";
import { type KnownSecrets, StepMask } from "./step-mask";
import { toData } from "./values";
import { isCheck, refuseNo, storedResult } from "./verdict";

export interface StepRun {
  /** The generation, unit or workflow that the step belongs to. */
  subject: string;
  phase: Phase;
  name: string;
  kind: string;
  args: Json;
  /** Other arguments, for each try that fails with `args`. */
  fallback?: Json | undefined;
  /** Runs if the step fails, to add to its log. */
  onFailure?: StoredStep["onFailure"];
  /** The step must not run, and fails with this. */
  refusal?: ChangeoverError | undefined;
  timing: Timing;
  memory: Map<string, string>;
  /** Tells this step from the same step of another stack or run, in the idempotency key. */
  scope: string;
  /** Failing is an answer, not news. */
  quiet?: boolean | undefined;
  /** Nothing that it prints or throws is shown or kept. */
  secret?: boolean | undefined;
  /** The host that `gen.host` declared. */
  ownHost?: string | undefined;
}

/** Where a runner's news goes. */
export interface StepOutput {
  logFolder: string;
  report(report: StepReport): void;
  /** Hears of secrets that were not known before. */
  mask(secrets: string[]): void;
  warn?(text: string): void;
  hostKeys?: HostKeyStore;
  /** A drill is asked before each action, and throws if that must not run. */
  vet?: ((deed: Deed) => Promise<void>) | undefined;
}

export type StepResult = { result: Json; failure?: undefined } | { failure: Failure };

interface Shared {
  value: unknown;
  close(): unknown;
}

type Seen = Pick<Failure, "timedOut" | "inconclusive">;

const polled: Phase[] = ["verify", "confirm", "health", "check"];

/** How long a step's `onFailure` action may take. Traffic may be waiting to go back. */
const diagnosisTime = 15_000;

/** How long an action gets to end after its signal is aborted. */
const grace = 5000;

/** How long what the steps share gets to close. */
const closingTime = 4000;

export class StepRunner implements KnownSecrets {
  readonly redactor = new Redactor();
  readonly unexplained = new Set<string>();
  private readonly stopping = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private readonly shared = new Map<string, Promise<Shared>>();
  private readonly opened: Promise<Shared>[] = [];

  constructor(
    private readonly output: StepOutput,
    secrets: string[],
  ) {
    setMaxListeners(0, this.stopping.signal);
    for (const secret of secrets) this.redactor.add(secret);
  }

  mask(secrets: string[]): void {
    // A JavaScript program may hand a number or an object to `context.mask`.
    const fresh = secrets.flatMap(partsOf).filter((secret) => this.redactor.add(secret));
    if (fresh.length > 0) this.output.mask(fresh);
  }

  async run(step: StepRun): Promise<StepResult> {
    const running = this.report(step);
    this.running.add(running);
    const result = await running;
    this.running.delete(running);
    return result;
  }

  async stop(): Promise<void> {
    this.stopping.abort(new Error("The run was stopped."));
    await Promise.all(this.running);
    const entries = this.opened.splice(0);
    this.shared.clear();
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<unknown>((resolve) => {
      timer = setTimeout(resolve, closingTime);
    });
    await awaitAction(() => Promise.allSettled(entries.map(async (entry) => (await entry).close())), late);
    clearTimeout(timer);
  }

  private async report(step: StepRun): Promise<StepResult> {
    const { subject, phase, secret = false } = step;
    const mask = new StepMask(this, [step.args, step.fallback ?? null, step.onFailure?.args ?? null]);
    const name = this.redactor.redact(step.name);
    const tell = (report: Omit<StepReport, "subject" | "phase" | "step">): void => {
      if (!step.quiet) this.output.report({ subject, phase, step: name, ...report });
    };
    const log = new StepLog(path.join(this.output.logFolder, logFileName(subject, phase, name)), mask.streams());
    if (secret) log.close();
    let status: string | undefined;
    let shown: string | undefined;
    const ticker = setInterval(() => {
      const text = status === undefined ? log.tail.split("\n").at(-1) : mask.redact(status);
      if (text && text !== shown && !secret) tell({ status: "progress", text: text.slice(0, 300) });
      shown = text;
    }, 250);
    const started = Date.now();
    tell({ status: "started" });
    const seen: Seen = {};
    const outcome = await this.tries(step, log, seen, (text) => {
      status = text;
    }).then(
      (result) => ({ result }),
      (error: unknown) => ({ error }),
    );
    if ("error" in outcome) await this.diagnose(step, log);
    clearInterval(ticker);
    log.close();
    const end = { milliseconds: Date.now() - started, output: log.tail || undefined, logFile: log.path };
    if ("result" in outcome) {
      tell({ status: "passed", ...end });
      return { result: mask.guard(outcome.result, secret) };
    }
    const error = secret ? withoutOutput(outcome.error, step, seen) : outcome.error;
    const message = mask.redact(messageOf(error)).slice(0, 4000);
    const slow =
      seen.timedOut && !polled.includes(phase) ? "If it is only slow, give the step a longer timeout." : undefined;
    const fix = ChangeoverError.is(error) && error.fix ? mask.redact(error.fix) : slow;
    tell({ status: "failed", text: message, ...end });
    return { failure: { phase, subject, step: name, message, fix, output: end.output, logFile: end.logFile, ...seen } };
  }

  /** A probe's failure is no news, and a secret step has no log. */
  private async diagnose(step: StepRun, log: StepLog): Promise<void> {
    const { onFailure, quiet, secret, refusal } = step;
    if (!onFailure || quiet || secret || refusal || this.stopping.signal.aborted) return;
    const late = new Error(`Timed out after ${formatDuration(diagnosisTime)}.`);
    await this.once({ ...step, ...onFailure, phase: "step" }, 1, diagnosisTime, late, log, () => {}).catch((error) =>
      log.write(`The step's onFailure action failed too: ${messageOf(error)}\n`),
    );
  }

  private async tries(
    step: StepRun,
    log: StepLog,
    seen: Seen,
    progress: (text: string | undefined) => void,
  ): Promise<Json> {
    const { timeout, retries, interval, stableFor } = step.timing;
    const polls = polled.includes(step.phase);
    const deadline = Date.now() + timeout;
    let passingSince: number | undefined;
    let last: unknown;
    if (step.refusal) throw step.refusal;
    for (let attempt = 1, failures = 0; ; attempt++) {
      const late = new Error(`Timed out after ${formatDuration(timeout)}.`);
      try {
        const tryWith = (args: Json): Promise<Json> =>
          this.once({ ...step, args }, attempt, polls ? deadline - Date.now() : timeout, late, log, progress);
        const result = await tryWith(step.args).catch((error) => {
          if (step.fallback === undefined || this.stopping.signal.aborted || (polls && error === late)) throw error;
          log.write(`With today's secrets: ${messageOf(error)}\nTrying the stored ones.\n`);
          // The step ends early only if both errors are final.
          return tryWith(step.fallback).catch((other) => Promise.reject(ChangeoverError.is(other) ? error : other));
        });
        passingSince ??= Date.now();
        if (Date.now() - passingSince >= stableFor) return result;
        progress(`passing for ${formatDuration(Date.now() - passingSince)} of ${formatDuration(stableFor)}`);
      } catch (error) {
        // A try that the deadline cut short says no more than the one before it.
        const cause = error === late && polls ? (last ?? late.cause) : error;
        if (isInconclusive(cause)) seen.inconclusive = true;
        else delete seen.inconclusive;
        if (ChangeoverError.is(error) || this.stopping.signal.aborted) throw error;
        if (error === late) seen.timedOut = true;
        if (error !== late) last = error;
        else if (polls) last ??= late.cause;
        else last = late.cause ? new Error(`${late.message} ${messageOf(late.cause)}`) : late;
        if (++failures > retries) throw last ?? error;
        passingSince = undefined;
        progress(`try ${attempt}: ${messageOf(error).split("\n")[0]}`);
      }
      if (polls && Date.now() + interval >= deadline) {
        seen.timedOut = true;
        const summary =
          stableFor > 0 ? `It did not pass for ${formatDuration(stableFor)} in a row within` : "It did not pass within";
        throw new Error(
          `${summary} ${formatDuration(timeout)}.${last === undefined ? "" : ` Last seen: ${messageOf(last)}`}`,
        );
      }
      await sleep(interval, undefined, { signal: this.stopping.signal }).catch(() =>
        this.stopping.signal.throwIfAborted(),
      );
      if (!polls) progress(undefined);
    }
  }

  private async once(
    step: StepRun,
    attempt: number,
    limit: number,
    late: Error,
    log: StepLog,
    progress: (text: string) => void,
  ): Promise<Json> {
    this.stopping.signal.throwIfAborted();
    const controller = new AbortController();
    const { signal } = controller;
    const { promise: givenUp, reject: giveUp } = deferred<never>();
    const abort = (reason: unknown): void => {
      if (signal.aborted) return;
      clearTimeout(timer);
      timer = setTimeout(() => giveUp(reason), grace);
      // What the action opens in a listener is its own too.
      asAction(() => controller.abort(reason));
    };
    // This timer keeps the program from being idle. Nothing that the action opens does.
    let timer: NodeJS.Timeout | undefined;
    const wait = (left: number): void => {
      const next = (): void => (left > longestTimer ? wait(left - longestTimer) : abort(late));
      timer = setTimeout(next, Math.min(left, longestTimer));
    };
    wait(limit);
    const stop = (): void => abort(this.stopping.signal.reason);
    this.stopping.signal.addEventListener("abort", stop);
    const perform = async (kind: string, data: Json): Promise<unknown> => {
      const definition = defined(kind);
      const call = { kind, args: reveal(data) as Json, subject: step.subject, phase: step.phase, step: step.name };
      if (this.output.vet) await this.output.vet(call);
      return unlessMocked(call, () => definition.run(call.args, context));
    };
    const context: BuiltInContext = {
      phase: step.phase,
      stepKind: step.kind,
      ownHost: step.ownHost,
      hostKeys: this.output.hostKeys,
      warn: (text) =>
        step.secret || this.output.warn?.(this.redactor.redact(`${step.subject}, step "${step.name}": ${text}`)),
      signal,
      attempt,
      idempotencyKey: digest([step.scope, step.subject, step.phase, step.name]),
      memory: step.memory,
      log: (output) => log.write(output),
      progress,
      mask: (secret) => this.mask([secret]),
      share: (key, open, close) => this.share(JSON.stringify([step.subject, key]), open, close, signal),
      run: async <Result>(action: Action<Result>) => {
        const args = await toData(action.args, { what: `The arguments of ${action.kind}`, resources: "properties" });
        this.mask(secretsIn(args));
        const result = await perform(action.kind, args);
        // A check that is made of checks fails with any of them. Elsewhere the caller may branch on the result.
        if (isCheck(step.phase)) refuseNo(result, step.phase);
        return result as Result;
      },
    };
    try {
      return await awaitAction(async () => {
        const begin = (): Promise<unknown> => perform(step.kind, step.args);
        const result = await (step.secret ? silently(begin) : begin());
        signal.throwIfAborted();
        return storedResult(result, step.phase, `The result of step "${step.name}"`);
      }, givenUp);
    } catch (error) {
      if (!signal.aborted) throw error;
      // An action that is cut short may still say what it was waiting for.
      if (signal.reason === late && error !== late && (error as Error)?.name !== "AbortError") late.cause = error;
      throw signal.reason;
    } finally {
      clearTimeout(timer);
      this.stopping.signal.removeEventListener("abort", stop);
    }
  }

  private async share<T>(
    key: string,
    open: () => Promise<T>,
    close: (value: T) => unknown,
    signal: AbortSignal,
  ): Promise<T> {
    const known = this.shared.get(key);
    if (known) return (await known).value as T;
    const entry = open().then((value) => ({ value, close: () => close(value) }));
    const forget = (): void => void (this.shared.get(key) === entry && this.shared.delete(key));
    this.shared.set(key, entry);
    this.opened.push(entry);
    // An opening that outlasts its try may never end, so the next try opens its own.
    signal.addEventListener("abort", forget);
    entry.catch(forget);
    return (await entry.finally(() => signal.removeEventListener("abort", forget))).value;
  }
}

/** An error repeats what the action printed or was answered. Only changeover's own refusals are known not to. */
function withoutOutput(error: unknown, { kind, refusal }: StepRun, { timedOut }: Seen): unknown {
  const isBuiltIn = kind.startsWith("changeover:") && !isFunctionCall({ kind });
  if (ChangeoverError.is(error) && (isBuiltIn || error === refusal || !definitionOf(kind))) return error;
  const exit = / exited with code \d{1,3}\b/.exec(messageOf(error))?.[0];
  return new ChangeoverError(
    `It${exit ?? (timedOut ? " timed out" : " failed")}. The step is secret, so no more is shown.`,
    {
      fix: "To see its output, take secret: true off the step for one run, where nobody else reads the logs.",
    },
  );
}

/** A refused login, or a monitor that is down, says nothing of the server's health. */
function isInconclusive(error: unknown): boolean {
  const { reason, inconclusive } = Object(error);
  return reason === "refused" || inconclusive === true;
}

function defined(kind: string): Definition {
  const definition = definitionOf(kind);
  if (definition) return definition;
  throw new ChangeoverError(`The program no longer defines the action "${kind}", which this stored step needs.`, {
    fix: `Put defineAction("${kind}", …) back for one more run.`,
  });
}
