// Where a command's events go: JSON, plain lines, or lines with a live area under them.
import { createInterface } from "node:readline/promises";
import { createColors, isColorSupported } from "picocolors";
import { ChangeoverError, messageOf } from "../core/errors";
import type { DestroyOptions, Event, InitOptions, RunOptions } from "../run";
import { type Colors, drawable, escaped, fitted, indent, printable } from "./draw";
import { drawMarkdown } from "./draw-markdown";
import { drawPlan } from "./draw-plan";
import { drawResult } from "./draw-result";
import { Progress } from "./progress";
import type { WatchFlags } from "./watch-flags";

export interface Flags extends Omit<DestroyOptions, "approve">, Pick<InitOptions, "name" | "template">, WatchFlags {
  json?: boolean;
  color?: "auto" | "always" | "never";
  nonInteractive?: boolean;
  yes?: boolean;
  expectNoChanges?: boolean;
  markdown?: boolean;
  follow?: boolean;
  unit?: string;
  allAtOnce?: boolean;
  arg?: string[];
  argEnv?: string[];
}

interface LiveArea {
  (text: string): void;
  clear(): void;
  done(): void;
}

/** npx and npm pass on a signal that the terminal has already sent to the whole group, so one Ctrl-C arrives twice. */
const sameInterrupt = 1000;

export class Terminal {
  readonly colors: Colors;
  private readonly progress: Progress;
  private readonly stopping = new AbortController();
  private readonly timer: NodeJS.Timeout | undefined;
  private asks = false;
  private interruptedAt = 0;

  private constructor(
    readonly flags: Flags,
    private readonly live: LiveArea | undefined,
  ) {
    this.colors = createColors(
      flags.color === "always" || (flags.color !== "never" && isColorSupported && process.stdout.isTTY === true),
    );
    this.progress = new Progress(this.colors, live !== undefined);
    this.timer = live && setInterval(() => this.redraw(), 100);
    // A closed pipe or terminal must not end a run halfway.
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  }

  static async open(flags: Flags): Promise<Terminal> {
    const { CI, TERM } = process.env;
    const isLive =
      process.stdout.isTTY && !flags.json && !flags.markdown && !flags.nonInteractive && !CI && TERM !== "dumb";
    return new Terminal(
      flags,
      isLive ? (await import("log-update")).createLogUpdate(process.stdout, { showCursor: true }) : undefined,
    );
  }

