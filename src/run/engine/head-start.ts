// Processes that are started before they are needed, so that their start overlaps other work.
import type { EngineEvent } from "../../pulumi/engine-events";
import type { Journal } from "../../pulumi/journal";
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
  private lock: Promise<Journal> | undefined;
  private preview: Waiting | undefined;

  constructor(private readonly stack: Stack) {}

  /** The first try for the lock of a run that needs the program. `takeLock` tells how it went. */
  async startLock(): Promise<void> {
    checkInstalled(this.stack.project);
    this.lock = (await import("../../pulumi/journal.js")).Journal.lock(this.stack);
    this.lock.catch(() => {});
    // Its process is spawned in this turn of the event loop, unless the caller goes on to load code.
    await new Promise(setImmediate);
  }

  takeLock(): Promise<Journal> | undefined {
    const { lock } = this;
    this.lock = undefined;
    return lock;
  }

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
    const unlocking = this.lock?.then((journal) => journal.release()).catch(() => {});
    await Promise.all([this.program?.kill(), this.dropPreview(), unlocking]);
  }

  /** This file loads before the stack's key is being derived, so it loads little itself. */
  private async start(options: UpdateOptions): Promise<Update> {
    return (await import("../../pulumi/update.js")).Update.start(this.stack.workspace, options);
  }
}
