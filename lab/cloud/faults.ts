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
  /** Ends the fault, and lets paused calls go on. */
  release(): void;
}

interface Armed extends Fault {
  strike(call: Call, moment: Moment): Promise<void>;
}

export class Faults {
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

  /** @internal */
  async strike(call: Call, moment: Moment): Promise<void> {
    for (const fault of [...this.armed]) await fault.strike(call, moment);
  }

  private arm(match: Match, options: FaultOptions = {}, act: (released: Promise<void>) => Promise<void>): Fault {
    const { when = "before", times = 1, skip = 0 } = options;
    let reach: (call: Call) => void;
    let release: () => void;
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    let seen = 0;
    const fault: Armed = {
      get hits(): number {
        return Math.min(Math.max(seen - skip, 0), times);
      },
      reached: new Promise((resolve) => {
        reach = resolve;
      }),
      release: () => {
        this.armed.delete(fault);
        release();
      },
      async strike(call, moment): Promise<void> {
        if (moment !== when || !matches(call, match)) return;
        seen++;
        if (seen <= skip || seen > skip + times) return;
        reach(call);
        await act(released);
      },
    };
    this.armed.add(fault);
    return fault;
  }
}
