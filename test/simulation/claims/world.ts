// A backend as the claim protocol meets it, and the referee. A self-managed one has lock files that anybody can
// remove, and takes any write. A hosted one has leases, refuses a write without one, and may allow one update in all.
import type { Lock, Refusal } from "../../../src/core/claim/backend";
import type { Dice } from "../model/dice";
import { Time } from "./time";

export type Entry =
  | { kind: "started"; run: string; host: string; at: number }
  | { kind: "renewed"; run: string; at: number }
  | { kind: "ended"; run: string };

export interface Process {
  name: string;
  host: string;
  isDead: boolean;
}

/** One Pulumi CLI with a lock or a lease. */
export interface Hold {
  stack: "journal" | "stack" | "other";
  process: Process;
  since: number;
  isKilled: boolean;
}

export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super("refused");
  }
}

const lease = 300_000;

export class World {
  readonly time = new Time();
  readonly log: string[] = [];
  readonly broken: string[] = [];
  readonly processes = new Map<string, Process>();
  journal: Entry[] = [];
  holds: Hold[] = [];
  /** The runs that have changed the stack or run a step, in the order in which they first did. */
  private readonly actors: string[] = [];

  constructor(
    readonly dice: Dice,
    readonly kind: "self-managed" | "organization" | "one update",
  ) {}

  note(text: string) {
    this.log.push(`${(this.time.now / 1000).toFixed(1)} ${text}`);
  }

  /** Once a run has acted, no earlier one may act again. */
  act(run: string, what: string) {
    this.note(`${run} ${what}`);
    if (!this.actors.includes(run)) this.actors.push(run);
    if (this.actors.at(-1) !== run) this.broken.push(`${run} ${what} after ${this.actors.at(-1)} had begun`);
  }

  lock(stack: Hold["stack"], process: Process, date: number): Hold {
    const same = this.holds.filter((hold) => hold.stack === stack);
    const asLock = (hold: Hold): Lock => ({
      holder: hold.process.name,
      host: hold.process.host,
      since: hold.since,
      fate: hold.process.host !== process.host ? "unknown" : hold.isKilled ? "dead" : "alive",
    });
    const locks = this.kind === "self-managed" ? same.map(asLock) : [];
    if (this.kind === "one update" && this.holds.some((hold) => hold.process === process && !hold.isKilled))
      this.broken.push(`${process.name} asked for a second update`);
    if (same.length > 0) throw new Refused({ by: "stack", locks, message: "" });
    if (this.kind === "one update" && this.holds.length > 0) throw new Refused({ by: "account", locks, message: "" });
    const hold = { stack, process, since: date, isKilled: false };
    this.holds.push(hold);
    return hold;
  }

  unlock(hold: Hold) {
    this.holds = this.holds.filter((each) => each !== hold);
  }

  mayWrite(hold: Hold) {
    return !hold.isKilled && (this.kind === "self-managed" || this.holds.includes(hold));
  }

  /** Kills a run's Pulumi processes, and leaves their locks. */
  killHoldsOf(holds: Hold[]) {
    for (const hold of holds.filter(({ isKilled }) => !isKilled)) {
      hold.isKilled = true;
      if (this.kind !== "self-managed") this.time.after(lease, () => this.unlock(hold));
    }
  }
}
