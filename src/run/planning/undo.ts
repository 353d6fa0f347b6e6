// Finds out which watched values a rollback goes back on, so that it skips no version that the unit never read.
import { baselineWith, lastGood } from "../../core/baseline";
import { ChangeoverError } from "../../core/errors";
import type { SlotGoal } from "../../core/goal";
import { withRollback } from "../../core/left-release";
import type { Ledger } from "../../core/records";
import { liveIn, marksOf, type State } from "../../core/state";
import { leavesProgram, olderValues, returnsOf, undoing } from "../../core/watch/releases";
import type { Values } from "../../core/watch/stored";
import { pick, program } from "../../core/watch/versions";
import { quoted } from "../result";
import type { PulumiStackDriver } from "../stack-driver";
import { previewProgram } from "./preview";
import { shownVersion } from "./versions";

/** The names among `others` whose versions would change a slot's live generation, directly or through a unit that it reads. Each takes a preview. */
export async function namesReadBy(
  { context, stored }: PulumiStackDriver,
  state: State,
  slot: string,
  others: Values,
): Promise<string[]> {
  const { ledger } = state;
  const live = liveIn(state, slot);
  const own = { ...ledger.watched, ...lastGood(ledger), ...(live && marksOf(state, live).release?.watched) };
  const isOther = ({ slot: name, change, matches }: SlotGoal): boolean =>
    name === slot && (change ? change.differences.some(({ kind }) => kind !== "lost") : matches !== live?.number);
  const read: string[] = [];
  for (const [name, version] of Object.entries(others)) {
    const pinned = { baseline: baselineWith(state, { ...own, [name]: version }, []), unsettled: [] };
    const known = { ...context.watched };
    const isRead = await previewProgram(context, stored, state, {
      params: ledger.params,
      forced: new Map(),
      probes: false,
      pinned,
    }).then(
      ({ units }) => units.some(({ slots }) => slots.some(isOther)),
      // Going back must not depend on a program that works.
      (error) => (ChangeoverError.is(error) && error.code !== "interrupted") || Promise.reject(error),
    );
    context.watched = known;
    if (isRead) read.push(name);
  }
  return read;
}

export function skipNotice({ context }: PulumiStackDriver, name: string, version: Values[string]): string {
  const shown = shownVersion(version, (text) => context.redactor.redact(text));
  const what =
    name === program
      ? `The watcher skips commit ${shown.slice(0, 7)}`
      : `Version ${shown} of the watched ${name} is skipped`;
  return `${what}, and the next is taken. To undo that: changeover unskip ${quoted(name)}`;
}

/**
 * The ledger with which a rollback of these slots starts, and what to tell a person of it. The run goes on with the
 * values that it goes back to.
 */
export async function undoReleases(
  driver: PulumiStackDriver,
  state: State,
  slots: Record<string, number>,
  skips: boolean,
): Promise<{ ledger: Ledger; notices: string[] }> {
  const returns = returnsOf(state, slots);
  const older: Values = {};
  for (const each of returns) {
    const { from } = each;
    const differing = olderValues(state, each);
    const isOnlyCause =
      Object.keys(differing).length === 1 && from.birth.reason === "watched" && !leavesProgram(state, each);
    // A preview compares with what is live, which is either of the two.
    const other = marksOf(state, liveIn(state, from.slot) === from ? each.to : from).release?.watched ?? {};
    const unknown = pick(other, (name) => Object.hasOwn(differing, name) && !Object.hasOwn(older, name));
    const read = isOnlyCause ? Object.keys(differing) : await namesReadBy(driver, state, from.slot, unknown);
    Object.assign(
      older,
      pick(differing, (name) => read.includes(name)),
    );
  }
  const edited = pick(slots, (slot) => returns.some((each) => each.to.slot === slot && leavesProgram(state, each)));
  const noted = Object.keys(edited).length > 0 ? { ...state, ledger: withRollback(state, edited) } : state;
  const { ledger, skipped } = undoing(noted, returns, older, skips);
  Object.assign(driver.context.watched, older);
  return { ledger, notices: skipped.map(({ name, version }) => skipNotice(driver, name, version)) };
}
