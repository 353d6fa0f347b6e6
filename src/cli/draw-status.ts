import { sourceLabel } from "../core/origin";
import { leakWarning } from "../core/stack/leaks";
import { slotOf } from "../core/state";
import type { GenerationStatus, Status, UnitStatus } from "../run";
import { nextForWaiting } from "../run/result";
import { nextFor } from "../run/workflow/next";
import { ago, type Colors, printable, resourceName, table, wrapped } from "./draw";
import { drawWatch } from "./draw-watch";
import { describeWorkflow, drawWorkflow } from "./draw-workflow";

export function resourcesOf({ resources }: GenerationStatus): string {
  const shown = resources
    .slice(0, 3)
    .map(({ type, name, id }) => `${resourceName(type, name)} (${id.length > 24 ? `${id.slice(0, 23)}…` : id})`);
  return [...shown, ...(resources.length > 3 ? [`${resources.length - 3} more`] : [])].join(", ");
}

export function labelOf({ unit, member }: UnitStatus, { number }: GenerationStatus): string {
  return `${slotOf(unit, member)} ${number}`;
}

export function stateWord(
  { state, serving, outdated, waiting, mended }: GenerationStatus,
  { green, red, yellow }: Colors,
): string {
  if (waiting) return yellow(waiting.percent ? `waiting, on ${waiting.percent}%` : "waiting");
  if (mended && state === "live" && !outdated) return green("live, mended");
  if (outdated && state === "live") return yellow("live, outdated");
  const word =
    serving && state !== "live" && state !== "updating" && state !== "lost" ? `${state}, may be serving` : state;
  return (state === "live" ? green : state === "tainted" || state === "lost" ? red : yellow)(word);
}

export function drawOutputs({ outputs, params }: Status): string[] {
  return [...drawValues("Params", params), ...drawValues("Outputs", outputs)];
}

function drawValues(title: string, values: Status["outputs"]): string[] {
  const rows = Object.entries(values).map(([name, value]) => [
    `${name}:`,
    // An output may be what a server printed.
    typeof value === "string" && !/\p{Cc}/u.test(value) ? value : printable(JSON.stringify(value)),
  ]);
  return rows.length > 0 ? [title, ...table(rows)] : [];
}

function mixedFleets(units: UnitStatus[]): string[] {
  const behind = units.filter(({ generations }) => generations.some(({ outdated }) => outdated));
  return [...new Set(behind.map(({ unit }) => unit))].map((name) => {
    const count = (list: UnitStatus[]): number => list.filter(({ unit }) => unit === name).length;
    return `${count(behind)} of the ${count(units)} members of ${name} ${count(behind) === 1 ? "is" : "are"} outdated`;
  });
}

function headline({ stack, units, unfinished, workflow }: Status, { green, yellow }: Colors): string {
  const [unsettled] = units.flatMap((unit) =>
    unit.generations
      .filter(({ state }) => state !== "live" && state !== "kept")
      .map((generation) => `${labelOf(unit, generation)} is ${generation.state}`),
  );
  if (workflow && workflow.state !== "running") return `${yellow("workflow")}: ${describeWorkflow(workflow)}.`;
  if (unfinished?.owner === "dead")
    return `${yellow("interrupted")}: \`${unfinished.command}\` by ${unfinished.by} was killed. Run \`changeover up --stack ${stack}\`.`;
  if (unfinished)
    return `${yellow("held")}: ${unfinished.by} has been running \`${unfinished.command}\` since ${unfinished.since} (${ago(unfinished.since)})`;
  const waiting = units.flatMap((unit) =>
    unit.generations.filter((each) => each.waiting).map((each) => labelOf(unit, each)),
  );
  if (waiting.length > 0) return `${yellow("waiting")}: ${waiting.join(", ")} can be promoted or discarded.`;
  if (units.some(({ switching }) => switching))
    return `${yellow("switching")}: a switch is not settled. Run \`changeover up --stack ${stack}\`.`;
  const mixed = mixedFleets(units);
  if (mixed.length > 0)
    return `${yellow("mixed")}: ${mixed.join("; ")}. \`changeover up --stack ${stack}\` goes on, or back if the program is reverted.`;
  if (unsettled) return `${yellow("unfinished")}: ${unsettled}. See \`changeover history last --stack ${stack}\`.`;
  return units.length > 0 ? green("steady") : "no units";
}

/** Two lines for each: where it is and who deployed it, then what it has and why it was built. */
function drawGenerations({ units }: Status, colors: Colors): string[] {
  const { dim } = colors;
  const all = units.flatMap((unit) => unit.generations.map((generation) => ({ unit, generation })));
  const heads = all.map(({ unit, generation }) => {
    const { address = "", origin, createdAt } = generation;
    const commit = origin?.source ? sourceLabel(origin.source) : "";
    return [
      labelOf(unit, generation),
      stateWord(generation, colors),
      address,
      commit,
      origin?.by ?? "",
      dim(ago(createdAt)),
    ];
  });
  const used = heads.map((row) => row.filter((_, column) => heads.some((each) => each[column] !== "")));
  const rows = table(used);
  return all.flatMap(({ generation }, index) => {
    const { name, keptUntil, why, mended } = generation;
    const notes = [
      name,
      resourcesOf(generation),
      why,
      mended && "mended by retry",
      keptUntil && `kept until ${keptUntil.replace(/\.\d+/, "")}`,
    ];
    return [rows[index] ?? "", ...wrapped(printable(notes.filter(Boolean).join("; ")), "    ").map(dim)];
  });
}

/** `status` runs no program, so it cannot know of an edit since. */
function rollbackNotices({ units }: Status): string[] {
  const left = units.flatMap(({ unit, member, rolledBackFrom: from }) =>
    from ? `${slotOf(unit, member)} ${from.number}${from.source ? ` (${sourceLabel(from.source)})` : ""}` : [],
  );
  const text = `A rollback left ${left.join(", ")}. Unless you have changed it since, the program still describes the release that was left, and \`changeover up\` would deploy it again.`;
  return left.length > 0 ? [text] : [];
}

export function drawStatus(status: Status, colors: Colors): string[] {
  const { bold, dim, yellow } = colors;
  const { stack, workflow } = status;
  const next = workflow && workflow.state !== "running" ? nextFor(stack, workflow) : nextForWaiting(status);
  return [
    `${bold(`Stack ${status.stack}`)}: ${headline(status, colors)}`,
    ...drawGenerations(status, colors),
    ...rollbackNotices(status).flatMap((text) => wrapped(`${yellow("warning:")} ${text}`, "", "  ")),
    ...status.leaks.map((leak) => `${yellow("warning:")} ${leakWarning(leak)}`),
    ...drawOutputs(status),
    ...drawWatch(status.watch, colors),
    ...drawWorkflow(workflow, colors),
    ...(next.length > 0 ? ["Next", ...table(next.map(({ command, why }) => [command, dim(`# ${why}`)]))] : []),
  ];
}
