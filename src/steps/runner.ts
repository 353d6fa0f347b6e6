// Runs one step: its tries, its deadline and its log.
import { setMaxListeners } from "node:events";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Json, reveal, secretKey, secretsIn } from "../core/data";
import { formatDuration } from "../core/duration";
import { ChangeoverError, messageOf } from "../core/errors";
import type { Failure, Phase } from "../core/pass";
import type { Timing } from "../core/records";
import { digest } from "../format/fingerprint";
import type { Link, StepReport } from "../protocol/messages";
import { type Action, type ActionContext, type Definition, definitionOf } from "./action";
import { StepLog } from "./log";
import { Redactor } from "./redact";
import { unlessMocked } from "./stand-in";
import { toData } from "./values";

export interface StepRun {
  /** The generation, unit or workflow that the step belongs to. */
  subject: string;
  phase: Phase;
  name: string;
  kind: string;
  args: Json;
  timing: Timing;
  memory: Map<string, string>;
  /** Tells this step from the same step of another stack or run, in the idempotency key. */
  scope: string;
  /** Failing is an answer, not news. */
  quiet?: boolean | undefined;
}

export type StepResult = { result: Json; failure?: undefined } | { failure: Failure };

type Seen = Pick<Failure, "timedOut">;

const polled: Phase[] = ["verify", "confirm", "health", "check"];

/** How long an action gets to end after its signal is aborted. */
const grace = 5000;

export class StepRunner {
  readonly redactor = new Redactor();
  private readonly stopping = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private readonly shared = new Map<string, Promise<{ value: unknown; close(): unknown }>>();
  private abandoned = false;

  constructor(private readonly link: Link) {
    setMaxListeners(0, this.stopping.signal);
    for (const secret of link.directive.secrets) this.redactor.add(secret);
  }

  mask(secrets: string[]): void {
    const fresh = secrets.filter((secret) => typeof secret === "string" && this.redactor.add(secret));
    if (fresh.length > 0) this.link.channel.tell("mask", fresh);
  }

  async run(step: StepRun): Promise<StepResult> {
    const running = this.report(step);
    this.running.add(running);
    const result = await running;
    this.running.delete(running);
    if (this.abandoned) setInterval(() => this.running.size === 0 && this.link.forceIdle(), 2000).unref();
    return result;
  }

  async stop(): Promise<void> {
    this.stopping.abort(new Error("The run was stopped."));
    await Promise.all(this.running);
    await Promise.allSettled([...this.shared.values()].map(async (entry) => (await entry).close()));
    this.shared.clear();
  }

