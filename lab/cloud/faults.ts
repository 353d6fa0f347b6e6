import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Call, type Match, matches } from "./record.js";

/** Whether a fault strikes before the call has its effect, or after it and before the caller hears of it. */
export type Moment = "before" | "after";

export interface FaultOptions {
  /** "before" by default. */
  when?: Moment;
  /** How many matching calls it strikes: 1 by default, and Infinity for all. */
  times?: number;
  /** How many matching calls pass first. */
  skip?: number;
}

export interface Fault {
  /** How many calls it has struck. */
  readonly hits: number;
  /** Resolves with the first call that it strikes. */
  reached: Promise<Call>;
  /** Resolves once the caller of a call that it held has died. That call ends by itself, and needs no release. */
  abandoned: Promise<Call>;
  /** Ends the fault, and lets paused calls go on. */
  release(): void;
}

interface Armed extends Fault {
  strike(call: Call, moment: Moment, gone: AbortSignal): Promise<void>;
}

export class Faults {
  /** Once this is set, reads, updates and deletes fail unless the provider is configured with it. */
  token: string | undefined;
  private readonly armed = new Set<Armed>();

  fail(match: Match, message = "injected fault", options?: FaultOptions): Fault {
    return this.arm(match, options, () => Promise.reject(new Error(message)));
  }

  delay(match: Match, ms: number, options?: FaultOptions): Fault {
    return this.arm(match, options, (released) => Promise.race([sleep(ms, undefined, { ref: false }), released]));
  }

  pause(match: Match, options?: FaultOptions): Fault {
    return this.arm(match, options, (released) => released);
  }

  /** Releases every fault. */
  clear(): void {
    for (const fault of this.armed) fault.release();
  }

  /** For the cloud: gives each fault its turn at a call. */
  async strike(call: Call, moment: Moment, gone: AbortSignal): Promise<void> {
    for (const fault of [...this.armed]) await fault.strike(call, moment, gone);
  }

  private arm(match: Match, options: FaultOptions = {}, act: (released: Promise<void>) => Promise<void>): Fault {
    const { when = "before", times = 1, skip = 0 } = options;
    const [reached, abandoned, released] = [deferred<Call>(), deferred<Call>(), deferred<void>()];
    let seen = 0;
    const fault: Armed = {
      get hits(): number {
        return Math.min(Math.max(seen - skip, 0), times);
      },
      reached: reached.promise,
      abandoned: abandoned.promise,
      release: () => {
        this.armed.delete(fault);
        // A caller that was killed just now is known to be dead only once its connection has been read.
        setTimeout(released.resolve, 50);
      },
      async strike(call, moment, gone): Promise<void> {
        if (gone.aborted || moment !== when || !matches(call, match)) return;
        seen++;
        if (seen <= skip || seen > skip + times) return;
        reached.resolve(call);
        await Promise.race([act(released.promise), once(gone, "abort")]);
        if (gone.aborted) abandoned.resolve(call);
      },
    };
    this.armed.add(fault);
    return fault;
  }
}

function deferred<T>(): { promise: Promise<T>; resolve(value: T): void } {
  let resolve = (_: T): void => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
