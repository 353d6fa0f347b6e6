import type { CheckResult } from "../run";
import { type Colors, printable } from "./draw";
import { drawFailure } from "./draw-result";

export function drawCheck({ drift, failures, checked, unchecked }: CheckResult, colors: Colors): string[] {
  const { bold, green, red, yellow } = colors;
  const faults = [drift.length > 0 && "The cloud differs from the stack.", failures.length > 0 && "A check failed."];
  const passed = checked.length > 0 ? ` ${checked.join(", ")} passed every check.` : "";
  return [
    "",
    ...failures.flatMap((failure) => drawFailure(failure, colors)),
    ...(drift.length > 0
      ? [
          bold("Drift"),
          ...drift.map((text) => `  ${printable(text)}`),
          "  `changeover preview --refresh` shows what `up --refresh` would do.",
        ]
      : []),
    ...unchecked.map(
      (id) => `${yellow("warning:")} ${id} has no verify or confirm step, so whether it works is unknown.`,
    ),
    bold(faults.some(Boolean) ? red(faults.filter(Boolean).join(" ")) : green(`No drift.${passed}`)),
  ];
}