  /** The options of an operation that the first Ctrl-C stops at a safe point. */
  get options(): Flags & RunOptions {
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => this.interrupt());
    return { ...this.flags, signal: this.stopping.signal, onEvent: (event) => this.hear(event) };
  }

  asking(): Flags & RunOptions {
    // A saved plan has been reviewed already.
    if (this.flags.plan !== undefined) return this.options;
    const ask = this.question();
    return { ...this.options, approve: () => ask("Apply this plan?") };
  }

  /** The options of a command that changes nothing, and whose standard output is a server's or a step's. */
  get passing(): Flags & RunOptions {
    this.close();
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(name, () => this.stopping.abort());
    // As in `changeover logs --follow | head`.
    process.stdout.on("error", () => this.stopping.abort());
    const onEvent = (event: Event): void => {
      const label = event.type === "warning" ? `${this.colors.yellow("warning:")} ` : "";
      if (event.type === "warning" || event.type === "activity") this.tell(label + printable(event.text));
    };
    return { ...this.flags, signal: this.stopping.signal, onEvent };
  }

  /** Prints a line to standard error. */
  tell(line: string): void {
    this.live?.clear();
    this.write(process.stderr, [line]);
  }

  /** Throws at once, before any work, if there will be nobody to ask. */
  question(): (text: string) => Promise<boolean> {
    const { yes, nonInteractive, json } = this.flags;
    if (yes || /^(1|true)$/i.test(process.env.PULUMI_SKIP_CONFIRMATIONS ?? "")) return async () => true;
    if (nonInteractive || json || !process.stdin.isTTY) {
      throw new ChangeoverError("There is no terminal to ask in.", {
        fix: "Add --yes to go ahead, or look first with `changeover preview`.",
      });
    }
    return async (text) => {
      this.asks = true;
      this.live?.clear();
      const reader = createInterface({ input: process.stdin, output: process.stderr });
      const closed = new Promise<undefined>((resolve) => reader.once("close", () => resolve(undefined)));
      const answer = await Promise.race([
        reader.question(`${escaped(text)} [y/N] `, { signal: this.stopping.signal }).catch(() => undefined),
        closed,
      ]);
      reader.close();
      // Ctrl-C and Ctrl-D leave the cursor on the question's line.
      if (answer === undefined) process.stderr.write("\n");
      this.asks = false;
      return /^y(es)?$/i.test(answer?.trim() ?? "");
    };
  }

  /** Prints a command's answer: as one JSON object under `type`, or as `draw` has it. */
  show<T>(type: string, value: T, draw: (value: T) => string[]): void {
    if (this.flags.json) this.printJson({ version: 1, time: new Date().toISOString(), type, [type]: value });
    else this.print(draw(drawable(value)));
  }

  /** Returns the exit code. */
  fail(error: unknown): number {
    const { red, bold, dim } = this.colors;
    const known = ChangeoverError.is(error) ? error : undefined;
    const { code = "internal", fix, where, exitCode = 1 } = known ?? {};
    this.progress.clear();
    if (this.flags.json) this.show("error", { code, message: messageOf(error), where, fix, exitCode }, () => []);
    const details = known
      ? [where && dim(`at ${escaped(where)}`), fix && printable(fix)]
      : [
          printable((error as Error).stack ?? ""),
          "This is a bug in changeover. `changeover status` shows where things stand.",
        ];
    const lines = [
      `${bold(red("error:"))} ${printable(messageOf(error))}`,
      ...details.flatMap((text) => (text ? indent(text) : [])),
    ];
    this.tell(lines.join("\n"));
    return exitCode;
  }

  close(): void {
    clearInterval(this.timer);
    this.live?.clear();
  }

  private interrupt(): void {
    if (this.stopping.signal.aborted) {
      if (performance.now() - this.interruptedAt < sameInterrupt) return;
      this.close();
      process.stderr.write("Stopped at once. `changeover status` shows how to go on.\n");
      process.exit(1);
    }
    this.hear({
      version: 1,
      time: new Date().toISOString(),
      type: "warning",
      text: "Stopping at the next safe point. Ctrl-C again stops at once.",
    });
    this.interruptedAt = performance.now();
    this.stopping.abort();
  }

  private hear(given: Event): void {
    const event = drawable(given);
    const lines = this.progress.hear(event);
    if (this.flags.json) this.printJson(given);
    else if (this.flags.markdown && event.type === "plan") this.print(drawMarkdown(event.plan));
    else if (this.flags.markdown) for (const line of lines) this.tell(line);
    else if (event.type === "plan") this.print(drawPlan(event.plan, this.colors));
    else if (event.type === "result") this.print(drawResult(event.result, this.colors));
    else this.print(lines);
  }

  private printJson(value: object): void {
    this.print([escaped(JSON.stringify(value))]);
  }

  private print(lines: string[]): void {
    if (lines.length === 0) return;
    this.live?.clear();
    this.write(process.stdout, lines);
    this.redraw();
  }

  private write(stream: NodeJS.WriteStream, lines: string[]): void {
    const isForPeople = stream.columns > 0 && !this.flags.json && !this.flags.markdown;
    stream.write(`${(isForPeople ? fitted(lines, stream.columns) : lines).join("\n")}\n`);
  }

  private redraw(): void {
    const lines = this.asks ? [] : this.progress.running(process.stdout.columns || 80, process.stdout.rows || 24);
    if (lines.length > 0) this.live?.(lines.join("\n"));
    else if (!this.asks) this.live?.clear();
  }
}
