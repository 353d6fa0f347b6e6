// The drift that `changeover check` finds, for the watcher.
import { liveGenerations } from "../../core/baseline";
import { driftIn } from "../../core/planning/drift";
import { labelOf } from "../../core/stack/urn";
import { recordOf } from "../../core/state";
import { type Drift, stampOf } from "../../core/watch/round";
import { hasStrayed } from "../../core/watch/strays";
import { digest } from "../../format/fingerprint";
import { previewRefreshed } from "../commands/check";
import type { PreviewOptions } from "../options";
import { contentOf, holderIn, looking } from "./poller";

/** `read` stands for the stack and for what the cloud said of it. */
export type Finding = Drift & { read: string };

/** Loads the program only if the cloud says something other than it did for `last`. Returns nothing if a run got in the way. */
export function findDrift(options: PreviewOptions, last: Finding | undefined): Promise<Finding | undefined> {
  return looking(options, async (driver) => {
    const { context } = driver;
    const before = await driver.read();
    const stored = await driver.refreshInMemory();
    const read = digest([
      contentOf(before),
      contentOf(stored),
      stored.checkpoint.resources.map(({ inputs }) => inputs),
    ]);
    if (read === last?.read) return last;
    const preview = await previewRefreshed(driver);
    const sentences = driftIn(before, stored, preview);
    const live = liveGenerations(stored.state);
    const strayed = preview.units.flatMap(({ name }) => {
      const own = live.filter(({ slot }) => recordOf(stored.state, slot)?.unit === name);
      const isOff = (urn: string): boolean =>
        stored.checkpoint.get(urn) ? hasStrayed(urn, preview, stored, own) : before.checkpoint.get(urn) !== undefined;
      const readers = own.some(({ lost }) => lost) ? [] : [...(preview.readers.get(name) ?? [])].filter(isOff);
      // An earlier refresh may have stored the difference, and then this one finds nothing new.
      if (sentences.length === 0) sentences.push(...readers.map((urn) => `${labelOf(urn)} is not on ${name}.`));
      return readers.length > 0 ? name : [];
    });
    const [after, holder] = await Promise.all([driver.read(), holderIn(context)]);
    if (holder?.isRunning || contentOf(after) !== contentOf(before)) return undefined;
    const lost = live.filter((generation) => generation.lost).map(({ id }) => id);
    return {
      read,
      stamp: stampOf(before.state),
      sentences: sentences.map((each) => context.redactor.redact(each)),
      lost,
      strayed,
    };
  });
}
