/**
 * Picks one program's output from a stream in which it stands between two marks. Before the first is whatever the
 * login printed; after the second comes a line with the exit status and a note, and then whatever daemons still hold the stream.
 */
export class Frame {
  started = false;
  /** The exit status, once the program has ended. */
  status: number | undefined;
  note = "";
  private held: Buffer = Buffer.alloc(0);
  private closed = false;

  constructor(
    private readonly mark: Buffer,
    private readonly before: (chunk: Buffer) => void,
    private readonly inside: (chunk: Buffer) => void,
  ) {}

  add(chunk: Buffer): void {
    if (this.status !== undefined) return;
    let data = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    while (!this.closed) {
      const at = data.indexOf(this.mark);
      const length = at >= 0 ? at : data.length - this.partialMark(data);
      if (length > 0) (this.started ? this.inside : this.before)(data.subarray(0, length));
      data = data.subarray(at >= 0 ? at + this.mark.length : length);
      if (at < 0) break;
      this.closed = this.started;
      this.started = true;
    }
    this.held = data;
    if (!this.closed || !data.includes("\n")) return;
    const [status, ...note] = data.toString("latin1", 0, data.indexOf("\n")).split(" ");
    this.status = Number(status);
    this.note = note.join(" ");
  }

  /** How many of the last bytes may be the start of a mark. */
  private partialMark(data: Buffer): number {
    for (let length = Math.min(data.length, this.mark.length - 1); length > 0; length--) {
      if (this.mark.compare(data, data.length - length, data.length, 0, length) === 0) return length;
    }
    return 0;
  }
}
