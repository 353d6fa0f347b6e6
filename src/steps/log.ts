import { closeSync, mkdirSync, openSync, writeSync } from "node:fs";
import * as path from "node:path";
import { StringDecoder } from "node:string_decoder";
import { stripVTControlCharacters } from "node:util";
import { digest } from "../format/fingerprint";
import type { MaskingStream } from "./redact";

const tailLength = 4000;

/** `name` is the step's, with secrets masked. */
export function logFileName(subject: string, phase: string, name: string): string {
  const readable = `${subject}-${phase}-${name}`.replace(/[^\w.-]+/g, "-").slice(0, 100);
  return `${readable}-${digest([subject, name]).slice(0, 4)}.log`;
}

/** A step's output, masked: all of it in a file, and only its end in memory. */
export class StepLog {
  private readonly decoder = new StringDecoder("utf8");
  private descriptor: number | "failed" | undefined;
  private end = "";
  private isClosed = false;

  constructor(
    private readonly file: string,
    private readonly streams: MaskingStream[],
  ) {}

  /** Absent until there is output. */
  get path(): string | undefined {
    return typeof this.descriptor === "number" ? this.file : undefined;
  }

  get tail(): string {
    const lines = stripVTControlCharacters(this.end).split(/\r?\n/);
    return lines
      .map((line) => line.slice(line.trimEnd().lastIndexOf("\r") + 1).trimEnd())
      .join("\n")
      .trim();
  }

  write(output: string | Uint8Array): void {
    if (this.isClosed) return;
    const text = typeof output === "string" ? output : this.decoder.write(Buffer.from(output));
    this.append(this.streams.reduce((piece, stream) => stream.write(piece), text));
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.append(this.streams.reduce((piece, stream) => stream.write(piece) + stream.end(), this.decoder.end()));
    if (typeof this.descriptor === "number") closeSync(this.descriptor);
  }

  private append(text: string): void {
    if (text === "") return;
    this.end = (this.end + text.slice(-tailLength)).slice(-tailLength);
    try {
      if (this.descriptor === undefined) {
        mkdirSync(path.dirname(this.file), { recursive: true, mode: 0o700 });
        this.descriptor = openSync(this.file, "a", 0o600);
      }
      if (this.descriptor !== "failed") writeSync(this.descriptor, text);
    } catch {
      // A full local disk must not fail a deployment. The tail still works.
      this.descriptor = "failed";
    }
  }
}
