// Processes that are started before they are needed, so that their start overlaps other work.
import type { EngineEvent } from "../../pulumi/engine-events";
import { checkInstalled, Program } from "../../pulumi/program";
import type { Stack } from "../../pulumi/stack";
import type { Update, UpdateOptions } from "../../pulumi/update";

interface Waiting {
  args: string[];
  /** Nothing, if it could not start. Whoever needs it then tries again, and hears why. */
  update: Promise<Update | undefined>;
  unheard: EngineEvent[];
  onEvent: UpdateOptions["onEvent"];
}

export class HeadStart {
  private program: Program | undefined;
  private preview: Waiting | undefined;

  constructor(private readonly stack: Stack) {}

  /** The process for the next update. It loads the SDK, and not yet the program. */
  startProgram(): Program {
    checkInstalled(this.stack.project);
    this.program ??= new Program(this.stack.project, this.stack.workspace.env);
    return this.program;
  }

  takeProgram(): Program {
    const program = this.startProgram();
    this.program = undefined;
    return program;
  }

  /** It reads the stack as it is now, so it must be dropped before anything changes that. */
  startPreview(args: string[]): void {
    const onEvent = (event: EngineEvent): void => waiting.onEvent(event);
    const update = this.start({ args, onEvent }).catch(() => undefined);
    const waiting: Waiting = { args, update, unheard: [], onEvent: (event) => void waiting.unheard.push(event) };
    this.preview = waiting;
  }

  /** Starts an update, or hands over the waiting preview if that is what is asked for. */
  async update({ args, onEvent }: UpdateOptions): Promise<Update> {
    if (String(this.preview?.args) !== String(args)) await this.dropPreview();
    const waiting = this.preview;
    this.preview = undefined;
    const update = await waiting?.update;
    if (!waiting || !update) return this.start({ args, onEvent });
    waiting.onEvent = onEvent;
    for (const event of waiting.unheard.splice(0)) onEvent(event);
    return update;
  }

  async dropPreview(): Promise<void> {
    const waiting = this.preview;
    this.preview = undefined;
    await (await waiting?.update)?.finish(false);
  }

  async close(): Promise<void> {
    await Promise.all([this.program?.kill(), this.dropPreview()]);
  }

  /** gRPC loads only now, so that the program's process does not wait for it to start. */
  private async start(options: UpdateOptions): Promise<Update> {
    return (await import("../../pulumi/update.js")).Update.start(this.stack.workspace, options);
  }
}
