// The run's lock and journal: an update held open on the companion stack, and the components registered in it.
import { ChangeoverError } from "../core/errors";
import { secretOnWire } from "../core/stack/values";
import { encode } from "../format/decode";
import { errorFrom, PulumiError, withLazyCollector } from "./cli";
import { isMissing, type Stack } from "./stack";
import { Update } from "./update";

export const pageType = "changeover:index:Journal";

/** A wrong passphrase here, where the stack itself opens, means that the stack's secrets provider was changed. */
export async function explained(stack: Stack, error: unknown): Promise<unknown> {
  if (!(error instanceof PulumiError && error.kind === "passphrase")) return error;
  await stack.export();
  return new ChangeoverError(
    `The journal in stack ${stack.companionName} is encrypted with another passphrase than the stack.`,
    {
      fix: `Run \`pulumi stack change-secrets-provider\` on it too, or drop the history: pulumi stack rm --force ${stack.companionName}`,
    },
  );
}

export class Journal {
  private writing: Promise<void> = Promise.resolve();
  private queued: unknown[] = [];
  private timer: NodeJS.Timeout | undefined;
  private last = 0;

  private constructor(private readonly update: Update) {}

  /** Takes the lock, or throws a PulumiError of kind "locked". */
  static async lock(stack: Stack): Promise<Journal> {
    const args = ["up", "--stack", stack.companionName, "--yes", "--skip-preview"];
    const start = (): Promise<Update> => Update.start(withLazyCollector(stack.companion), { args, onEvent: () => {} });
    const update = await start().catch(async (error) => {
      if (!isMissing(error)) throw await explained(stack, error);
      await stack.ensure();
      await stack.createCompanion();
      return start();
    });
    return new Journal(update);
  }

  /** The Pulumi process that holds the lock. */
  get pid(): number {
    return this.update.command.pid ?? 0;
  }

  continueAfter(last: number): void {
    this.last = last;
  }

  /** Resolves once the entry is stored, with all before it. Entries that come while a write is under way share the next one. */
  append(entry: unknown): Promise<void> {
    this.queued.push(entry);
    return this.flush();
  }

  /** For an entry that nothing waits for. Each write costs a resource and a checkpoint, so it waits a moment for company. */
  appendSoon(entry: unknown): void {
    this.queued.push(entry);
    this.timer ??= setTimeout(() => this.flush().catch(() => {}), 250);
  }

  /** Releases the lock. With `entries`, they replace all that the journal held. */
  async release(entries?: unknown[]): Promise<void> {
    clearTimeout(this.timer);
    const folding = this.writing.then(() => entries && this.write(true, entries));
    await this.update.finish(
      await folding.then(
        () => entries !== undefined,
        () => false,
      ),
    );
  }

  private flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.writing = this.writing.then(() =>
      this.queued.length > 0 ? this.write(false, this.queued.splice(0)) : undefined,
    );
    return this.writing;
  }

  private async write(whole: boolean, entries: unknown[]): Promise<void> {
    try {
      await this.update.monitor.record(pageType, String(++this.last), secretOnWire(encode({ whole, entries })));
    } catch {
      const { stderr } = await this.update.finish(false);
      throw new ChangeoverError(
        `The run's journal cannot be written, so the run has stopped. ${errorFrom(stderr).message}`,
        {
          fix: "Check that the backend can be reached and written, then run the same command again.",
          exitCode: 1,
        },
      );
    }
  }
}
