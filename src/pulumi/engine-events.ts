import { closeSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import type { EngineStep } from "../core/stack/update";

/** The events that changeover reads. It ignores other events and fields. */
export interface EngineEvent {
  resourcePreEvent?: { metadata: EngineStep };
  resOutputsEvent?: { metadata: EngineStep };
  resOpFailedEvent?: { metadata: EngineStep };
  diagnosticEvent?: { urn?: string; message: string; severity: string; ephemeral?: boolean };
  policyEvent?: { resourceUrn?: string; message: string; enforcementLevel: string };
}

/** Follows the file that `--event-log` writes. */
export class EventLog {
  private readonly descriptor: number;
  private readonly buffer = Buffer.allocUnsafe(65536);
  private readonly decoder = new StringDecoder("utf8");
  private readonly timer = setInterval(() => this.flush(), 50);
  private partial = "";
  private closed = false;

  constructor(
    readonly file: string,
    private readonly onEvent: (event: EngineEvent) => void,
  ) {
    this.descriptor = openSync(file, "w+", 0o600);
  }

  flush(): void {
    while (!this.closed) {
      const length = readSync(this.descriptor, this.buffer);
      if (length === 0) return;
      const lines = (this.partial + this.decoder.write(this.buffer.subarray(0, length))).split("\n");
      this.partial = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("{")) this.onEvent(JSON.parse(line));
    }
  }

  close(): void {
    clearInterval(this.timer);
    this.flush();
    this.closed = true;
    closeSync(this.descriptor);
  }
}
