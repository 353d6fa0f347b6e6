import { formatDuration } from "../core/duration";
import type { Failure } from "../core/pass";
import { leakWarning } from "../core/stack/leaks";
import { slotOf } from "../core/state";
import type { GenerationStatus, Result } from "../run";
import { type Colors, errorLines, indent, outputLines, table } from "./draw";
import { drawOutputs, labelOf, resourcesOf, stateWord } from "./draw-status";
import { drawWorkflow } from "./draw-workflow";

export function drawFailure(
  { phase, subject, step, message, output, logFile, where, fix }: Failure,
  colors: Colors,
): string[] {
  const { bold, red, dim } = colors;
  const vague: Partial<Record<Failure["phase"], string>> = {
    resource: "a resource",
    program: "the run",
    switch: "the switch",
  };
  const what = step && step !== phase ? `${phase} "${step}"` : (vague[phase] ?? phase);
  return [
    bold(red(`${subject ? `${subject}: ${what}` : what.replace(/^./, (letter) => letter.toUpperCase())} failed`)),
    ...errorLines(message, output, "  "),
    ...outputLines(output, 15, colors, "  "),
    ...[where && dim(`at ${where}`), logFile && dim(`log: ${logFile}`), fix].flatMap((text) =>
      text ? indent(text) : [],
    ),
    "",
  ];
}

export function drawResult(result: Result, colors: Colors): string[] {
  const { bold, green, red, yellow, dim } = colors;
  const { outcome, status, failures, seen, next } = result;
  if (outcome === "declined") return ["Nothing was changed."];
  const section = (title: string, pick: (generation: GenerationStatus, id: string) => boolean): string[] => {
    const rows = status.units.flatMap((unit) =>
      unit.generations
        .filter((generation) => pick(generation, labelOf(unit, generation)))
        .map((generation) => [
          labelOf(unit, generation),
          stateWord(generation, colors),
          resourcesOf(generation) +
            (generation.keptUntil ? dim(` until ${generation.keptUntil.replace(/\.\d+/, "")}`) : ""),
        ]),
    );
    return rows.length > 0 ? [title, ...table(rows)] : [];
  };
  const time = formatDuration(result.milliseconds);
  const serving = [
    ...section("Serving now", (generation, id) => generation.serving && seen.includes(id)),
    ...section(
      "As recorded, and not looked at in this run",
      (generation, id) => generation.serving && !seen.includes(id),
    ),
  ];
  const endings = {
    done: green(`Done in ${time}.`),
    failed: red(`Failed after ${time}.`),
    interrupted: yellow(`Interrupted after ${time}.`),
    waiting: yellow(`Waiting for you, after ${time}.`),
    halted: red(`Failed after ${time}, and the workflow is unfinished. This needs you.`),
    aborted: yellow(`Aborted, and undone in ${time}.`),
    stuck: red(`Failed after ${time}, and the traffic is not known to be back on a server that works. This needs you.`),
  };
  return [
    "",
    ...failures.filter(({ phase }) => phase !== "interrupted").flatMap((failure) => drawFailure(failure, colors)),
    ...(serving.length > 0 || failures.length === 0 || status.units.length === 0
      ? serving
      : ["No generation is live."]),
    ...section(
      "Left running, and costing money",
      (generation) => !generation.serving && generation.resources.length > 0,
    ),
    ...result.pauses.map(
      ({ unit, member, milliseconds }) => `${slotOf(unit, member)} paused for ${formatDuration(milliseconds)}.`,
    ),
    ...status.leaks.map((leak) => `${yellow("warning:")} ${leakWarning(leak)}`),
    ...(outcome === "done" ? drawOutputs(status) : []),
    ...drawWorkflow(status.workflow, colors),
    ...(next.length > 0 ? ["Next", ...table(next.map(({ command, why }) => [command, dim(`# ${why}`)]))] : []),
    bold(endings[outcome]),
  ];
}
