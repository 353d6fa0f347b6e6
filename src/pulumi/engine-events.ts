import { closeSync, openSync, readSync } from "node:fs";
import * as path from "node:path";
import { StringDecoder } from "node:string_decoder";
import type { EngineStep } from "../core/stack/update";
import { isFull } from "../system/room";

/** The events that changeover reads. It ignores other events and fields. */
export interface EngineEvent {
  resourcePreEvent?: { metadata: EngineStep };
  resOutputsEvent?: { metadata: EngineStep };
  resOpFailedEvent?: { metadata: EngineStep };
  diagnosticEvent?: { urn?: string; message: string; severity: string; ephemeral?: boolean };
  /** The last event of every update. */
  cancelEvent?: unknown;
  policyEvent?: { resourceUrn?: string; message: string; enforcementLevel: string };
}

/** Follows the file that `--event-log` writes. On a full disk Pulumi drops events, and says nothing. */
export class EventLog {
  /** Events are missing, or may be. */
  isIncomplete = false;
  private readonly descriptor: number;
  private readonly buffer = Buffer.allocUnsafe(65536);
  private readonly decoder = new StringDecoder("utf8");
  private readonly timers = [setInterval(() => this.flush(), 50), setInterval(() => this.checkRoom(), 500)];
  private partial = "";
  private hasEnded = false;
  private closed = false;

  constructor(
    readonly file: string,
    private readonly onEvent: (event: EngineEvent) => void,
    private readonly onLoss: () => void,
  ) {
    this.descriptor = openSync(file, "w+", 0o600);
  }

  flush(): void {
    while (!this.closed) {
      const length = readSync(this.descriptor, this.buffer);
      if (length === 0) return;
      const lines = (this.partial + this.decoder.write(this.buffer.subarray(0, length))).split("\n");
      this.partial = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("{")) this.deliver(line);
    }
  }

  close(): void {
    if (this.closed) return;
    this.timers.forEach(clearInterval);
    this.flush();
    this.checkRoom();
    this.closed = true;
    closeSync(this.descriptor);
  }

  private deliver(line: string): void {
    let event: EngineEvent;
    try {
      event = JSON.parse(line);
    } catch {
      // A line was cut short, and the next was written after it once there was room.
      this.lose();
      return;
    }
    this.hasEnded ||= event.cancelEvent !== undefined;
    this.onEvent(event);
  }

  private checkRoom(): void {
    if (!this.hasEnded && isFull(path.dirname(this.file))) this.lose();
  }

  private lose(): void {
    if (!this.isIncomplete) this.onLoss();
    this.isIncomplete = true;
  }
}
