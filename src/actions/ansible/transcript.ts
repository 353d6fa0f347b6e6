import { StringDecoder } from "node:string_decoder";
import { excerpt } from "../tail";

/** The server's line of the play recap. */
export interface PlaybookResult {
  ok: number;
  changed: number;
  skipped: number;
}

/** Follows the output of Ansible's default callback, in bounded memory. */
export class Transcript {
  /** The last task that failed and was not ignored. */
  failure: { task: string; message: string } | undefined;
  recap: PlaybookResult | undefined;
  /** The names of the plays that matched no host. */
  readonly skippedPlays: string[] = [];
  private play = "";
  private task = "";
  private line = "";
  private readonly decoder = new StringDecoder();

  constructor(
    private readonly host: string,
    private readonly onTask: (name: string) => void,
  ) {}

  add(chunk: Buffer): void {
    const lines = (this.line + this.decoder.write(chunk)).split("\n");
    this.line = lines.pop()?.slice(0, 64 * 1024) ?? "";
    for (const line of lines) this.read(line);
  }

  private read(line: string): void {
    const task = /^(?:TASK|RUNNING HANDLER) \[(.*)\] \*+\s*$/.exec(line)?.[1];
    const recap = /^(\S+)\s+: ok=(\d+)\s+changed=(\d+).* skipped=(\d+)/.exec(line);
    if (task !== undefined) {
      this.task = task;
      this.onTask(task);
    } else if (line.startsWith("PLAY [")) {
      this.play = line.replace(/^PLAY \[|\] \*+\s*$/g, "");
    } else if (line.startsWith("skipping: no hosts matched")) {
      this.skippedPlays.push(this.play);
    } else if (/^(fatal|failed): \[/.test(line)) {
      this.failure = { task: this.task, message: messageIn(line) };
    } else if (line.startsWith("...ignoring")) {
      this.failure = undefined;
    } else if (recap?.[1] === this.host) {
      this.recap = { ok: Number(recap[2]), changed: Number(recap[3]), skipped: Number(recap[4]) };
    }
  }
}

function messageIn(line: string): string {
  const details = line.slice(line.indexOf("=> {") + 3);
  try {
    const { msg, stderr, module_stderr, censored } = JSON.parse(details);
    return excerpt([msg, stderr, module_stderr, censored].filter(Boolean).join(": "), 600);
  } catch {
    return "The step's log has its output.";
  }
}
