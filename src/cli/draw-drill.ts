import { formatDuration } from "../core/duration";
import { slotOf } from "../core/state";
import type { DrillPart, DrillPlan, DrillResult } from "../run";
import { type Colors, errorLines, indent, outputLines, resourceName, table } from "./draw";

export function drawDrillPlan(plan: DrillPlan, { bold, dim, green, yellow }: Colors): string[] {
  const { stack, settingsFrom, units, url, resources, unseen, warnings } = plan;
  return [
    bold(`Drill on a new stack, ${stack}, with the settings of ${settingsFrom}`),
    "It creates these, and your cloud bills for them:",
    ...resources.map(
      ({ type, name, unit, member }) =>
        `  ${green("+")} ${unit ? `${slotOf(unit, member)}  ` : ""}${name} ${dim(`(${type})`)}`,
    ),
    dim("  and whatever an apply declares once those exist"),
    `Then it releases ${units.join(", ")} up to four times, with new servers for what is`,
    "replaced: a release, a failed release, a kill and a rollback.",
    `It polls ${url} throughout, and deletes everything at the end.`,
    dim(`If it is killed: changeover destroy --stack ${stack} --remove`),
    ...(unseen.length > 0
      ? ["These run your own code, which it cannot see into:", ...unseen.map((each) => `  ${each}`)]
      : []),
    ...warnings.map((text) => `${yellow("warning:")} ${text}`),
    "",
  ];
}

function drawParts(parts: DrillPart[], { dim, green, red }: Colors): string[] {
  const rows = parts.map(({ name, completed, requests, failed, longestGap, slowest }) => [
    `${completed && failed === 0 ? green("✓") : red("✗")} ${name}${completed ? "" : " (unfinished)"}`,
    String(requests),
    String(failed),
    failed > 0 ? formatDuration(longestGap) : "none",
    formatDuration(slowest),
  ]);
  return table([["", "requests", "failed", "longest gap", "slowest answer"].map(dim), ...rows]);
}

function verdictOf({ outcome, requests, failed, longestGap }: DrillResult, { bold, green, red }: Colors): string {
  if (outcome === "declined") return "Nothing was created.";
  const gap = failed > 0 ? `, and the longest gap was ${formatDuration(longestGap)}` : "";
  const counts = requests > 0 ? ` ${failed || "None"} of ${requests} requests failed${gap}.` : "";
  const word =
    outcome === "passed"
      ? green("The drill passed.")
      : red(`The drill ${outcome === "failed" ? "failed" : "was interrupted"}.`);
  return bold(word) + counts;
}

export function drawDrill(result: DrillResult, colors: Colors): string[] {
  const { bold, dim, red, yellow } = colors;
  const { outcome, url, parts, errors, failures, warnings, left, next } = result;
  const problems = failures
    .filter(({ phase }) => phase !== "interrupted")
    .flatMap(({ subject, step, message, output, fix }) => [
      ...errorLines(`${red("✗")} ${[subject, step, message].filter(Boolean).join(": ")}`, output, ""),
      ...outputLines(output, 10, colors, "  "),
      ...(fix ? indent(fix) : []),
    ]);
  const remains = left.map(({ type, name, id, why }) => `  ${resourceName(type, name)}${id ? ` (${id})` : ""}: ${why}`);
  return [
    "",
    ...(parts.length > 0
      ? [bold(`Requests to ${url}`), ...drawParts(parts, colors), ...errors.map((text) => dim(`  ${text}`)), ""]
      : []),
    ...problems,
    ...(result.failed > 0 ? warnings.map((text) => `${yellow("warning:")} ${text}`) : []),
    verdictOf(result, colors),
    ...(left.length > 0
      ? [bold(red("Left behind")), ...remains]
      : outcome === "declined"
        ? []
        : ["Nothing is left of it."]),
    ...next.map(({ command, why }) => `  ${command}  ${dim(`# ${why}`)}`),
  ];
}
