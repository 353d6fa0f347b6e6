// Reads the journal out of the companion stack.
import * as z from "zod/mini";
import { nameOf } from "../core/stack/urn";
import { decode } from "../format/decode";
import { recordIn } from "../format/stack";
import { exportStack } from "./export";
import { explained, pageType } from "./journal";
import { isMissing, type Stack } from "./stack";

/** `whole`: this page replaces all before it. */
const pageSchema = z.object({ whole: z.boolean(), entries: z.array(z.unknown()) });

interface Pages {
  entries: unknown[];
  last: number;
}

export async function readJournal(stack: Stack): Promise<Pages> {
  try {
    const { resources } = await exportStack(stack.companion, stack.companionName);
    const pages = resources
      .filter(({ type }) => type === pageType)
      .map((page) => ({ number: Number(nameOf(page.urn)), ...decode(pageSchema, recordIn(page), page.urn) }))
      .sort((a, b) => a.number - b.number);
    const first = Math.max(
      0,
      pages.findLastIndex(({ whole }) => whole),
    );
    return { entries: pages.slice(first).flatMap(({ entries }) => entries), last: pages.at(-1)?.number ?? 0 };
  } catch (error) {
    if (isMissing(error)) return { entries: [], last: 0 };
    throw await explained(stack, error);
  }
}
