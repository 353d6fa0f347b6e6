// What is running now, and the lines that each event adds to the scrollback.
import { formatDuration } from "../core/duration";
import type { Event } from "../run";
import { type Colors, indent, printable, resourceName } from "./draw";
import { describeStage } from "./draw-plan";

interface Task {
  label: string;
  since: number;
  text?: string | undefined;
  /** When a plain log last said that it is still running. */
  reminded: number;
}

const frames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const reminder = 15_000;

export class Progress {
  private readonly tasks = new Map<string, Task>();
  private activity: string | undefined;

  /** Without a live area, starts are printed too, and long steps report now and then. */
  constructor(
    private readonly colors: Colors,
    private readonly isLive: boolean,
  ) {}

  hear(event: Event): string[] {
    const { bold, dim, green, yellow } = this.colors;
    switch (event.type) {
      case "activity":
        this.activity = event.text;
        this.tasks.clear();
        return /^(Taking the lock|Loading|Planning|Applying)$/.test(event.text) ? [] : [bold(event.text)];
      case "stage":
        return event.stage.count > 1 ? [bold(describeStage(event.stage))] : [];
      case "resource":
        return this.track(
          `${event.urn} ${event.action}`,
          `${event.subject ? `${event.subject}  ` : ""}${event.action} ${resourceName(event.resourceType, event.name)}`,
          event.status,
        );
      case "step": {
        const label = `${event.subject}  ${event.phase}${event.step === event.phase ? "" : ` ${event.step}`}`;
        return this.track(label, label, event.status === "passed" ? "done" : event.status, event.text);
      }
      case "generation":
        if (event.state === "live") return [`${green("●")} ${bold(`${event.subject} is live`)}`];
        if (event.state === "switching") return [`→ ${event.subject}  switching`];
        return event.state === "deleted" ? [dim(`○ ${event.subject} is gone`)] : [];
      case "output":
        return indent(printable(event.text)).map(dim);
      case "warning":
        return [`${yellow("warning:")} ${printable(event.text)}`];
      case "watch": {
        const line = `${event.time.replace(/\.\d+/, "")} ${printable(event.text)}`;
        this.clear();
        return [event.status === "problem" || event.status === "failed" ? yellow(line) : bold(line)];
      }
      default:
        this.clear();
        return [];
    }
  }

  clear(): void {
    this.activity = undefined;
    this.tasks.clear();
  }

  running(columns: number, rows: number): string[] {
    const { cyan, dim } = this.colors;
    const spinner = cyan(frames.charAt(Math.floor(Date.now() / 100) % frames.length));
    const room = Math.max(1, rows - 3);
    const lines = [...this.tasks.values()].slice(0, room).map(({ label, since, text }) => {
      const rest = ` ${Math.floor((Date.now() - since) / 1000)}s  ${printable(text ?? "").replace(/\s+/g, " ")}`;
      return `${spinner} ${label.slice(0, columns - 3)}${dim(rest.slice(0, Math.max(0, columns - 3 - label.length)))}`;
    });
    if (this.tasks.size > room) lines.push(dim(`  and ${this.tasks.size - room} more`));
    return lines.length > 0 || !this.activity ? lines : [`${spinner} ${dim(this.activity)}`];
  }

  private track(
    key: string,
    label: string,
    status: "started" | "progress" | "done" | "failed",
    text?: string,
  ): string[] {
    const { dim, green, red } = this.colors;
    const now = Date.now();
    const task = this.tasks.get(key) ?? { label, since: now, reminded: now };
    this.tasks.set(key, task);
    task.text = text;
    const took = formatDuration(now - task.since);
    if (status === "started") return this.isLive ? [] : [dim(`· ${label}`)];
    if (status === "progress") {
      if (this.isLive || now - task.reminded < reminder) return [];
      task.reminded = now;
      return [dim(`· ${label} (${took}) ${printable(text ?? "")}`)];
    }
    this.tasks.delete(key);
    // Events arrive in bursts, so shorter times would be noise.
    const time = now - task.since >= 1000 ? dim(` (${took})`) : "";
    return [`${status === "done" ? green("✓") : red("✗")} ${label}${time}`];
  }
}
