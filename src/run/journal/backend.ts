// The claim protocol's backend, on the Pulumi CLI and this machine.
import type { ClaimBackend, OpenJournal, Refusal, StoredClaim } from "../../core/claim/backend";
import { grace } from "../../pulumi/guardian";
import { JournalUpdate } from "../../pulumi/journal";
import { cancel, cancelJournal, refusalIn } from "../../pulumi/locks";
import { killMarked, markedWith } from "../../pulumi/marks";
import { fateOf, isOnThisMachine } from "../../pulumi/owner";
import type { Stack } from "../../pulumi/stack";
import { Update } from "../../pulumi/update";
import { systemClock } from "../../system/clock";
import { type Entry, entriesFrom, ofKind, readEntries, type Started, unfinishedIn } from "./history";

interface Run {
  readonly stack: Stack;
  readonly runId: string;
  readonly flags: string[];
  say(type: "warning", text: string): void;
}

export class PulumiClaimBackend implements ClaimBackend<Entry> {
  readonly clock = systemClock;
  readonly stackName: string;
  readonly isHosted: boolean;
  private readonly stack: Stack;
  /** By run: the marks of the runs on this machine. */
  private readonly marks = new Map<string, string>();

  constructor(private readonly run: Run) {
    this.stack = run.stack;
    this.stackName = run.stack.name;
    this.isHosted = run.stack.isHosted;
  }

  read(): Promise<Entry[]> {
    return readEntries(this.stack);
  }

  async open(limit?: number): Promise<OpenJournal<Entry>> {
    const update = await JournalUpdate.open(this.stack, limit);
    try {
      return { entries: entriesFrom(update.entries), write: update.write.bind(update), close: () => update.close() };
    } catch (error) {
      await update.close();
      throw error;
    }
  }

  async probeStack(): Promise<void> {
    const message = "--message=changeover: looking for an open update";
    const args = ["up", "--yes", "--skip-preview", "--refresh=false", message, ...this.run.flags];
    await (await Update.start({ ...this.stack.workspace, policyFlags: [] }, { args })).finish(false);
  }

  refusalIn(error: unknown): Refusal | undefined {
    return refusalIn(this.stack, error);
  }

  async cancel(which: "journal" | "stack"): Promise<void> {
    await (which === "journal" ? cancelJournal(this.stack) : cancel(this.stack, this.stackName));
  }

  claimIn(entries: Entry[]): StoredClaim | undefined {
    const started = unfinishedIn(entries);
    return started && this.claimOf(started, entries);
  }

  abandonedIn(entries: Entry[]): StoredClaim[] {
    const ended = new Set(ofKind(entries, "ended").map(({ run }) => run));
    return ofKind(entries, "started")
      .filter(({ run }) => !ended.has(run))
      .map((started) => this.claimOf(started, entries));
  }

  renewal(): Entry {
    return { kind: "renewed", run: this.run.runId, at: Date.now() };
  }

  /** A dead run's Pulumi first gets the time that its guardian allows it, to record what was in flight. */
  async endLeftovers({ run, fate }: StoredClaim): Promise<void> {
    const { clock } = this;
    const mark = this.marks.get(run);
    if (mark === undefined) return;
    const end = clock.now() + (fate === "dead" ? grace : 0);
    while (clock.now() < end && markedWith(mark).length > 0) await clock.sleep(200);
    killMarked(mark);
  }

  killAfter(milliseconds: number | undefined): void {
    this.stack.workspace.children.killAfter(milliseconds);
  }

  stop(reason: Error): void {
    this.stack.abandon(reason);
  }

  warn(text: string): void {
    this.run.say("warning", text);
  }

  private claimOf({ run, at, command, message, owner, claimTime, mark }: Started, entries: Entry[]): StoredClaim {
    if (mark && isOnThisMachine(owner)) this.marks.set(run, mark);
    const since = new Date(at).toISOString().replace(/\.\d+/, "");
    const doing = `\`changeover ${command}\`${message ? `: ${message}` : ""}`;
    return {
      run,
      holder: `${owner.user}@${owner.host} (pid ${owner.pid}) since ${since}, running ${doing}`,
      host: owner.host,
      fate: fateOf(owner),
      startedAt: at,
      renewedAt: ofKind(entries, "renewed").findLast((entry) => entry.run === run)?.at ?? at,
      claimTime,
    };
  }
}