  private async report(step: StepRun): Promise<StepResult> {
    const { subject, phase, name } = step;
    const tell = (report: Omit<StepReport, "subject" | "phase" | "step">): void => {
      if (!step.quiet) this.link.channel.tell("step", { subject, phase, step: name, ...report });
    };
    const redactors = [this.redactor, this.wordsOfSecrets(step.args)];
    const redact = (text: string): string => redactors.reduce((masked, redactor) => redactor.redact(masked), text);
    const fileName = `${subject}-${phase}-${name}`.replace(/[^\w.-]+/g, "-").slice(0, 100);
    const log = new StepLog(
      path.join(this.link.directive.logFolder, `${fileName}-${digest([subject, name]).slice(0, 4)}.log`),
      redactors,
    );
    let status: string | undefined;
    let shown: string | undefined;
    const ticker = setInterval(() => {
      const text = status === undefined ? log.tail.split("\n").at(-1) : redact(status);
      if (text && text !== shown) tell({ status: "progress", text: text.slice(0, 300) });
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
    clearInterval(ticker);
    log.close();
    const end = { milliseconds: Date.now() - started, output: log.tail || undefined, logFile: log.path };
    if ("result" in outcome) {
      tell({ status: "passed", ...end });
      // What a step prints may repeat what it was given.
      const text = JSON.stringify(outcome.result);
      const secret = JSON.stringify(step.args).includes(secretKey) || redact(text) !== text;
      return { result: secret ? { [secretKey]: outcome.result } : outcome.result };
    }
    const message = redact(messageOf(outcome.error)).slice(0, 4000);
    const slow =
      seen.timedOut && !polled.includes(phase) ? "If it is only slow, give the step a longer timeout." : undefined;
    const fix = ChangeoverError.is(outcome.error) && outcome.error.fix ? redact(outcome.error.fix) : slow;
    tell({ status: "failed", text: message, ...end });
    return { failure: { phase, subject, step: name, message, fix, output: end.output, logFile: end.logFile, ...seen } };
  }

  /**
   * Text with a secret interpolated into it is secret as a whole. If no known secret explains that,
   * any of its longer words could be the one, so all are masked, in this step alone.
   */
  private wordsOfSecrets(args: Json): Redactor {
    const words = new Redactor();
    const secrets = secretsIn(args);
    for (const secret of secrets.filter((text) => this.redactor.redact(text) === text)) {
      for (const word of [...secret.split(/[\s'"]+/), ...secret.split(/[\s'"=:@;&?,<>()]+/)])
        if (word.length >= 6) words.add(word);
    }
    this.mask(secrets);
    return words;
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
    for (let attempt = 1, failures = 0; ; attempt++) {
      const late = new Error(`Timed out after ${formatDuration(timeout)}.`);
      try {
        const result = await this.once(step, attempt, polls ? deadline - Date.now() : timeout, late, log, progress);
        passingSince ??= Date.now();
        if (Date.now() - passingSince >= stableFor) return result;
        progress(`passing for ${formatDuration(Date.now() - passingSince)} of ${formatDuration(stableFor)}`);
      } catch (error) {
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
    const stop = (): void => controller.abort(this.stopping.signal.reason);
    this.stopping.signal.addEventListener("abort", stop);
    let timer = setTimeout(() => controller.abort(late), limit);
    const givenUp = new Promise<never>((_, reject) => {
      signal.addEventListener("abort", () => {
        clearTimeout(timer);
        timer = setTimeout(() => {
          this.abandoned = true;
          reject(signal.reason);
        }, grace);
      });
    });
    const perform = (kind: string, data: Json): Promise<unknown> => {
      const definition = defined(kind);
      const call = { kind, args: reveal(data) as Json, subject: step.subject, phase: step.phase, step: step.name };
      return unlessMocked(call, () => definition.run(call.args, context));
    };
    const context: ActionContext = {
      signal,
      attempt,
      idempotencyKey: digest([step.scope, step.subject, step.phase, step.name]),
      memory: step.memory,
      log: (output) => log.write(output),
      progress,
      mask: (secret) => this.mask([secret]),
      share: (key, open, close) => this.share(JSON.stringify([step.subject, key]), open, close),
      run: async <Result>(action: Action<Result>) => {
        const args = await toData(action.args, { what: `The arguments of ${action.kind}`, resources: "properties" });
        this.mask(secretsIn(args));
        return (await perform(action.kind, args)) as Result;
      },
    };
    try {
      const result = await Promise.race([perform(step.kind, step.args), givenUp]);
      signal.throwIfAborted();
      return await toData(result, { what: `The result of step "${step.name}"`, resources: "id" });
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

  private async share<T>(key: string, open: () => Promise<T>, close: (value: T) => unknown): Promise<T> {
    const entry = this.shared.get(key) ?? open().then((value) => ({ value, close: () => close(value) }));
    this.shared.set(key, entry);
    entry.catch(() => this.shared.delete(key));
    return (await entry).value as T;
  }
}

function defined(kind: string): Definition {
  const definition = definitionOf(kind);
  if (definition) return definition;
  throw new ChangeoverError(`The program no longer defines the action "${kind}", which this stored step needs.`, {
    fix: `Put defineAction("${kind}", …) back for one more run.`,
  });
}
