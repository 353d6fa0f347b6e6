/** What a command printed. */
export interface CommandResult {
  /** Standard output without its final newlines: at most the last 16 KiB, in whole lines. The log has all of it. */
  stdout: string;
  /** Set when there was more. */
  truncated?: true;
}

const limit = 16 * 1024;

/** The end of a stream, in bounded memory. It is cut between lines, since half a secret would escape masking. */
export class Tail {
  private kept: Buffer = Buffer.alloc(0);
  private cut = false;

  add(chunk: Buffer): void {
    this.cut ||= this.kept.length + chunk.length > limit;
    this.kept = Buffer.concat([this.kept, chunk.subarray(-limit)]).subarray(-limit);
  }

  get text(): string {
    const text = this.kept.toString();
    return this.cut ? text.replace(/^[^\n]*\n?/, "") : text;
  }

  /** The last few short lines, for an error. */
  lines(count = 3): string {
    const lines = this.text.split(/[\r\n]+/).filter((line) => line.trim() !== "" && line.length <= 500);
    return lines.slice(-count).join("\n");
  }

  result(): CommandResult {
    return { stdout: this.text.replace(/(?<![\r\n])[\r\n]+$/, ""), ...(this.cut && { truncated: true }) };
  }
}

/** The start of some text on one line, for an error. */
export function excerpt(text: string, length = 300): string {
  const start = text.length > length ? `${text.slice(0, length).replace(/\s\S*$/, " ")}…` : text;
  return start.replace(/\p{Cc}+/gu, " ").trim();
}
