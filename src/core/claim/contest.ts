// How a run comes to own a stack. The journal's unfinished run is the claim, and it changes hands only while the
// journal is open, under Pulumi's own lock.
import { formatDuration } from "../duration";
import { Interrupted } from "../errors";
import type { ClaimBackend, OpenJournal, Refusal, StoredClaim } from "./backend";
import { heldBy, refusedBy, stillAlive } from "./errors";
import { areDead, areLeftBy, brief, identityOf, pause, termsOf, Unchanged } from "./terms";

export interface Bid {
  claimTime: number;
  /** How long to wait for an owner that is alive. */
  patience: number;
  /** For `unlock`: a person believes that the owner is dead, so it is watched until it shows a sign of life. */
  insists?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface Won<Entry> {
  journal: OpenJournal<Entry>;
  /** When the journal began to be opened. */
  openedAt: number;
}

/** `doubtful`: the owner may be dead, and is watched whatever the patience. */
type Verdict = "free" | "held" | "doubtful";

/** `pulumi cancel` removes any lock. So after it nobody takes one until a rival that saw the same has cancelled too. */
const settling = 5000;

const mostCancels = 3;

const stampOf = (claim: StoredClaim | undefined): string => (claim ? `${claim.run} ${claim.renewedAt}` : "");

export class Contest<Entry> {
  private readonly began: number;
  private readonly stamps: Unchanged;
  private readonly refusals: Unchanged;
  /** The first claim that this run saw. Any other was written since, so its owner has just been alive. */
  private first: string | undefined;
  /** On a hosted backend: when the stack was first seen with no update open, under the claim with this stamp. */
  private idle: { stamp: string; since: number } | undefined;
  private cancels = 0;

  constructor(
    private readonly backend: ClaimBackend<Entry>,
    private readonly run: string,
    private readonly bid: Bid,
  ) {
    this.began = backend.clock.now();
    this.stamps = new Unchanged(backend.clock);
    this.refusals = new Unchanged(backend.clock);
  }

  /** Resolves with the journal open and nobody's claim standing in it. */
  async win(): Promise<Won<Entry>> {
    const { backend, bid } = this;
    this.refusals.forget();
    for (let claim: StoredClaim | undefined; !bid.signal?.aborted; ) {
      const verdict = claim ? await this.judge(claim) : "free";
      if (claim && verdict !== "free") {
        this.refusals.forget();
        await this.waitFor(claim, verdict);
        claim = this.rivalIn(await backend.read());
        continue;
      }
      if (claim) await backend.endLeftovers(claim);
      const opened = await this.open();
      if ("by" in opened) {
        await this.meet(opened, claim);
        claim = this.rivalIn(await backend.read());
        continue;
      }
      const found = this.rivalIn(opened.journal.entries);
      if (found?.fate === "dead") await backend.endLeftovers(found);
      // A run of format 1 keeps the journal open for as long as it lives.
      if (!found || found.fate === "dead" || found.claimTime === undefined || stampOf(found) === stampOf(claim)) {
        if (found)
          backend.warn(`An earlier run died holding the stack, and its claim was taken over: ${found.holder}.`);
        return opened;
      }
      await opened.journal.close();
      this.refusals.forget();
      backend.killAfter(undefined);
      claim = found;
    }
    throw new Interrupted();
  }

  /** A write that seemed to fail may have stored this run's own claim. */
  private rivalIn(entries: Entry[]): StoredClaim | undefined {
    const claim = this.backend.claimIn(entries);
    return claim?.run === this.run ? undefined : claim;
  }

  private get isOutOfPatience(): boolean {
    return this.backend.clock.now() - this.began >= this.bid.patience;
  }

