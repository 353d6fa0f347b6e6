// One command's world: what `src/run` asks of its context, and what ends the command from outside.
import { Checkpoint } from "../../../src/core/stack/checkpoint";
import type { EventBody } from "../../../src/run/events";
import type { Entry } from "../../../src/run/journal/history";
import type { RunOptions } from "../../../src/run/options";
import type { Cloud } from "../model/cloud";
import { killed } from "../model/faults";
import type { Invocation } from "../model/player";
import type { Program } from "../model/program";
import type { Backend } from "../pulumi/backend";
import { BrokenPromise } from "../referee/run";

/** Stands in for `Context`. */
export class Session {
  readonly runId: string;
  readonly startedAt = 0;
  readonly watched = {};
  readonly today = {};
  readonly origin = { by: "simulation" };
  readonly options: RunOptions;
  readonly program: Program;
  readonly cloud: Cloud;
  /** A promise that the run has broken. `src/run` turns what is thrown into a failure, so it is kept here too. */
  broke: BrokenPromise | undefined;
  readonly stack = {
    name: "dev",
    export: async () => {
      this.cloud.luck.point("export");
      return new Checkpoint(this.backend.resources, this.backend.pending);
    },
  };

  constructor(
    readonly backend: Backend,
    readonly journal: Entry[],
    private readonly invocation: Invocation,
  ) {
    const { command, skipRetire, assumeStopped, deleteData, program } = invocation;
    const { luck } = backend.cloud;
    const signal = {
      get aborted() {
        return luck.isInterrupted;
      },
    } as AbortSignal;
    const replace = command.replace === undefined ? [] : [command.replace];
    this.cloud = backend.cloud;
    this.runId = String(backend.cloud.run);
    this.program = program;
    this.options = {
      refresh: command.refresh,
      keepFailed: command.keepFailed,
      skipRetire,
      assumeStopped,
      deleteData,
      replace,
      promote: !command.defers,
      signal,
    };
  }

  guard<T>(act: () => T): T {
    if (this.cloud.luck.isKilled) throw killed;
    try {
      return act();
    } catch (error) {
      if (error instanceof BrokenPromise || error instanceof TypeError) {
        this.broke ??= error;
        this.cloud.luck.isKilled = true;
      }
      throw error;
    }
  }

  emit(event: EventBody) {
    if (event.type !== "activity") this.guard(() => this.invocation.onEvent(event));
  }

  now() {
    return Date.now();
  }

  mask() {
    return [];
  }

  say() {}
}
