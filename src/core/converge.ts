// The run loop: read, decide, carry out. Recovery is the same loop, started on whatever a crash left.

import { type Goal, withRenames } from "./goal";
import { type Intent, next, withRejected } from "./next";
import type { Failure, Outcome, Pass } from "./pass";
import type { PassDriver } from "./pass-driver";
import { advance, freshProgress, type Progress, replanned } from "./progress";
import { sequencePass } from "./sequence";
import type { State } from "./state";

/** The stack, the cloud and the clock. */
export interface StackDriver {
  read(): Promise<State>;
  /** Reads readers and half-changed resources from the cloud. `doubt`: an update was cut short, and the cloud shows no trace of it. */
  refresh(): Promise<{ doubt: boolean }>;
  plan(state: State): Promise<Goal>;
  /** Runs one update. It deletes only if `direct` ends with no failure. */
  perform(
    pass: Pass,
    state: State,
    direct: (driver: PassDriver) => Promise<Outcome>,
  ): Promise<Omit<Outcome, "committed">>;
  wait(milliseconds: number): Promise<void>;
  now(): number;
}

export interface Start {
  state: State;
  doubt: boolean;
}

export interface Ending {
  state: State;
  failures: Failure[];
  /** Going back was tried and failed. */
  stranded: boolean;
}

/** Reads the state that a plan can trust. */
export async function recover(driver: StackDriver): Promise<Start> {
  const state = await driver.read();
  const open = Object.values(state.ledger.slots).some(({ switching }) => switching);
  if (!open && !state.interrupted) return { state, doubt: false };
  const { doubt } = await driver.refresh();
  return { state: await driver.read(), doubt };
}

/** A run is going in circles after this many passes in a row in which no move finishes and no resource fails. */
const idlePasses = 12;

export async function converge(driver: StackDriver, initial: Intent, start: Start): Promise<Ending> {
  let { state } = start;
  let intent = initial;
  let progress: Progress = { ...freshProgress(), doubt: start.doubt };
  for (let idle = 0; ; ) {
    const slots = intent.kind === "up" ? intent.goal.units.flatMap((unit) => unit.slots) : [];
    state = withRenames(state, slots);
    if (idle === idlePasses) {
      idle++;
      const failure: Failure = {
        phase: "program",
        message: `The stack is still changing after ${idlePasses} updates.`,
        fix: "Look for resources whose names differ each time the program runs.",
      };
      progress = { ...progress, failures: [...progress.failures, failure] };
    }
    const decision = idle < 2 * idlePasses ? next(intent, state, progress, driver.now()) : ({ kind: "end" } as const);
    if (decision.kind === "end") {
      return { state, failures: [...progress.failures, ...progress.stuck], stranded: progress.gaveUp.includes("back") };
    }
    if (decision.kind === "replan") {
      intent = { kind: "up", goal: await driver.plan(withRejected(state, progress.rejected)) };
      progress = replanned(progress);
      idle++;
      continue;
    }
    if (decision.kind === "refresh") {
      if (progress.tries > 0) await driver.wait(1000 * 4 ** (progress.tries - 1));
      await driver.refresh();
      state = await driver.read();
      progress = { ...progress, stale: false };
      continue;
    }
    const before = withRejected(state, progress.rejected);
    let committed = false;
    const result = await driver.perform(decision, before, (driver) =>
      sequencePass(decision, before, driver, () => {
        committed = true;
      }),
    );
    state = await driver.read();
    progress = advance(progress, decision, { ...result, committed }, state);
    if (committed && decision.units.some(({ confirm }) => confirm)) idle = 0;
    else if (!progress.stale) idle++;
  }
}
