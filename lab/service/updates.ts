// The service's stacks and their updates: who may start one, and for how long its lease lets it write.
import { randomUUID } from "node:crypto";
import { type Deployment, type JournalEntry, replayed } from "./replay.js";

export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export interface HostedStack {
  orgName: string;
  projectName: string;
  stackName: string;
  deployment: Deployment;
  /** The last update that was no preview. */
  latest?: HostedUpdate;
}

export class HostedUpdate {
  readonly id = randomUUID();
  readonly token = randomUUID();
  status: "not started" | "running" | "succeeded" | "failed" | "cancelled" = "not started";
  leaseEnds = 0;
  private base: Deployment | undefined;
  private readonly journal = new Map<number, JournalEntry>();

  constructor(
    readonly stack: HostedStack,
    readonly isPreview: boolean,
  ) {}

  get isOpen(): boolean {
    if (this.status === "running" && Date.now() > this.leaseEnds) this.status = "failed";
    return this.status === "running";
  }

  /** The CLI repeats a batch whose answer it missed, and batches may overtake each other. */
  append(entries: JournalEntry[]): void {
    this.base ??= this.stack.deployment;
    for (const entry of entries) this.journal.set(entry.sequenceID, entry);
    this.stack.deployment = replayed(this.base, [...this.journal.values()]);
  }
}

export class Updates {
  readonly all: HostedUpdate[] = [];
  /** How many updates were refused because another was open. */
  conflicts = 0;

  /** The account of `user` may run one update at a time. An organization may run one on each stack. */
  constructor(private readonly user: string) {}

  get open(): HostedUpdate[] {
    return this.all.filter(({ isOpen }) => isOpen);
  }

  create(stack: HostedStack, isPreview: boolean): HostedUpdate {
    const update = new HostedUpdate(stack, isPreview);
    this.all.push(update);
    return update;
  }

  /** Whether the real service counts previews is not documented, so this one does. */
  start(update: HostedUpdate, lease: number): void {
    const { stack } = update;
    const other = this.open.find(
      (each) => each.stack === stack || (stack.orgName === this.user && each.stack.orgName === this.user),
    )?.stack;
    if (other) {
      this.conflicts++;
      throw new Refusal(
        409,
        other === stack
          ? "Conflict: Another update is currently in progress."
          : `Conflict: You have a running update for the stack '${other.projectName}/${other.stackName}'. Individual user accounts do not support concurrent updates.`,
      );
    }
    Object.assign(update, { status: "running", leaseEnds: Date.now() + lease });
    if (!update.isPreview) stack.latest = update;
  }
}
