// A run's ownership of a stack: it renews the claim, writes the journal, gives each update its turn, and stops the run
// before anybody may take the claim over.
import { deferred } from "../deferred";
import { type ChangeoverError, Interrupted } from "../errors";
import type { ClaimBackend, OpenJournal, Refusal, StoredClaim } from "./backend";
import { type Bid, Contest } from "./contest";
import { lapsed, takenOver } from "./errors";
import { areDead, areLeftBy, brief, type Terms, termsOf } from "./terms";
import { whenAccepted } from "./waiting";

/** An update of the stack that has been started. */
export interface Started<T> {
  value: T;
  ended: Promise<unknown>;
}

/** A run that has begun to change things waits this long for an update, because it may have to go back. */
const midRunPatience = 3_600_000;

/** The journal stays open for a moment after a write, since a workflow writes many. */
const linger = 500;

/** Each page makes every later write of the same update dearer. */
const mostPages = 100;

export class Claim<Entry> {
  /** The whole journal, with what is not stored yet. */
  readonly entries: Entry[];
  private stored = 0;
  private pages = 0;
  private readonly terms: Terms;
  private readonly abandoned: StoredClaim[];
  private journal: OpenJournal<Entry> | undefined;
  private closing: Promise<unknown> = Promise.resolve();
  /** Writes take turns. On a hosted backend, so do the stack's updates. */
  private turn: Promise<void> = Promise.resolve();
  private renewedAt: number;
  /** The last instant from which no rival can have begun to count the claim as silent. */
  private secureAt: number;
  /** On a hosted backend: an open update keeps this run from renewing, and rivals from taking over. */
  private blockers = 0;
  private hasChanged = false;
  private lastFault: unknown;
  private lost: ChangeoverError | undefined;
  private readonly over = new AbortController();

  private constructor(
    private readonly backend: ClaimBackend<Entry>,
    private readonly run: string,
    private readonly bid: Bid,
    journal: OpenJournal<Entry>,
    private openedAt: number,
  ) {
    this.terms = termsOf(bid.claimTime);
    this.journal = journal;
    this.entries = [...journal.entries];
    this.abandoned = backend.abandonedIn(journal.entries).filter((each) => each.run !== run);
    this.renewedAt = this.secureAt = openedAt;
  }

  /** `started` gives the entry that makes `run` the journal's unfinished run. */
  static async take<Entry>(
    backend: ClaimBackend<Entry>,
    run: string,
    started: () => Entry,
    bid: Bid,
  ): Promise<Claim<Entry>> {
    const contest = new Contest(backend, run, bid);
    // A rival that removes a dead run's lock a moment too late ends this run's update instead.
    for (let tries = 3; ; ) {
      const { journal, openedAt } = await contest.win();
      const claim = new Claim(backend, run, bid, journal, openedAt);
      try {
        if (backend.claimIn(journal.entries)?.run !== run) claim.note(started());
        await claim.inTurn(() => claim.write());
        void claim.keepRenewing();
        void claim.keepWatch();
        return claim;
      } catch (error) {
        await claim.end();
        if (claim.lost || --tries === 0) throw error;
      }
    }
  }

  /** Resolves once the entry is stored, with all before it. On a hosted backend that waits for an open update to end. */
  record(entry: Entry): Promise<void> {
    const count = this.entries.push(entry);
    return this.inTurn(async () => (this.stored < count ? this.write() : undefined));
  }

  /** The entry is stored with the next write, which is the next renewal at the latest. */
  note(entry: Entry): void {
    this.entries.push(entry);
  }

  /** Throws if the claim is lost, or is too old to be relied on. */
  check(): void {
    const silence = this.backend.clock.now() - this.secureAt;
    if (silence >= this.terms.stopAfter) this.lose(lapsed(this.backend.stackName, silence, this.lastFault));
    if (this.lost) throw this.lost;
  }

  /** Starts an update or preview of the stack in its turn. `start` resolves once Pulumi has accepted it. */
  async update<T>(isPreview: boolean, start: () => Promise<Started<T>>): Promise<T> {
    const { backend, bid } = this;
    const patience = Math.max(bid.patience, this.hasChanged ? midRunPatience : 0);
    const clear = (refusal: Refusal, watched: number): Promise<boolean> =>
      this.clearIf(this.isLeftOnStack(refusal, watched), "stack");
    const value = await whenAccepted(backend, { patience, signal: bid.signal, clear }, () => this.startInTurn(start));
    this.hasChanged ||= !isPreview;
    return value;
  }

  /** Stores `entries` in place of the whole journal. They must hold this run's end. */
  async release(entries: Entry[]): Promise<void> {
    try {
      await this.inTurn(async () => {
        await (await this.openJournal()).write(entries, true);
        this.over.abort();
      });
    } finally {
      await this.end();
    }
  }

  private async end(): Promise<void> {
    this.over.abort();
    await this.close();
    this.backend.killAfter(undefined);
  }

  private lose(reason: ChangeoverError): void {
    if (this.lost || this.over.signal.aborted) return;
    this.lost = reason;
    this.over.abort();
    this.backend.stop(reason);
  }

  private secure(at: number): void {
    this.secureAt = Math.max(this.secureAt, at);
    this.backend.killAfter(this.secureAt + this.terms.killAfter - this.backend.clock.now());
  }

  /** Resolves, when all earlier turns are over, to the function that ends this one. */
  private async takeTurn(): Promise<() => void> {
    const before = this.turn;
    const { promise, resolve: leave } = deferred();
    this.turn = promise;
    await before;
    return leave;
  }

