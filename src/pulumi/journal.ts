// The journal as Pulumi stores it: pages of entries, each a component of the companion stack.
import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod/mini";
import { ChangeoverError } from "../core/errors";
import { nameOf } from "../core/stack/urn";
import { secretOnWire } from "../core/stack/values";
import { decode, encode } from "../format/decode";
import { recordIn } from "../format/stack";
import { attempt } from "../system/processes";
import { withLazyCollector } from "./cli";
import { PulumiError } from "./errors";
import { isMissing, type Stack } from "./stack";
import { Update } from "./update";

const pageType = "changeover:index:Journal";

const entriesSchema = z.array(z.unknown());

/** `whole`: this page replaces all before it. `packed`: its entries, as a record that is gzipped, in base64. */
const pageSchema = z.object({ whole: z.boolean(), entries: entriesSchema, packed: z.optional(z.string()) });

type Page = z.infer<typeof pageSchema>;

/** Pulumi writes every page again with each new one, so a long workflow pays for the whole page's size at every step. */
function pageOf(entries: unknown[], whole: boolean): Page {
  return whole ? { whole, entries: [], packed: gzipSync(encode(entries)).toString("base64") } : { whole, entries };
}

function entriesOf({ entries, packed, urn }: Page & { urn: string }): unknown[] {
  if (packed === undefined) return entries;
  return decode(
    entriesSchema,
    attempt(() => gunzipSync(Buffer.from(packed, "base64")).toString()),
    urn,
  );
}

interface Pages {
  entries: unknown[];
  last: number;
}

/** A wrong passphrase here, where the stack itself opens, means that the stack's secrets provider was changed. */
async function explained(stack: Stack, error: unknown): Promise<unknown> {
  if (!(error instanceof PulumiError && error.kind === "passphrase")) return error;
  await stack.export();
  return new ChangeoverError(
    `The journal in stack ${stack.companionName} is encrypted with another passphrase than the stack.`,
    {
      code: "not-set-up",
      fix: `Run \`pulumi stack change-secrets-provider\` on it too, or drop the history: pulumi stack rm --force ${stack.companionName}`,
    },
  );
}

export async function readJournal(stack: Stack): Promise<Pages> {
  try {
    const { resources } = await stack.exportCompanion();
    const pages = resources
      .filter(({ type }) => type === pageType)
      .map((page) => ({
        urn: page.urn,
        number: Number(nameOf(page.urn)),
        ...decode(pageSchema, recordIn(page), page.urn),
      }))
      .sort((a, b) => a.number - b.number);
    const first = Math.max(
      0,
      pages.findLastIndex(({ whole }) => whole),
    );
    return { entries: pages.slice(first).flatMap(entriesOf), last: pages.at(-1)?.number ?? 0 };
  } catch (error) {
    if (isMissing(error)) return { entries: [], last: 0 };
    throw await explained(stack, error);
  }
}

/** An update of the companion stack. */
export class JournalUpdate {
  /** A whole page has been stored, so the older ones may go. */
  private isWhole = false;

  private constructor(
    private readonly update: Update,
    readonly entries: unknown[],
    private last: number,
  ) {}

  /** Takes Pulumi's lock, and then reads. It creates the companion stack if there is none, which `limit` does not count. */
  static async open(stack: Stack, limit: number | undefined): Promise<JournalUpdate> {
    const { children } = stack.workspace;
    const args = ["up", "--stack", stack.companionName, "--yes", "--skip-preview"];
    const start = (): Promise<Update> => {
      if (limit) children.killAfter(limit);
      return Update.start(withLazyCollector(stack.companion), { args });
    };
    const update = await start().catch(async (error) => {
      if (!isMissing(error)) throw await explained(stack, error);
      if (limit) children.killAfter(undefined);
      await stack.ensure();
      await stack.createCompanion();
      return start();
    });
    try {
      const { entries, last } = await readJournal(stack);
      return new JournalUpdate(update, entries, last);
    } catch (error) {
      await update.finish(false);
      throw error;
    }
  }

  async write(entries: unknown[], whole: boolean): Promise<void> {
    try {
      await this.update.monitor.record(pageType, String(++this.last), secretOnWire(encode(pageOf(entries, whole))));
      this.isWhole ||= whole;
    } catch {
      const { error } = await this.update.finish(false);
      throw new ChangeoverError(`The run's journal cannot be written. ${error?.message ?? ""}`, {
        code: "backend-failed",
        fix: error?.fix ?? "Check that the backend can be reached and written, then run the same command again.",
        exitCode: 1,
      });
    }
  }

  /** An update that ends well deletes the pages that it did not write. */
  async close(): Promise<void> {
    await this.update.finish(this.isWhole);
  }
}
