// One run's process: the backend that the real claim code is given, with a clock that may be wrong.
import type { ClaimBackend, StoredClaim } from "../../../src/core/claim/backend";
import { usualClaimTime } from "../../../src/core/claim/terms";
import { type Entry, type Hold, type Process, Refused, type World } from "./world";

export class Machine implements ClaimBackend<Entry>, Process {
  readonly stackName = "dev";
  readonly isHosted: boolean;
  isDead = false;
  hasProgram = false;
  frozenUntil = 0;
  cutOffUntil = 0;
  /** Why the run's program was stopped, if it was. */
  stopped: Error | undefined;
  private deadline = Infinity;
  private readonly holds: Hold[] = [];

  readonly clock = {
    now: () => this.world.time.now,
    date: () => this.world.time.now + this.skew,
    random: () => this.world.dice.below(1000) / 1000,
    sleep: (milliseconds: number, signal?: AbortSignal) =>
      new Promise<void>((resolve) => {
        const wake = () => {
          if (this.frozenUntil > this.world.time.now)
            this.world.time.after(this.frozenUntil - this.world.time.now, wake);
          else if (!this.isDead) resolve();
        };
        this.world.time.after(signal?.aborted ? 0 : milliseconds, wake);
      }),
  };

  constructor(
    private readonly world: World,
    readonly name: string,
    readonly host: string,
    private readonly skew: number,
  ) {
    this.isHosted = world.kind !== "self-managed";
    world.processes.set(name, this);
  }

  kill() {
    this.isDead = true;
    this.world.killHoldsOf(this.holds);
  }

  /** A call of the CLI. It is a process of its own, so its effect comes also while the command is frozen. */
  private async call<T>(effect: () => T): Promise<T> {
    const { time, dice } = this.world;
    if (this.stopped) throw this.stopped;
    await new Promise<void>((resolve) => time.after(100 + dice.below(900), resolve));
    const outcome = await (async () => {
      if (this.stopped || this.isDead) throw this.stopped ?? new Error("killed");
      if (this.cutOffUntil > time.now) throw new Error("The backend cannot be reached.");
      return effect();
    })().then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    await this.clock.sleep(dice.below(200));
    if ("error" in outcome) throw outcome.error;
    return outcome.value;
  }

  start(stack: Hold["stack"]) {
    return this.call(() => {
      this.holds.push(this.world.lock(stack, this, this.clock.date()));
      return this.holds.at(-1) as Hold;
    });
  }

  /** A CLI that cannot reach the backend ends, and leaves its lock. */
  async end(hold: Hold, last = () => {}) {
    const finish = () => {
      if (this.world.mayWrite(hold)) last();
      if (!hold.isKilled) this.world.unlock(hold);
    };
    await this.call(finish).catch(() => this.world.killHoldsOf([hold]));
  }

  write(hold: Hold, effect: () => void) {
    return this.call(() => {
      if (!this.world.mayWrite(hold)) throw new Error("The update has ended.");
      effect();
    });
  }

  read() {
    return this.call(() => this.world.journal);
  }

  async open(limit?: number) {
    const { world } = this;
    if (limit) this.killAfter(limit);
    const hold = await this.start("journal");
    // An update writes whole checkpoints, from what it found when it began, and one more at its end.
    let own = world.journal;
    const store = () => {
      world.journal = own;
    };
    const entries = await this.read().catch(async (error) => {
      await this.end(hold, store);
      throw error;
    });
    return {
      entries,
      write: (more: Entry[], whole: boolean) =>
        this.write(hold, () => {
          own = whole ? [...more] : [...own, ...more];
          store();
        }),
      close: () => this.end(hold, store),
    };
  }

  async probeStack() {
    await this.end(await this.start("stack"));
  }

  refusalIn(error: unknown) {
    return error instanceof Refused ? error.refusal : undefined;
  }

  cancel(which: "journal" | "stack") {
    return this.call(() => {
      this.world.note(`${this.name} cancels the ${which}'s update`);
      for (const hold of this.world.holds) if (hold.stack === which) this.world.unlock(hold);
    });
  }

  claimIn(entries: Entry[]) {
    const last = entries.findLast(({ kind }) => kind === "started");
    return this.abandonedIn(entries).find(({ run }) => run === last?.run);
  }

  abandonedIn(entries: Entry[]): StoredClaim[] {
    return entries.flatMap((entry) => {
      const { run } = entry;
      const own = entries.filter((each) => each.run === run);
      if (entry.kind !== "started" || own.some(({ kind }) => kind === "ended")) return [];
      const { host, at } = entry;
      const fate = host !== this.host ? "unknown" : this.world.processes.get(run)?.isDead ? "dead" : "alive";
      const renewedAt = own.findLast((each) => each.kind === "renewed")?.at ?? at;
      return { run, holder: run, host, fate, startedAt: at, renewedAt, claimTime: usualClaimTime };
    });
  }

  renewal(): Entry {
    return { kind: "renewed", run: this.name, at: this.clock.date() };
  }

  async endLeftovers() {}

  killAfter(milliseconds: number | undefined) {
    const { time } = this.world;
    this.deadline = time.now + (milliseconds ?? Infinity);
    if (milliseconds === undefined) return;
    time.after(milliseconds, () => {
      if (time.now < this.deadline || this.isDead) return;
      if (this.hasProgram) this.stop(new Error("The guardian has killed it."));
      this.world.killHoldsOf(this.holds);
    });
  }

  stop(reason: Error) {
    this.world.note(`${this.name} is stopped: ${reason.message}`);
    this.stopped ??= reason;
    this.world.killHoldsOf(this.holds);
  }

  warn() {}
}