  private async inTurn(act: () => Promise<unknown>): Promise<void> {
    const leave = await this.takeTurn();
    await act().finally(leave);
  }

  private isOlderThan(limit: number): boolean {
    return this.backend.clock.now() - this.renewedAt >= limit;
  }

  private async startInTurn<T>(start: () => Promise<Started<T>>): Promise<T> {
    const { backend, terms } = this;
    const leave = await this.takeTurn();
    try {
      if (this.bid.signal?.aborted) throw new Interrupted();
      if (this.isOlderThan(terms.overdueAfter)) await this.write();
      const closed = this.close();
      if (backend.isHosted) await closed;
      else leave();
      this.check();
      const { value, ended } = await start();
      if (backend.isHosted) this.blockers++;
      const hasEnded = (): void => {
        if (backend.isHosted) this.blockers--;
        leave();
      };
      ended.then(hasEnded, hasEnded);
      this.check();
      return value;
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** Whether the stack's lock is that of a run that is over. Any other is of a plain Pulumi command. */
  private isLeftOnStack({ by, locks }: Refusal, watched: number): boolean {
    const { backend, abandoned } = this;
    if (by === "account") return false;
    if (locks.length > 0) return areLeftBy(locks, abandoned) || areDead(locks, watched, backend.clock);
    if (!backend.isHosted) return watched >= brief;
    return !this.hasChanged && abandoned.at(-1)?.fate === "dead" && watched >= brief;
  }

  private async clearIf(isStale: boolean, which: "journal" | "stack"): Promise<boolean> {
    this.check();
    if (isStale) await this.backend.cancel(which);
    return isStale;
  }

  /** Every write renews the claim. */
  private async write(): Promise<void> {
    const { backend, entries } = this;
    const journal = await this.openJournal();
    const [began, count, whole] = [backend.clock.now(), entries.length, this.pages === 0];
    await journal.write([...entries.slice(whole ? 0 : this.stored), backend.renewal()], whole).catch((error) => {
      void this.close();
      throw error;
    });
    this.check();
    [this.stored, this.renewedAt, this.lastFault] = [count, began, undefined];
    this.secure(began);
    const page = ++this.pages;
    void backend.clock
      .sleep(linger, this.over.signal)
      .then(() => this.inTurn(async () => this.journal === journal && this.pages === page && void this.close()));
  }

  /** Checks, under Pulumi's lock, that the claim is still this run's. */
  private async openJournal(): Promise<OpenJournal<Entry>> {
    const { backend, bid } = this;
    this.check();
    const isWorn = this.pages >= mostPages || backend.clock.now() - this.openedAt > this.terms.renewEvery;
    if (this.journal && (this.pages === 0 || !isWorn)) return this.journal;
    await this.close();
    let isBlocked = false;
    const clear = ({ by, locks }: Refusal, watched: number): Promise<boolean> => {
      if (by === "account" && !isBlocked) [isBlocked, this.blockers] = [true, this.blockers + 1];
      // Only a rival that has come to look has the journal open, and one that has died there must not cost the claim.
      const isStale = by === "stack" && (watched >= this.terms.overdueAfter || areDead(locks, watched, backend.clock));
      return this.clearIf(isStale, "journal");
    };
    const journal = await whenAccepted(backend, { patience: midRunPatience, signal: bid.signal, clear }, () => {
      this.check();
      this.openedAt = backend.clock.now();
      return backend.open();
    }).finally(() => {
      if (isBlocked) this.blockers--;
    });
    [this.journal, this.pages] = [journal, 0];
    // The lock is let go first, so that it does not stand in the way of the new owner.
    if (backend.claimIn(journal.entries)?.run !== this.run) await this.close();
    this.checkOwner(journal.entries);
    return journal;
  }

  private checkOwner(entries: Entry[]): void {
    const { backend } = this;
    const claim = backend.claimIn(entries);
    if (claim?.run !== this.run) this.lose(takenOver(backend.stackName, claim));
    this.check();
  }

  private close(): Promise<unknown> {
    if (this.journal) this.closing = this.journal.close().catch(() => {});
    this.journal = undefined;
    return this.closing;
  }

  private async keepRenewing(): Promise<void> {
    const { clock } = this.backend;
    const { signal } = this.over;
    const { renewEvery } = this.terms;
    const isDue = (): boolean => !signal.aborted && this.isOlderThan(renewEvery);
    while (!signal.aborted) {
      await clock.sleep(Math.max(this.renewedAt + renewEvery - clock.now(), renewEvery / 10), signal);
      await this.inTurn(async () => isDue() && this.write()).catch((error) => {
        this.lastFault = error;
      });
    }
  }

  /** Stops the run when its time is up. While nobody can write the journal, a look at it stands for a renewal. */
  private async keepWatch(): Promise<void> {
    const { backend, terms } = this;
    const { signal } = this.over;
    let isLooking = false;
    const look = async (began: number): Promise<void> => {
      isLooking = true;
      const entries = await backend.read().finally(() => {
        isLooking = false;
      });
      if (signal.aborted) return;
      this.checkOwner(entries);
      this.secure(began);
    };
    const noteFault = (error: unknown): void => {
      this.lastFault = error;
    };
    while (!signal.aborted) {
      await backend.clock.sleep(terms.renewEvery / 10, signal);
      const now = backend.clock.now();
      const silence = now - this.secureAt;
      if (silence >= terms.stopAfter) this.lose(lapsed(backend.stackName, silence, this.lastFault));
      else if (this.blockers > 0 && silence >= terms.renewEvery && !isLooking) look(now).catch(noteFault);
    }
  }
}
