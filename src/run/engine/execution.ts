// One Pulumi update and the program that it runs, from start to end. Previews and passes both stand on this.
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mapValues } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { State } from "../../core/state";
import type { CommandApi, Directive, ProgramApi, Snapshot } from "../../protocol/messages";
import { errorFrom } from "../../pulumi/cli";
import type { EngineEvent, EngineStep } from "../../pulumi/engine-events";
import { checkInstalled, Program } from "../../pulumi/program";
import { Relay, type RelayHooks } from "../../pulumi/relay";
import { configSecrets, runnerCall } from "../../pulumi/sdk";
import type { Stored } from "../../pulumi/stored";
import type { Targets } from "../../pulumi/targets";
import { Update } from "../../pulumi/update";
import type { Context } from "../context";
import { type EngineFault, Faults, remarkIn } from "./faults";

export interface Setup {
  preview: boolean;
  /** False for a pass that only removes things. */
  runsProgram: boolean;
  targets?: Targets | undefined;
  inspect?: RelayHooks["inspect"];
  /** Answers to the program, beyond those that every update gives. */
  handlers?: Partial<CommandApi>;
  onEvent?(event: EngineEvent): void;
}

export class Interrupted extends ChangeoverError {
  constructor() {
    super("The run was interrupted.", { exitCode: 1 });
  }
}

/** In seconds. */
const patience = 60;
const stillRunning =
  "The program has not talked to Pulumi or run a step for a minute, and is not finished. Gates open when it is, " +
  "so look for a timer, server or connection that it or one of its actions left open.";

function argumentsFor(context: Context, { preview, targets }: Pick<Setup, "preview" | "targets">): string[] {
  const { message } = context.options;
  const command = preview
    ? ["preview"]
    : ["up", "--yes", "--skip-preview", ...(message ? [`--message=${message}`] : [])];
  return [...command, "--refresh=false", ...context.flags, ...(targets?.args ?? [])];
}

export class Execution {
  /** By URN, in the order of the engine's events. */
  readonly steps = new Map<string, EngineStep[]>();
  relay!: Relay;
  update!: Update;
  private program: Program | undefined;
  private runningSteps = 0;
  private readonly faults = new Faults();
  private readonly said = new Map<string, number>();
  private readonly broken = new AbortController();
  private readonly ended = new Promise<never>((_, reject) => {
    this.broken.signal.addEventListener("abort", () => reject(this.broken.signal.reason));
  });

  private constructor(
    private readonly context: Context,
    private readonly setup: Setup,
  ) {
    this.ended.catch(() => {});
  }

  static async start(context: Context, stored: Stored, setup: Setup): Promise<Execution> {
    if (context.options.signal?.aborted) throw new Interrupted();
    const execution = new Execution(context, setup);
    await execution.begin(stored);
    return execution;
  }

  /** Waits for `promise`, unless the update breaks first. */
  during<T>(promise: Promise<T>): Promise<T> {
    return Promise.race([this.ended, promise]);
  }

  async call<Name extends keyof ProgramApi>(
    method: Name,
    ...params: Parameters<ProgramApi[Name]>
  ): Promise<Awaited<ReturnType<ProgramApi[Name]>>> {
    this.broken.signal.throwIfAborted();
    if (!this.program) throw new Error(`This pass runs no program, so it cannot ask for "${method}".`);
    return this.during(this.program.channel.call(method, ...params));
  }

  get runsProgram(): boolean {
    return this.setup.runsProgram;
  }

  /** `pins` stand in for watched values. What does not apply the program gets those that were last applied. */
  load(
    state: State,
    directive: Pick<Directive, "kind" | "builds" | "planned" | "existing" | "params">,
    pins: Directive["watched"] = {},
  ): Promise<void> {
    const applies = directive.kind === "preview" || directive.kind === "forward";
    const { context, update } = this;
    context.mask(configSecrets(update.request));
    const { args, env } = runnerCall(context.stack.project, update.request, update.address);
    return this.call("start", args, env, {
      ...directive,
      now: Date.now(),
      logFolder: path.join(context.logRoot, context.runId),
      counters: mapValues(state.ledger.slots, ({ last }) => last),
      watched: { ...(applies ? {} : state.ledger.watched), ...context.watched, ...pins },
      secrets: [...context.secrets],
      today: context.today,
      needsLibrary: state.generations.length > 0,
    });
  }

