import { structuredPatch } from "diff";
import type { ValueChange, ValueChanges } from "../core/plan";
import type { Colors } from "./draw";

/** The lines that differ, with two around them. */
function hunks(before: string, after: string): string[] {
  const end = before.endsWith("\n") && after.endsWith("\n") ? "" : "\n";
  const patch = structuredPatch("", "", before + end, after + end, "", "", { context: 2, timeout: 2000 });
  if (!patch) return [...signed("-", before), ...signed("+", after)];
  return patch.hunks.flatMap(({ oldStart, lines }) => [...(oldStart > 1 ? [" …"] : []), ...lines]);
}

function signed(sign: string, text: string | undefined): string[] {
  return text === undefined
    ? []
    : text
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => sign + line);
}

function drawChange({ path, kind, before, after }: ValueChange, { dim, green, yellow, red }: Colors): string[] {
  const sign = { added: green("+"), removed: red("-"), changed: yellow("~") }[kind];
  const head = `    ${sign} ${path}`;
  if (before === undefined && after === undefined) return [head];
  const values = kind === "changed" ? [before ?? "[not stored]", after ?? "[not stored]"] : [before ?? after ?? ""];
  const inline = values.join(" → ");
  if (!inline.includes("\n") && (values.length === 1 || path.length + inline.length <= 72))
    return [`${head}: ${inline}`];
  const [first = "", second] = values;
  const lines =
    second === undefined || first === second ? signed(kind === "removed" ? "-" : "+", first) : hunks(first, second);
  const color = (line: string): ((text: string) => string) => (line[0] === "+" ? green : line[0] === "-" ? red : dim);
  return [`${head}:`, ...lines.map((line) => `        ${color(line)(`${line[0]} ${line.slice(1)}`.trimEnd())}`)];
}

export function drawDiff(diff: ValueChanges[], colors: Colors): string[] {
  const lines = diff.flatMap(({ subject, changes, note }) => [
    `  ${subject}`,
    ...(note ? [`    ${colors.dim(note)}`] : []),
    ...changes.flatMap((change) => drawChange(change, colors)),
  ]);
  return lines.length > 0 ? [colors.bold("Values"), ...lines] : [];
}