  /** The time of day only decides whether a claim is worth watching. No two machines' clocks need agree. */
  private async judge(claim: StoredClaim): Promise<Verdict> {
    const { clock, isHosted } = this.backend;
    const { fate, claimTime } = claim;
    const isSuspect = this.bid.insists && fate === "unknown";
    if (fate === "dead") return "free";
    if (claimTime === undefined) return isSuspect ? "free" : "held";

    const stamp = stampOf(claim);
    this.first ??= stamp;
    const silence = this.stamps.for(stamp);
    const age = stamp === this.first ? Math.max(silence, clock.date() - claim.renewedAt) : silence;
    if (age < termsOf(claimTime).overdueAfter) return isSuspect && stamp === this.first ? "doubtful" : "held";
    const watched = isHosted ? await this.idleFor(stamp, claimTime) : silence;
    if (watched === undefined) return "held";
    return watched >= claimTime ? "free" : "doubtful";
  }

  /** An owner cannot write the journal while its own update, or the account's, is open. Such time does not count. */
  private async idleFor(stamp: string, claimTime: number): Promise<number | undefined> {
    const { backend } = this;
    const since = this.idle?.stamp === stamp ? this.idle.since : undefined;
    const watched = since === undefined ? 0 : backend.clock.now() - since;
    if (since !== undefined && watched < claimTime) return watched;
    try {
      await backend.probeStack();
    } catch (error) {
      if (!backend.refusalIn(error)) throw error;
      this.idle = undefined;
      return undefined;
    }
    this.idle = { stamp, since: since ?? backend.clock.now() };
    return watched;
  }

  private async waitFor(claim: StoredClaim, verdict: Verdict): Promise<void> {
    const { backend, bid } = this;
    if (verdict === "held" && this.isOutOfPatience)
      throw bid.insists ? stillAlive(backend.stackName, claim) : heldBy(backend.stackName, claim);
    backend.warn(
      verdict === "held"
        ? `Waiting for ${claim.holder}.`
        : `The stack is held by ${claim.holder}. It is taken over if that run stays silent for ${formatDuration(claim.claimTime ?? 0)}.`,
    );
    await pause(backend.clock, 3000, bid.signal);
  }

  private async open(): Promise<Won<Entry> | Refusal> {
    const { backend, bid } = this;
    const { lookTime } = termsOf(bid.claimTime);
    for (let tries = 3; ; ) {
      const openedAt = backend.clock.now();
      try {
        return { journal: await backend.open(lookTime), openedAt };
      } catch (error) {
        backend.killAfter(undefined);
        const refusal = backend.refusalIn(error);
        if (refusal) return refusal;
        if (backend.clock.now() - openedAt < lookTime || --tries === 0) throw error;
      }
    }
  }

  /** The journal could not be opened. `former` is the claim that was judged free, if there is one. */
  private async meet(refusal: Refusal, former: StoredClaim | undefined): Promise<void> {
    const { backend, bid } = this;
    const watched = this.refusals.for(`${identityOf(refusal)} ${stampOf(former)}`);
    const stale = this.cancels < mostCancels ? this.staleIn(refusal, former, watched) : undefined;
    if (stale) {
      this.cancels = stale === "stack" ? mostCancels : this.cancels + 1;
      await backend.cancel(stale);
      this.refusals.forget();
      return backend.clock.sleep(settling, bid.signal);
    }
    const limit = refusal.by === "account" ? brief : Math.max(bid.claimTime, brief) + brief;
    if (watched > limit && this.isOutOfPatience) throw refusedBy(backend.stackName, refusal);
    if (watched > brief) backend.warn(`Waiting. ${refusedBy(backend.stackName, refusal).message}`);
    await pause(backend.clock, 1000, bid.signal);
  }

  /** Which stack's lock was left behind, if that is why the journal cannot be opened. */
  private staleIn(refusal: Refusal, former: StoredClaim | undefined, watched: number): "journal" | "stack" | undefined {
    const { by, locks } = refusal;
    if (by === "account")
      return watched >= brief && (former?.fate === "dead" || this.bid.insists) ? "stack" : undefined;
    // No run keeps the journal open for longer than the claim time.
    const isStale =
      locks.length === 0
        ? watched >= brief
        : areDead(locks, watched, this.backend.clock) ||
          (former !== undefined && former.fate !== "dead" && areLeftBy(locks, [former])) ||
          (watched >= this.bid.claimTime && locks.every(({ fate }) => fate !== "alive"));
    return isStale ? "journal" : undefined;
  }
}
