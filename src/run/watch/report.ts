// The watcher's report in the stack's journal, from which `status` on any machine tells what it is doing.
import * as z from "zod/mini";
import { termsOf, usualClaimTime } from "../../core/claim/terms";
import { canonical } from "../../core/data";
import { messageOf } from "../../core/errors";
import { type Problem, problemSchema } from "../../core/watch/memory";
import { type Owner, thisProcess } from "../../pulumi/owner";
import { Context } from "../context";
import { PulumiClaimBackend } from "../journal/backend";
import type { Entry } from "../journal/history";
import type { PreviewOptions } from "../options";

/** Part of the stored format. */
export interface WatcherEntry {
  kind: "watcher";
  at: number;
  owner: Owner;
  stopped: boolean;
  follow?: string | undefined;
  problems: Problem[];
  schedules: { task: string; next: number }[];
}

const entrySchema: z.ZodMiniType<WatcherEntry> = z.object({
  kind: z.literal("watcher"),
  at: z.number(),
  owner: z.custom<Owner>((owner) => Number.isInteger(Object(owner).pid)),
  stopped: z.boolean(),
  follow: z.optional(z.string()),
  problems: z.array(problemSchema),
  schedules: z.array(z.object({ task: z.string(), next: z.number() })),
});

export type News = Omit<WatcherEntry, "kind" | "at" | "owner">;

/** A watcher with no news still reports this often. */
export const reportEvery = 3_600_000;

export function reportIn(entries: Entry[]): WatcherEntry | undefined {
  return entries.map((entry) => entrySchema.safeParse(entry).data).findLast(Boolean);
}

/**
 * Opens the journal for a moment, as a run does that comes to look for the claim, so no run is refused because of it.
 * Returns false if a run has the claim: it keeps its own copy of the journal, and will write that back.
 */
async function write(context: Context, news: News): Promise<boolean> {
  const backend = new PulumiClaimBackend(context);
  const journal = await backend
    .open(termsOf(usualClaimTime).lookTime)
    .catch((error) => (backend.refusalIn(error) ? undefined : Promise.reject(error)));
  if (!journal) return false;
  try {
    const entry: WatcherEntry = { kind: "watcher", at: Date.now(), owner: thisProcess(), ...news };
    const others = journal.entries.filter(({ kind }) => String(kind) !== entry.kind);
    await journal.write([...others, entry as unknown as Entry], true);
    return (backend.claimIn(others)?.fate ?? "dead") === "dead";
  } finally {
    await journal.close();
  }
}

/** News often comes just before a run, which should not have to wait for the journal. */
const settling = 3000;

export class Reporter {
  private writing: Promise<void> | undefined;
  private written = { text: "", at: 0 };
  private dueAt = Infinity;
  private failures = 0;

  constructor(
    private readonly options: PreviewOptions,
    private readonly hooks: { warn(text: string): void; wake(): void },
  ) {}

  /** Returns when to call again. */
  pump(news: News): number {
    const now = Date.now();
    if (this.writing) return Infinity;
    if (canonical(news) === this.written.text && Math.abs(now - this.written.at) < reportEvery)
      return this.written.at + reportEvery;
    if (this.dueAt === Infinity) this.dueAt = now + settling;
    if (now < this.dueAt) return this.dueAt;
    this.writing = this.write(news).finally(() => {
      this.writing = undefined;
      this.hooks.wake();
    });
    return Infinity;
  }

  /** Says that the watcher has stopped, if it has ever said that it runs. */
  async close(news: News): Promise<void> {
    await this.writing;
    if (this.written.at > 0) await this.write(news);
  }

  private async write(news: News): Promise<void> {
    const isStored = await Context.use(this.options, (context) => write(context, news)).catch((error) => {
      if (this.failures === 0)
        this.hooks.warn(`The watcher's report for \`changeover status\` was not stored. ${messageOf(error)}`);
      return false;
    });
    if (isStored) this.written = { text: canonical(news), at: Date.now() };
    this.dueAt = isStored ? Infinity : Date.now() + Math.min(10_000 * 2 ** this.failures, 600_000);
    this.failures = isStored ? 0 : this.failures + 1;
  }
}
