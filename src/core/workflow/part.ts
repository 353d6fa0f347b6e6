// One function of a workflow while it runs: its own, or a handler. It collects calls, and does nothing about them.
import type { Json } from "../data";
import type { Call, Settlement, Values } from "./notes";
import { causesOf, StepError } from "./step-error";

export interface Order {
  changes: Values;
  /** What `wf.plan` saw, if the apply is of a plan. */
  basis?: string | undefined;
  /** If false, steps that ran since the plan are trusted not to have made it stale. */
  recheck?: boolean | undefined;
  /** It takes back an apply that failed or was cut short, and is needed only if that left something behind. */
  restores?: boolean | undefined;
}

export interface Request extends Call {
  /** For a step, a check, a plan and a reading of the outputs. It rejects only if the run cannot go on. */
  perform?(call: number): Promise<Settlement>;
  /** For an apply. */
  order?: Order | undefined;
  /** For `onAbort` and `always`. */
  handler?: Body | undefined;
}

export type Body = (part: Part) => unknown;

export interface Pending {
  request: Request;
  /** Its number in the journal, once it has one. */
  call?: number;
  resolve(result: Json | undefined): void;
  reject(error: unknown): void;
}

export class Part {
  /** The calls that the journal does not have yet, oldest first. */
  readonly fresh = new Set<Pending>();
  /** The calls that have not started, oldest first. */
  readonly open = new Set<Pending>();
  readonly running = new Set<Pending>();
  /** By its number in the journal: each call that has no result yet. */
  readonly unsettled = new Map<number, Pending>();
  /** Set once the function has returned or thrown. */
  ending: { error?: unknown } | undefined;
  private frozen = false;
  private readonly thrown = new Map<unknown, number>();
  /** Failures that came too late for the function to hear of them. */
  private readonly unheard: number[] = [];
  private lastFailed: number | undefined;

  constructor(
    body: Body,
    private readonly onChange: () => void,
  ) {
    const end = (ending: { error?: unknown }): void => {
      this.ending = ending;
      this.freeze();
      onChange();
    };
    Promise.resolve(this)
      .then(body)
      .then(
        () => end({}),
        (error) => end({ error }),
      );
  }

  call(request: Request): Promise<Json | undefined> {
    return new Promise((resolve, reject) => {
      if (this.frozen) return;
      const pending = { request, resolve, reject };
      this.fresh.add(pending);
      this.open.add(pending);
      this.onChange();
    });
  }

  number(pending: Pending, call: number): void {
    pending.call = call;
    this.fresh.delete(pending);
    this.unsettled.set(call, pending);
  }

  start(pending: Pending): void {
    this.open.delete(pending);
    this.running.add(pending);
  }

  /** From now on the function hears of nothing, so branches that it left behind stand still. */
  freeze(): void {
    this.frozen = true;
  }

  deliver(call: number, { result, failures }: Settlement): void {
    const pending = this.unsettled.get(call);
    if (!pending) return;
    this.unsettled.delete(call);
    this.open.delete(pending);
    this.running.delete(pending);
    if (this.frozen) {
      if (failures) this.unheard.push(call);
      return;
    }
    this.lastFailed = failures && call;
    const error = failures && new StepError(pending.request, failures);
    if (!error) pending.resolve(result);
    else {
      this.thrown.set(error, call);
      pending.reject(error);
    }
  }

  /** The failed calls that ended the function: those that its error names, or else the last that it heard of. */
  get culprits(): number[] {
    const named = causesOf(this.ending?.error).flatMap((cause) => this.thrown.get(cause) ?? []);
    return [...(named.length > 0 ? named : [this.lastFailed ?? []].flat()), ...this.unheard];
  }
}
