import { formatDuration } from "../core/duration";
import type { RunRecord } from "../run";
import { ago, type Colors, errorLines, indent, outputLines, printable } from "./draw";
import { describeChange } from "./draw-plan";

function summary(run: RunRecord, { bold, dim, green, red }: Colors): string[] {
  const took = run.milliseconds === undefined ? "" : `, ${formatDuration(run.milliseconds)}`;
  return [
    `${bold(run.id)}  ${run.command}  ${(run.outcome === "done" ? green : red)(run.outcome)}  ${dim(`${run.by}, ${ago(run.startedAt)}${took}`)}`,
    ...(run.message ? indent(printable(run.message)) : []),
    ...run.units.map((change) => `  ${describeChange(change)}`),
    ...run.errors.map((error) => `  ${red(printable(error).split("\n")[0] ?? "")}`),
  ];
}

export function drawHistory(runs: RunRecord[], colors: Colors): string[] {
  if (runs.length === 0) return ["No runs yet."];
  return [
    ...runs.flatMap((run) => summary(run, colors)),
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
  return [...summary(run, colors), ...(steps.length > 0 ? ["", ...steps] : [])];
}
