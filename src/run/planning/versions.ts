// Chooses the versions of the watched values on which a run plans.
import { isSameVersion, lastGood, movedBetween } from "../../core/baseline";
import { canonical, type Json, own, reveal, secretsIn } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { onlyFollows } from "../../core/goal";
import type { PlanRequest, Preview } from "../../core/planning/request";
import type { Stored } from "../../core/stack/stored";
import { liveIn, type State, slotsOf } from "../../core/state";
import type { Values } from "../../core/watch/stored";
import { failedVersions, isSkipped, pick, pinnedValues, versionsIn } from "../../core/watch/versions";
import type { Context } from "../context";
import { previewProgram } from "./preview";

/** A version for people. */
export function shownVersion(value: Json | undefined, redact: (text: string) => string = String): string {
  if (secretsIn(value).length > 0) return "[secret]";
  const text = redact(typeof value === "string" ? value : canonical(reveal(value)));
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

function scales({ units, state }: Preview): boolean {
  return units.some(({ name, members, slots }) => {
    const serving = slotsOf(state, name).filter((slot) => liveIn(state, slot));
    const isOther = serving.length !== slots.length || slots.some(({ slot }) => !serving.includes(slot));
    return members !== undefined && serving.length > 0 && isOther;
  });
}

/** Whether a fleet grows or shrinks, and no edit rebuilds anything. `fresh` is the preview on the newest versions. */
function onlyScales(preview: Preview, fresh: Preview | undefined): boolean {
  const isOnFresh = (slot: string): boolean =>
    fresh?.units.some(({ slots }) => slots.some((each) => each.slot === slot && !each.change)) === true;
  return (
    scales(preview) &&
    preview.units
      .flatMap(({ slots }) => slots)
      .every(({ slot, member, change }) => {
        if (!change || onlyFollows(change) || isOnFresh(slot)) return true;
        return change.reason === "first"
          ? member !== undefined
          : change.differences.every(({ kind }) => kind === "lost");
      })
  );
}

function hasCode(outcome: unknown, code: ChangeoverError["code"]): outcome is ChangeoverError {
  return ChangeoverError.is(outcome) && outcome.code === code;
}

/**
 * Previews the program, and leaves in `context.watched` the versions that it used. Those that are there already stay.
 * A pinned value is not looked up, and a skipped version gives way to the last good one. So does every version in a
 * `replace`, and one that cannot be read or has failed in a run that only scales.
 */
export async function previewOnVersions(
  context: Context,
  stored: Stored,
  state: State,
  request: PlanRequest,
): Promise<Preview> {
  const { ledger } = state;
  const good = lastGood(ledger);
  const shown = (value: Json | undefined): string => shownVersion(value, (text) => context.redactor.redact(text));
  const pins = pick(pinnedValues(ledger), (name) => !Object.hasOwn(context.watched, name));
  const replaces = (context.options.replace ?? []).length > 0;
  const given: Values = { ...(replaces && good), ...pins, ...context.watched };
  const notes = Object.entries(pins).map(([name, version]) => `The watched ${name} is pinned at ${shown(version)}.`);
  if (replaces && Object.keys(good).length > 0)
    notes.push("A replacement keeps the watched values that are deployed. `changeover up` takes newer ones.");
  const attempt = async (values: Values): Promise<Preview | Error> => {
    context.watched = { ...values };
    return previewProgram(context, stored, state, request).catch((error: Error) => error);
  };

  let outcome = await attempt(given);
  for (;;) {
    const seen = pick(context.watched, (name) => !Object.hasOwn(given, name) && Object.hasOwn(good, name));
    const skipped = pick(
      seen,
      (name, version) => isSkipped(ledger, name, version) && !isSameVersion(good[name], version),
    );
    const isFollowed = (name: string): boolean =>
      name.startsWith("stack ") && !Object.hasOwn({ ...given, ...seen }, name);
    const unverified = hasCode(outcome, "not-verified") ? Object.keys(good).filter(isFollowed) : [];
    const held = [...Object.keys(skipped), ...unverified];
    if (held.length === 0) break;
    for (const [name, version] of Object.entries(skipped))
      notes.push(`The watched ${name} is at ${shown(version)}, which is skipped. It stays at ${shown(good[name])}.`);
    if (unverified.length > 0) notes.push(`${(outcome as Error).message} The value that is deployed stays.`);
    Object.assign(
      given,
      pick(good, (name) => held.includes(name)),
    );
    outcome = await attempt({ ...seen, ...given });
  }

  const fresh = outcome instanceof Error ? undefined : outcome;
  const read = context.watched;
  const hasFailed = (name: string, version: Json): boolean =>
    !Object.hasOwn(given, name) && isSameVersion(own(read, name), version);
  const failed = Object.keys(pick(failedVersions(ledger), hasFailed));
  const isTroubled = fresh
    ? failed.length > 0 && scales(fresh)
    : hasCode(outcome, "lookup-failed") && Object.keys(good).length > 0;
  if (isTroubled && !request.onlyTriggered) {
    const cause = fresh ? `A run has failed on the newest ${failed.join(" and ")}.` : (outcome as Error).message;
    // Of several values that a failed run moved, some may have gone live, and those should stay.
    const moved = movedBetween(good, ledger.watched);
    const mixes = moved.length > 1 ? moved.map((name) => pick(ledger.watched, (each) => each !== name)) : [];
    for (const mix of [...mixes, good]) {
      const steady = await attempt({ ...good, ...mix, ...given });
      if (steady instanceof Error || !onlyScales(steady, mix === good ? fresh : undefined)) context.watched = read;
      else {
        notes.push(`${cause} This run only scales, so it keeps the watched values that are deployed.`);
        outcome = steady;
        break;
      }
    }
  }
  if (outcome instanceof Error) throw outcome;
  // A value whose arguments a preview cannot know is read during a pass, where a skip could not be applied.
  const unread = pick(
    good,
    (name) => Object.hasOwn(versionsIn(ledger).skipped, name) && !Object.hasOwn(context.watched, name),
  );
  Object.assign(context.watched, unread);
  return { ...outcome, warnings: [...outcome.warnings, ...notes] };
}
