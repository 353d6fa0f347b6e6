// Pins and skips: which version of a watched value a run takes.
import { beforeUnfinished, isSameVersion, lastGood, movedBetween } from "../baseline";
import { type Json, own } from "../data";
import type { Ledger } from "../records";
import type { Values, Versions } from "./stored";

/** The name under which the program's commits are pinned and skipped. A watched value's name has a space. */
export const program = "program";

/** For each name. */
const keptSkips = 50;

export function versionsIn({ versions }: Ledger): Versions {
  return versions ?? { pinned: {}, skipped: {}, failed: {} };
}

export function pick<T>(record: Record<string, T>, keeps: (name: string, value: T) => boolean): Record<string, T> {
  return Object.fromEntries(Object.entries(record).filter(([name, value]) => keeps(name, value)));
}

export function withVersions(ledger: Ledger, change: Partial<Versions>): Ledger {
  const { pinned, skipped, failed } = { ...versionsIn(ledger), ...change };
  const versions = { pinned, skipped: pick(skipped, (_, list) => list.length > 0), failed };
  return {
    ...ledger,
    versions: Object.values(versions).some((each) => Object.keys(each).length > 0) ? versions : undefined,
  };
}

export function isSkipped({ versions }: Ledger, name: string, version: Json | undefined): boolean {
  return own(versions?.skipped, name)?.some((each) => isSameVersion(each, version)) ?? false;
}

/** Without `version`, none of that name stays skipped. */
export function unskipped(ledger: Ledger, name: string, version?: Json): Ledger {
  const { skipped } = versionsIn(ledger);
  const others =
    version === undefined ? [] : (own(skipped, name) ?? []).filter((each) => !isSameVersion(each, version));
  return withVersions(ledger, { skipped: { ...skipped, [name]: others } });
}

export function skipping(ledger: Ledger, name: string, version: Json): Ledger {
  const { skipped } = versionsIn(unskipped(ledger, name, version));
  return withVersions(ledger, {
    skipped: { ...skipped, [name]: [...(own(skipped, name) ?? []), version].slice(-keptSkips) },
  });
}

export function pinning(ledger: Ledger, name: string, version: Json): Ledger {
  return withVersions(unskipped(ledger, name, version), { pinned: { ...versionsIn(ledger).pinned, [name]: version } });
}

export function unpinned(ledger: Ledger, name: string): Ledger {
  return withVersions(ledger, { pinned: pick(versionsIn(ledger).pinned, (each) => each !== name) });
}

/** The version to apply, given the one that upstream has. A pin whose version has since been rolled back holds the one gone back to. */
export function versionFor(ledger: Ledger, name: string, seen: Json | undefined): Json | undefined {
  const wanted = own(ledger.versions?.pinned, name) ?? seen;
  return isSkipped(ledger, name, wanted) ? (own(lastGood(ledger), name) ?? wanted) : wanted;
}

/** The values that need no look-up. */
export function pinnedValues(ledger: Ledger): Values {
  const names = Object.keys(versionsIn(ledger).pinned).filter((name) => name !== program);
  return Object.fromEntries(names.map((name) => [name, versionFor(ledger, name, undefined) ?? null]));
}

/** By name: the version on which a run has failed, and none has finished since. */
export function failedVersions(ledger: Ledger): Values {
  const before = beforeUnfinished(ledger);
  const moved = before ? movedBetween(before.watched, ledger.watched) : [];
  return { ...versionsIn(ledger).failed, ...pick(ledger.watched, (name) => moved.includes(name)) };
}
