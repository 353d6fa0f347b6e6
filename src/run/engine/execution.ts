// One Pulumi update and the program that it runs, from start to end. Previews and passes both stand on this.
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Json, mapValues } from "../../core/data";
import { ChangeoverError, Interrupted } from "../../core/errors";
import type { Opening } from "../../core/program";
import type { EngineFault } from "../../core/scope/faults";
import type { Stored } from "../../core/stack/stored";
import type { EngineStep, Exchange, Registration } from "../../core/stack/update";
import { types } from "../../core/stack/urn";
import { contentOnWire, secretOnWire } from "../../core/stack/values";
import type { State } from "../../core/state";
import type { CommandApi, Directive, ProgramApi, Snapshot } from "../../protocol/messages";
import type { Exit } from "../../pulumi/cli";
import type { EngineEvent } from "../../pulumi/engine-events";
import type { Program } from "../../pulumi/program";
import { relayLog } from "../../pulumi/program-log";
import { Missed, Relay, type RelayPolicy } from "../../pulumi/relay";
import { configSecrets, runnerCall } from "../../pulumi/sdk";
import type { Update } from "../../pulumi/update";
import type { Context } from "../context";
import { StackHostKeys } from "../host-keys";
import { Faults, remarkIn } from "./faults";
import { inEmptyPreview, type Opened, openUpdate } from "./open-update";

export interface Setup {
  preview: boolean;
  /** False for a pass that only removes things. */
  runsProgram: boolean;
  /** Another pass is sure to follow. */
  isFollowed?: boolean | undefined;
  /** The engine reads the cloud first. Only for a preview. */
  refresh?: boolean | undefined;
  policy: RelayPolicy;
  skipsPolicyPacks?: boolean | undefined;
  /** Answers to the program, beyond those that every update gives. */
  handlers?: Partial<CommandApi>;
  onEvent?(event: EngineEvent): void;
}

/** In seconds. */
const patience = 60;
const stillRunning =
  "The program has not talked to Pulumi or run a step for a minute, and is not finished. Gates open when it is, " +
  "so look for a timer, server or connection that it left open.";

function argumentsFor(context: Context, { preview, refresh = false, policy }: Setup): string[] {
  const { message } = context.options;
  const command = preview
    ? ["preview"]
    : ["up", "--yes", "--skip-preview", ...(message ? [`--message=${message}`] : [])];
  return [...command, `--refresh=${refresh}`, ...context.flags, ...(policy.targets?.args ?? [])];
}

export class Execution implements Exchange {
  readonly steps = new Map<string, EngineStep[]>();
  relay!: Relay;
  update!: Update;
  private program: Program | undefined;
  /** The variables of the stack's ESC environments. */
  private variables: Record<string, string> = {};
  private runningSteps = 0;
  private hasEnded = false;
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

  get registrations(): Map<string, Registration> {
    return this.relay.registrations;
  }

  async writeLedger(sequence: number, text: string): Promise<void> {
    await this.during(this.update.monitor.record(types.ledger, String(sequence), secretOnWire(text)));
  }

  async writeOutputs(urn: string, outputs: Record<string, Json>): Promise<void> {
    await this.during(this.update.monitor.recordOutputs(urn, outputs));
  }

  /** Resolves a unit's outputs. */
  open(opening: Opening): Promise<void> {
    this.relay.wave.opened(opening);
    return this.call("open", opening);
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
    return this.call(
      "start",
      args,
      { ...this.variables, ...env },
      {
        ...directive,
        now: context.now(),
        origin: directive.kind === "preview" ? undefined : context.origin,
        logFolder: path.join(context.logRoot, context.runId),
        counters: mapValues(state.ledger.slots, ({ last }) => last),
        watched: { ...(applies ? {} : state.ledger.watched), ...context.watched, ...pins },
        secrets: [...context.secrets],
        today: context.today,
        drill: context.drill?.directive,
        needsLibrary: state.generations.length > 0,
      },
    );
  }

  /** Waits until the program can do nothing more. Throws if it has thrown. */
  async idle(): Promise<Snapshot> {
    let still = 0;
    const watching = setInterval(() => {
      still = this.relay.calls + this.runningSteps > 0 ? 0 : still + 1;
      if (still === patience) this.context.say("warning", stillRunning);
    }, 1000);
    const snapshot = await this.call("idle").finally(() => clearInterval(watching));
    this.relay.wave.passed();
    this.update.command.flush();
    const { error } = snapshot;
    if (!error && this.relay.registrations.size > 0) return snapshot;
    // An update that ended now would delete everything.
    if (!error)
      throw new ChangeoverError("The program never reached Pulumi.", {
        code: "invalid-program",
        fix: "Check that no preloaded module uses @pulumi/pulumi.",
      });
    if (!error.known)
      throw new ChangeoverError(`The program failed: ${error.message}`, { ...error, code: "program-failed" });
    // Whatever input was wrong, it was the program that gave it.
    throw new ChangeoverError(error.message, {
      ...error,
      code: error.code === "invalid-input" ? "invalid-program" : error.code,
    });
  }

  /** Waits until the engine's event for this resource, and so for all before it, has been read. */
  async heardOf(urn: string): Promise<void> {
    for (this.update.command.flush(); !this.steps.has(urn); this.update.command.flush()) await this.during(sleep(2));
  }

