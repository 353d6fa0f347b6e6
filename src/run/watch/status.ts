// The watcher's part of `status`.
import { lastGood } from "../../core/baseline";
import { own } from "../../core/data";
import type { Stored } from "../../core/stack/stored";
import { versionFor, versionsIn } from "../../core/watch/versions";
import { fateOf } from "../../pulumi/owner";
import type { Entry } from "../journal/history";
import { shownVersion } from "../planning/versions";
import { reportEvery, reportIn } from "./report";
import type { WatchStatus } from "./status-types";

export function watchStatus({ state: { ledger } }: Stored, entries: Entry[]): WatchStatus | undefined {
  const { pinned, skipped } = versionsIn(ledger);
  const good = lastGood(ledger);
  const values = Object.keys({ ...good, ...pinned, ...skipped }).map((name) => ({
    name,
    version: Object.hasOwn(good, name) ? shownVersion(good[name]) : undefined,
    pinned: Object.hasOwn(pinned, name) ? shownVersion(versionFor(ledger, name, undefined)) : undefined,
    skipped: (own(skipped, name) ?? []).map((version) => shownVersion(version)),
  }));
  const report = reportIn(entries);
  if (!report) return values.length > 0 ? { values } : undefined;
  const { at, owner, stopped, follow, problems, schedules } = report;
  const time = (instant: number): string => new Date(Math.min(instant, 8.64e15)).toISOString();
  const isSilent = fateOf(owner) === "dead" || Date.now() - at > 2 * reportEvery;
  const watcher: WatchStatus["watcher"] = {
    by: `${owner.user}@${owner.host}`,
    reportedAt: time(at),
    state: stopped ? "stopped" : isSilent ? "silent" : "running",
    follow,
    problems: problems.map(({ kind, text, since }) => ({ kind, text, since: time(since) })),
    schedules: schedules.map(({ task, next }) => ({ task, next: time(next) })),
  };
  return { values, watcher };
}
