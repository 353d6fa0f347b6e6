import { formatDuration } from "../core/duration";
import type { LogEntry, LogsResult } from "../run";
import { type Colors, errorLines, wrapped } from "./draw";
import { runLines } from "./draw-history";

/** Steps of several generations may print in turn, so a title says whose the next lines are. */
export class LogDrawing {
  private current: string | undefined;
  /** By step: the end of what it has printed, which its error may repeat. */
  private readonly printed = new Map<string, string>();
  private isEmpty = true;

  constructor(private readonly colors: Colors) {}

  draw({ subject, phase, step, status, text = "", milliseconds = 0 }: LogEntry): string[] {
    const { bold, dim, green, red } = this.colors;
    const label = `${subject}  ${phase} ${step}`;
    const { current, printed } = this;
    this.isEmpty = false;
    if (status === "started") return [];
    this.current = status === "output" ? label : undefined;
    if (status === "output") {
      printed.set(label, `${printed.get(label) ?? ""}\n${text}`.slice(-8000));
      const lines = text.split("\n").map((line) => `  ${dim("│")} ${line}`.trimEnd());
      return current === label ? lines : [`  ${bold(label)}`, ...lines];
    }
    const mark = status === "passed" ? green("✓") : red("✗");
    const why = status === "failed" ? errorLines(text, printed.get(label), "    ") : [];
    return [`${mark} ${label} ${dim(formatDuration(milliseconds))}`, ...why];
  }

  end({ run, isWhole }: LogsResult): string[] {
    const note = "The whole logs are on the machine that ran it. The history keeps the end of each finished step's.";
    return [
      ...(this.isEmpty ? ["There are no steps to show."] : []),
      ...(isWhole ? [] : wrapped(note, "").map(this.colors.dim)),
      "",
      ...runLines(run, this.colors),
    ];
  }
}
