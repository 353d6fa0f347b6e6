import { formatDuration } from "../core/duration";
import { sourceLabel } from "../core/origin";
import type { RunRecord } from "../run";
import { ago, type Colors, errorLines, indent, outputLines, printable } from "./draw";
import { describeChange } from "./draw-plan";

export function runLines(run: RunRecord, { bold, dim, green, red }: Colors): string[] {
  const took = run.milliseconds === undefined ? "" : `, ${formatDuration(run.milliseconds)}`;
  const from = run.source ? ` from ${sourceLabel(run.source)}` : "";
  return [
    `${bold(run.id)}  ${run.command}  ${(run.outcome === "done" ? green : red)(run.outcome)}`,
    dim(`  by ${run.by}${from}, ${ago(run.startedAt)}${took}`),
    ...(run.message ? indent(printable(run.message)) : []),
    ...run.units.map((change) => `  ${describeChange(change)}`),
    ...run.errors.map((error) => `  ${red(printable(error).split("\n")[0] ?? "")}`),
  ];
}

export function drawHistory(runs: RunRecord[], colors: Colors): string[] {
  if (runs.length === 0) return ["No runs yet."];
  return [
    ...runs.flatMap((run) => runLines(run, colors)),
    colors.dim("For a run's steps and their logs: changeover history RUN"),
  ];
}

export function drawRun(run: RunRecord, colors: Colors): string[] {
  const { dim, green, red } = colors;
  const steps = run.steps.flatMap(({ subject, phase, step, status, milliseconds = 0, text, output, logFile }) => [
    `  ${status === "passed" ? green("✓") : red("✗")} ${subject}  ${phase} ${step} ${dim(formatDuration(milliseconds))}`,
    ...(text ? errorLines(text, output, "    ") : []),
    ...outputLines(output, 200, colors, "    "),
    ...(logFile ? [dim(`    log: ${logFile}`)] : []),
  ]);
  return [...runLines(run, colors), ...(steps.length > 0 ? ["", ...steps] : [])];
}
