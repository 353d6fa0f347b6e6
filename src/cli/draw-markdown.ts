// A plan as a comment on a pull request. All that comes from the program stands in a code block, where it is only text.
import { createColors } from "picocolors";
import type { Plan } from "../run";
import { wrapped } from "./draw";
import { drawDiff } from "./draw-diff";
import { drawPlan } from "./draw-plan";

/** GitHub refuses a comment of more than 65,536 characters. */
const longest = 20_000;

/** A `diff` block colours a line by its first character, so each sign moves there. */
function block(language: "diff" | "text", lines: string[]): string[] {
  const all = lines.map((line) =>
    language === "diff"
      ? line.replace(/^( +)([-+~±]) /, (_, indent, sign) => `${sign.replace(/[~±]/, "!")}${indent} `)
      : line,
  );
  const text = all.join("\n");
  const kept = text.length > longest ? text.slice(0, longest).split("\n").slice(0, -1) : all;
  const ticks = (kept.join("\n").match(/`+/g) ?? []).map(({ length }) => length + 1);
  const fence = "`".repeat(Math.max(3, ...ticks));
  const more = kept.length < all.length ? ["", `**${all.length - kept.length} more lines do not fit here.**`] : [];
  return ["", fence + language, ...kept, fence, ...more];
}

export function drawMarkdown(plan: Plan): string[] {
  const plain = createColors(false);
  const [, ...changes] = drawPlan({ ...plan, diff: undefined, warnings: [] }, plain).filter(Boolean);
  const [, ...values] = drawDiff(plan.diff ?? [], plain);
  const warnings = plan.warnings.flatMap((warning) => wrapped(warning, "", "  "));
  return [
    `### Plan for stack \`${plan.stack}\``,
    ...(plan.hasChanges ? block("diff", changes) : ["", "No server or resource changes."]),
    ...(warnings.length > 0 ? ["", "**Warnings**", ...block("text", warnings)] : []),
    ...(values.length > 0
      ? ["", "<details><summary>Values</summary>", ...block("diff", values), "", "</details>"]
      : []),
  ];
}