  /**
   * Ends the update, and keeps the program for more steps. The engine deletes what was left out only with `deletes`.
   * Returns what the engine refused.
   */
  async end(deletes: boolean): Promise<EngineFault[]> {
    this.broken.signal.throwIfAborted();
    this.hasEnded = true;
    if (deletes) await this.relay.signalShutdown();
    this.relay.outlive();
    return this.faultsOf(await this.update.end(deletes), deletes);
  }

  /** Like `end`, but the program ends first, as it would under Pulumi. Nothing in it may still be waiting. */
  async endWithProgram(): Promise<EngineFault[]> {
    const { program } = this;
    this.broken.signal.throwIfAborted();
    this.hasEnded = true;
    await program?.stop();
    await this.relay.signalShutdown();
    const code = (await program?.leave()) ?? 0;
    const faults = this.faultsOf(await this.update.end(code === 0), code === 0);
    return code === 0 ? faults : [...faults, { message: `The program ended with exit code ${code}.` }];
  }

  /** Stops the program. An update that has not ended is failed, so it deletes nothing, and its faults are returned. */
  async close(): Promise<EngineFault[]> {
    const { program, hasEnded } = this;
    this.context.options.signal?.removeEventListener("abort", this.interrupt);
    this.context.stack.workspace.signal?.removeEventListener("abort", this.abandon);
    const unasked = this.broken.signal.reason instanceof EngineEnded;
    this.relay.stop();
    await program?.stop();
    const [exit] = await Promise.all([this.update.finish(false), program?.kill()]);
    return hasEnded ? [] : this.faultsOf(exit, unasked);
  }

  private faultsOf({ error }: Exit, mustSucceed: boolean): EngineFault[] {
    const { list } = this.faults;
    return error && mustSucceed && list.length === 0 ? [{ message: error.message }] : list;
  }

  private readonly interrupt = (): void => this.break(new Interrupted());

  /** A step that goes on could change a server that is now another run's. */
  private readonly abandon = (): void => {
    this.break(this.context.stack.workspace.signal?.reason);
    void this.program?.stop();
  };

  private break(reason: unknown): void {
    this.relay.stop();
    this.broken.abort(reason);
  }

  private async begin(stored: Stored): Promise<void> {
    const { context, setup } = this;
    const { project, workspace, programs } = context.stack;
    const { signal } = context.options;
    // The program's process starts beside the CLI, and is told what to do once the engine asks.
    const program = setup.runsProgram ? programs.take() : undefined;
    if (setup.preview || setup.isFollowed) programs.expect();
    this.program = program;
    const args = argumentsFor(context, setup);
    const policyFlags = setup.skipsPolicyPacks ? [] : workspace.policyFlags;
    let opened: Opened;
    try {
      const options = { args, onEvent: (event: EngineEvent) => this.hear(event) };
      opened = await openUpdate(context, { ...workspace, policyFlags }, options, setup, stored);
    } catch (error) {
      await program?.kill();
      throw error;
    }
    [this.update, this.variables] = [opened.update, opened.variables];
    relayLog(this.update, (text, isProblem) => context.say(isProblem ? "warning" : "output", text, this.said));
    const policy = context.drill?.around(setup.policy, stored) ?? setup.policy;
    this.relay = new Relay(this.update, stored, project, policy, {
      onSecrets: (secrets) => {
        const fresh = context.mask(secrets);
        if (fresh.length > 0) program?.channel.tell("mask", fresh);
      },
      withSecrets: async (values) => {
        // The program tells of a secret param on its channel, which a registration may overtake.
        await program?.channel.catchUp().catch(() => {});
        const { secretParams } = context;
        const marking = { mark: secretOnWire, contentOf: contentOnWire };
        return secretParams.isEmpty ? undefined : mapValues(values(), (value) => secretParams.marked(value, marking));
      },
      onError: (error) =>
        this.break(ChangeoverError.is(error) || error instanceof Missed ? error : new EngineEnded(error)),
      inPreview: (act) => inEmptyPreview(context, act),
    });
    void this.update.command.exit.then(() => this.hasEnded || this.break(new EngineEnded()));
    signal?.addEventListener("abort", this.interrupt);
    if (signal?.aborted) this.interrupt();
    workspace.signal?.addEventListener("abort", this.abandon);
    if (opened.isStale) this.break(new Missed("Another Pulumi command changed the stack while this run waited."));
    if (!program) return;
    program.listen((line) => context.say("output", line, this.said));
    const handlers = Object.assign(program.channel.handlers, setup.handlers);
    handlers.step = (report) => {
      if (report.status !== "progress") this.runningSteps += report.status === "started" ? 1 : -1;
      this.update.command.flush();
      context.emit({ type: "step", ...report });
    };
    handlers.mask = (secrets) => void context.mask(secrets);
    handlers.secretParam = (parts) => context.secretParams.add(parts);
    handlers.watched = (name, value) => {
      context.watched[name] ??= value;
    };
    handlers.warn = (text) => context.say("warning", text);
    handlers.vet = (deed) => context.drill?.vet(deed);
    const hostKeys = new StackHostKeys(context.hostKeys, stored, this);
    handlers.hostKey = (name, host) => hostKeys.get(name, host);
    handlers.pinHostKey = (name, host, keys) => hostKeys.set(name, host, keys);
  }

  private hear(event: EngineEvent): void {
    const step = event.resourcePreEvent?.metadata;
    if (step && step.op !== "refresh") this.steps.set(step.urn, [...(this.steps.get(step.urn) ?? []), step]);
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
