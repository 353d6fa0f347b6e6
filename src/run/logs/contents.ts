// A run's log folder has a file for each step's output, and a table of contents that says when each step began and ended.
import { appendFileSync, createReadStream, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import type { StepReport } from "../../core/step-report";
import { logFileName } from "../../steps/log";
import type { Event } from "../events";

/** A step begins, prints whole lines, or ends. */
export interface LogEntry extends Pick<StepReport, "subject" | "step" | "milliseconds"> {
  phase: string;
  status: "started" | "output" | "passed" | "failed";
  /** The lines, or why it failed. */
  text?: string | undefined;
}

/** `size` is that of the step's file when it ended. A step that runs again adds to the same file. */
type Line = LogEntry & { file: string; size?: number | undefined };

const contentsFile = "steps.jsonl";

export function noteInContents(folder: string, event: Event): void {
  if (event.type !== "step" || event.status === "progress") return;
  const { subject, phase, step, status, text, milliseconds, logFile } = event;
  const file = logFileName(subject, phase, step);
  try {
    const size = logFile === undefined ? 0 : statSync(path.join(folder, file), { throwIfNoEntry: false })?.size;
    const line: Line = { subject, phase, step, status, text, milliseconds, file, size };
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    appendFileSync(path.join(folder, contentsFile), `${JSON.stringify(line)}\n`, { mode: 0o600 });
  } catch {
    // A full local disk must not fail a deployment.
  }
}

export function hasContents(folder: string): boolean {
  return existsSync(path.join(folder, contentsFile));
}

/** Reads a folder that a run may still be writing. Each call of `read` gives what is new. */
export class FolderReader {
  private linesRead = 0;
  private readonly offsets = new Map<string, number>();
  private readonly running = new Map<string, Line>();

  constructor(private readonly folder: string) {}

  /** Unless the run `isOver`, a last line that has no end yet is kept back. */
  async *read(isOver: boolean): AsyncGenerator<LogEntry> {
    const lines = readFileSync(path.join(this.folder, contentsFile), "utf8").split("\n").slice(this.linesRead, -1);
    this.linesRead += lines.length;
    for (const line of lines.map((text): Line => JSON.parse(text))) {
      const { file, size = 0, ...entry } = line;
      if (line.status === "started") this.running.set(file, line);
      else if (this.running.delete(file)) yield* this.output(line, size, true);
      yield entry;
    }
    for (const line of this.running.values()) yield* this.output(line, Infinity, isOver);
  }

  private async *output({ subject, phase, step, file }: Line, size: number, isLast: boolean): AsyncGenerator<LogEntry> {
    const location = path.join(this.folder, file);
    const start = this.offsets.get(file) ?? 0;
    if (start >= size || !existsSync(location)) return;
    const entry = (bytes: Buffer): LogEntry => {
      this.offsets.set(file, (this.offsets.get(file) ?? 0) + bytes.length);
      return { subject, phase, step, status: "output", text: bytes.toString().replace(/\r?\n$/, "") };
    };
    let rest = Buffer.alloc(0);
    for await (const chunk of createReadStream(location, { start, end: size - 1 })) {
      const bytes = Buffer.concat([rest, chunk]);
      const cut = bytes.length > 1e6 ? bytes.length : bytes.lastIndexOf("\n") + 1;
      rest = bytes.subarray(cut);
      if (cut > 0) yield entry(bytes.subarray(0, cut));
    }
    if (isLast && rest.length > 0) yield entry(rest);
  }
}