  /** Waits until the program can do nothing more. Throws if it has thrown. */
  async idle(): Promise<Snapshot> {
    let still = 0;
    const watching = setInterval(() => {
      still = this.relay.calls + this.runningSteps > 0 ? 0 : still + 1;
      if (still === patience) this.context.say("warning", stillRunning);
    }, 1000);
    const snapshot = await this.call("idle").finally(() => clearInterval(watching));
    this.relay.programIdle();
    this.update.command.flush();
    const { error } = snapshot;
    if (!error && this.relay.registrations.size > 0) return snapshot;
    // An update that ended now would delete everything.
    if (!error)
      throw new ChangeoverError("The program never reached Pulumi.", {
        fix: "Check that no preloaded module uses @pulumi/pulumi.",
      });
    throw new ChangeoverError(error.known ? error.message : `The program failed: ${error.message}`, error);
  }

  /** Waits until the engine's event for this resource, and so for all before it, has been read. */
  async heardOf(urn: string): Promise<void> {
    for (this.update.command.flush(); !this.steps.has(urn); this.update.command.flush()) await this.during(sleep(2));
  }

  /**
   * Ends the update. It deletes what the program left out only with `deletes`. `complete` says that nothing in the
   * program is still waiting, so that it can end as it would under Pulumi. Returns what the engine or the program refused.
   */
  async finish(deletes: boolean, complete: boolean): Promise<EngineFault[]> {
    const { program, relay, update } = this;
    this.context.options.signal?.removeEventListener("abort", this.interrupt);
    const unasked = this.broken.signal.reason instanceof EngineEnded;
    if (!deletes) relay.stop();
    await program?.stop();
    let code: number | string = 0;
    if (program && deletes && complete) {
      await relay.signalShutdown();
      code = await program.leave();
    }
    const [exit] = await Promise.all([update.finish(deletes && code === 0), program?.kill()]);
    const faults =
      code === 0 ? this.faults.list : [...this.faults.list, { message: `The program ended with exit code ${code}.` }];
    const silent = !exit.ok && faults.length === 0 && (deletes || unasked);
    return silent ? [{ message: errorFrom(exit.stderr).message }] : faults;
  }

  private readonly interrupt = (): void => this.break(new Interrupted());

  private break(reason: unknown): void {
    this.relay.stop();
    this.broken.abort(reason);
  }

  private async begin({ checkpoint }: Stored): Promise<void> {
    const { context, setup } = this;
    const { project, workspace } = context.stack;
    const { signal } = context.options;
    // The program's process starts beside the CLI, and is told what to do once the engine asks.
    if (setup.runsProgram) checkInstalled(project);
    const program = setup.runsProgram ? new Program(project, workspace.env) : undefined;
    this.program = program;
    const args = argumentsFor(context, setup);
    try {
      this.update = await context.unlocked(() =>
        Update.start(workspace, { args, onEvent: (event) => this.hear(event) }),
      );
    } catch (error) {
      await program?.kill();
      throw error;
    }
    this.relay = new Relay(this.update, checkpoint, setup.targets, project.root, {
      inspect: setup.inspect ?? (() => {}),
      onSecrets: (secrets) => {
        const fresh = context.mask(secrets);
        if (fresh.length > 0) program?.channel.tell("mask", fresh);
      },
      onError: (error) => this.break(ChangeoverError.is(error) ? error : new EngineEnded(error)),
    });
    void this.update.command.exit.then(() => this.break(new EngineEnded()));
    signal?.addEventListener("abort", this.interrupt);
    if (signal?.aborted) this.interrupt();
    if (!program) return;
    program.listen((line) => context.say("output", line, this.said));
    const handlers = Object.assign(program.channel.handlers, setup.handlers);
    handlers.step = (report) => {
      if (report.status !== "progress") this.runningSteps += report.status === "started" ? 1 : -1;
      this.update.command.flush();
      context.emit({ type: "step", ...report });
    };
    handlers.mask = (secrets) => void context.mask(secrets);
    handlers.watched = (name, value) => {
      context.watched[name] ??= value;
    };
    handlers.warn = (text) => context.say("warning", text);
  }

  private hear(event: EngineEvent): void {
    const step = event.resourcePreEvent?.metadata;
    if (step) this.steps.set(step.urn, [...(this.steps.get(step.urn) ?? []), step]);
    this.faults.hear(event);
    const remark = remarkIn(event);
    if (remark?.severity === "warning") this.context.say("warning", remark.message);
    else if (remark && remark.severity !== "error") this.context.say("output", remark.message, this.said);
    this.setup.onEvent?.(event);
  }
}

/** The engine stopped answering. Its own events say why. */
export class EngineEnded extends Error {
  constructor(cause?: unknown) {
    super(cause instanceof Error ? cause.message : "Pulumi ended early.");
  }
}
