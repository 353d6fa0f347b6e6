// Stands in for `src/run/engine/execution.ts`: one update of the simulated engine, and the simulated program that it runs.

import { ChangeoverError, Interrupted } from "../../../src/core/errors";
import type { Opening, PassDirective } from "../../../src/core/program";
import type { Attempt } from "../../../src/core/records";
import type { Stored } from "../../../src/core/stack/stored";
import { types } from "../../../src/core/stack/urn";
import type { State } from "../../../src/core/state";
import type { Setup } from "../../../src/run/engine/execution";
import { killed } from "../model/faults";
import { RunningProgram, urnIn } from "../program/program";
import { Engine, ended, type Values } from "../pulumi/engine";
import { Missed, Relay } from "./relay";
import type { Session } from "./session";

export class EngineEnded extends Error {
  override stack = "";
}

export class Execution {
  readonly steps;
  readonly registrations;
  readonly relay;
  readonly update = { request: { getConfigMap: () => ({ toArray: () => [] }) } };
  readonly runsProgram: boolean;
  private readonly engine: Engine;
  private readonly inner: Relay;
  private program: RunningProgram | undefined;
  private broken: unknown;
  private hasEnded = false;

  private constructor(
    private readonly session: Session,
    stored: Stored,
    private readonly setup: Setup,
  ) {
    const { policy, preview } = setup;
    this.engine = new Engine(session.backend, policy.targets?.patterns, preview);
    this.inner = new Relay(this.engine, stored, policy, preview && !policy.targets);
    this.steps = this.engine.steps;
    this.registrations = this.inner.registrations;
    this.runsProgram = setup.runsProgram;
    const { held } = this.inner;
    this.relay = {
      held: held && {
        blockerOf: (urns: string[]) => held.blockerOf(urns),
        keepRest: async () => this.act(() => held.keepRest()),
      },
    };
  }

  static async start(session: Session, stored: Stored, setup: Setup) {
    session.cloud.luck.point("start");
    if (session.cloud.luck.isInterrupted) throw new Interrupted();
    return new Execution(session, stored, setup);
  }

  during<T>(promise: Promise<T>) {
    return promise;
  }

  async call(method: string, ...params: unknown[]) {
    return this.act(() => (this.program as RunningProgram)[method](...params));
  }

  async writeLedger(sequence: number, record: string) {
    const { ledger: type } = types;
    const urn = urnIn("", type, String(sequence));
    const request = {
      urn,
      type,
      custom: false,
      parent: undefined,
      inputs: { record },
      dependencies: [],
      propertyDependencies: {},
    };
    this.act(() => this.engine.register(request));
  }

  async writeOutputs(urn: string, outputs: Values) {
    this.engine.registerOutputs(urn, outputs);
  }

  async open(opening: Opening) {
    this.inner.wave.opened(opening);
    this.act(() => this.program?.open(opening));
  }

  async load(state: State, directive: PassDirective) {
    const { session, inner, setup } = this;
    const register: Relay["register"] = (request) => this.act(() => inner.register(request));
    const storeAttempt = (urn: string, attempt: Attempt) => {
      session.cloud.luck.point("store the attempt");
      void setup.handlers?.attempt?.(urn, attempt);
    };
    this.program = this.act(() => new RunningProgram(session, state, directive, setup.preview, register, storeAttempt));
  }

  async idle() {
    const snapshot = this.act(() => (this.program as RunningProgram).idle());
    this.inner.wave.passed();
    return snapshot;
  }

  async heardOf() {}

  async end(deletes: boolean) {
    this.act(() => {});
    this.hasEnded = true;
    try {
      if (deletes) this.session.guard(() => this.engine.deleteTheRest());
    } catch (error) {
      if (error !== ended) throw error;
    } finally {
      this.save();
    }
    return this.faults();
  }

  endWithProgram() {
    return this.end(true);
  }

  async close() {
    if (!this.hasEnded) this.save();
    if (this.session.cloud.luck.isKilled) throw killed;
    return this.hasEnded ? [] : this.faults();
  }

  private faults() {
    return this.engine.fault ? [this.engine.fault] : [];
  }

  private save() {
    try {
      this.engine.close();
    } catch (error) {
      this.session.broke ??= error as Error;
      this.session.cloud.luck.isKilled = true;
    }
  }

  /** Once the update has broken, nothing more happens in it. */
  private act<T>(act: () => T): T {
    if (this.session.cloud.luck.isInterrupted) this.broken ??= new Interrupted();
    if (this.broken) throw this.broken;
    try {
      return this.session.guard(act);
    } catch (error) {
      if (error === ended) this.broken = new EngineEnded();
      else if (error instanceof Missed || ChangeoverError.is(error)) this.broken = error;
      throw this.broken ?? error;
    }
  }
}
