// The watcher's part of `status`.
import type { WatchStatus } from "../run";
import { ago, type Colors, wrapped } from "./draw";

/** Digests and commits, cut to what tells them apart. `pin` and `skip` take them so. */
function brief(version: string): string {
  return version.replace(/^((?:sha\d+:)?[\da-f]{12})[\da-f]{28,}$/, "$1");
}

function labelled(label: string, width: number, text: string): string[] {
  return wrapped(text.replace(/\s+/g, " "), `  ${label}  `, " ".repeat(width + 4));
}

export function drawWatch(watch: WatchStatus | undefined, { green, yellow, red, dim }: Colors): string[] {
  const { values = [], watcher } = watch ?? {};
  const lines = values.flatMap(({ name, version, pinned, skipped }) => [
    `  ${name}${version === undefined ? "" : `: ${brief(version)}`}`,
    ...(pinned === undefined ? [] : [`    ${yellow("pinned")} at ${brief(pinned)}`]),
    ...(skipped.length > 0 ? labelled(`  ${yellow("skips")}`, 7, skipped.map(brief).join(", ")) : []),
  ]);
  if (lines.length > 0) lines.unshift("Watched");
  if (!watcher) return lines;
  const { by, reportedAt, state, follow, problems, schedules } = watcher;
  const isOld = state !== "running" && problems.length > 0;
  const words = {
    running: green("last reported"),
    stopped: yellow("stopped"),
    silent: red("has gone silent. It last reported"),
  };
  return [
    ...lines,
    ...wrapped(
      `Watcher: ${by} ${words[state]} ${ago(reportedAt)}${isOld ? ". What follows may have changed since." : ""}`,
      "",
      "  ",
    ),
    ...(follow === undefined ? [] : labelled(dim("follows "), 8, follow)),
    ...problems.flatMap(({ kind, text }) =>
      labelled((kind === "failing" ? red : yellow)(kind.replace("-", " ").padEnd(8)), 8, text),
    ),
    ...(state === "running" ? schedules : []).flatMap(({ task, next }) =>
      labelled(dim("next    "), 8, `${task} at ${next.replace(/\.\d+/, "")}`),
    ),
  ];
}
