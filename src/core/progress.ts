// What a run remembers between passes. A crash loses it, and nothing that safety needs is only here.
import { own } from "./data";
import type { BuildOrder, Failure, Outcome, Pass, Phase, SlotOrder, UnitOrder } from "./pass";
import { find, type Generation, type GenerationId, idOf, recordOf, type State } from "./state";

const switchTries = 3;

export interface Progress {
  /** How many of each unit's moves are finished. */
  moves: Record<string, number>;
  /** By slot: the generation that this run has verified. */
  verified: Record<string, number>;
  /** The generations that this run has set out to create. */
  created: GenerationId[];
  /** A forward pass has run to its end. */
  applied: boolean;
  /** The last forward pass showed `candidates` a generation that has since gone. */
  candidatesStale: boolean;
  /** What ended the run. From the first one on, the run only goes back and tidies. */
  failures: Failure[];
  /** Generations whose retire steps failed. They are held, and the run goes on where it can. */
  stuck: Failure[];
  rejected: GenerationId[];
  /** Switches that failed in a row. */
  tries: number;
  /** The stored state of readers may be behind the cloud. */
  stale: boolean;
  /** A reader's update was cut short, and a refresh could not show that it landed. */
  doubt: boolean;
  /** No switch is left half made by an earlier run. */
  recovered: boolean;
  /** The last forward pass stopped short of its commit, and is to be run again. */
  repeating: boolean;
  /** Readers could not be taken off a rejected generation before the deployment. */
  skipRollback: boolean;
  /** A generation that the plan relied on failed its checks. */
  replan: boolean;
  /** Settle passes that failed, and are not tried again. */
  gaveUp: Pass["purpose"][];
}

export function freshProgress(): Progress {
  return {
    moves: {},
    verified: {},
    created: [],
    applied: false,
    candidatesStale: false,
    failures: [],
    stuck: [],
    rejected: [],
    tries: 0,
    stale: false,
    doubt: false,
    recovered: false,
    repeating: false,
    skipRollback: false,
    replan: false,
    gaveUp: [],
  };
}

export function isStuck({ stuck }: Progress, { id }: Generation): boolean {
  return stuck.some(({ subject }) => subject === id);
}

/** A new plan starts its moves afresh. What the run has learnt about the stack stays. */
export function replanned({ created, rejected, stuck, gaveUp }: Progress): Progress {
  return { ...freshProgress(), created, rejected, stuck, gaveUp, recovered: true };
}

/** Folds a finished pass into the run's progress. `after` is the state that the pass left. */
export function advance(before: Progress, pass: Pass, outcome: Outcome, after: State): Progress {
  const stuck = among(outcome.failures, "retire", "leave");
  const failures = outcome.failures.filter((failure) => !stuck.includes(failure));
  const progress: Progress = {
    ...before,
    stuck: [...before.stuck, ...stuck],
    // The engine stops at the first resource that fails, and that may be in the middle of any reader's update.
    stale: among(failures, "switch", "create", "resource").length > 0,
    created: [...before.created, ...builtIn(pass, "create")],
    recovered: true,
    // Tidying up between two tries of a switch does not start the count again.
    tries: pass.purpose === "tidy" ? before.tries : 0,
  };
  if (among(failures, "interrupted").length > 0) return failed(progress, failures);
  if (pass.kind === "forward") Object.assign(progress, achieved(before, pass, outcome, after));

  const onlySwitch = failures.length > 0 && failures.every(({ phase }) => phase === "switch");
  const retries = onlySwitch && before.tries + 1 < switchTries;
  if (retries || (outcome.again && !outcome.committed)) {
    return { ...progress, tries: before.tries + Number(retries), recovered: pass.purpose !== "finish" };
  }
  if (failures.length === 0) return progress;
  if (pass.kind === "settle") return afterFailedSettle(progress, pass, outcome.committed, failures);

  // What an earlier run left may have gone bad since, and is built again. What this run built gets no second try.
  const resumed = builtIn(pass, "resume").filter((id) => !before.created.includes(id));
  const unfit = among(failures, "verify").flatMap(({ subject }) => resumed.filter((id) => id === subject));
  if (unfit.length === failures.length) return { ...progress, replan: true, rejected: [...before.rejected, ...unfit] };
  const blamed = pass.units.flatMap((unit) => blame(unit, failures, after));
  return failed({ ...progress, rejected: [...before.rejected, ...unfit, ...blamed] }, failures);
}

function among(failures: Failure[], ...phases: Phase[]): Failure[] {
  return failures.filter(({ phase }) => phases.includes(phase));
}

function failed(progress: Progress, failures: Failure[]): Progress {
  return { ...progress, failures: [...progress.failures, ...failures] };
}

function slotsOf(pass: Pass): SlotOrder[] {
  return pass.units.flatMap(({ slots }) => slots);
}

function builtIn(pass: Pass, mode: BuildOrder["mode"]): GenerationId[] {
  return slotsOf(pass).flatMap(({ slot, build }) => (build?.mode === mode ? idOf(slot, build.number) : []));
}

/** What a forward pass got done, whether or not it failed. */
function achieved(before: Progress, pass: Pass, outcome: Outcome, after: State): Partial<Progress> {
  const verified = { ...before.verified };
  for (const { slot, build, commits, trial } of slotsOf(pass)) {
    if (build && find(after, slot, build.number)?.seal) {
      const opened = outcome.committed || recordOf(after, slot)?.switching?.to === build.number;
      if (build.mode === "create" || (opened && build.mode !== "same")) verified[slot] = build.number;
    }
    // A unit that carried one stage of a trial was built for that stage alone.
    if (outcome.committed && !commits && trial === undefined) delete verified[slot];
  }
  if (!outcome.committed) return { verified, repeating: true };
  const moves = { ...before.moves };
  for (const { name, confirm } of pass.units) if (confirm) moves[name] = (own(moves, name) ?? 0) + 1;
  const applied = outcome.failures.length === 0 && !outcome.again;
  return { verified, moves, applied, repeating: false, candidatesStale: pass.remove.length > 0 };
}

function afterFailedSettle(progress: Progress, pass: Pass, committed: boolean, failures: Failure[]): Progress {
  const giveUp = (purpose: Pass["purpose"]): Progress => ({ ...progress, gaveUp: [...progress.gaveUp, purpose] });
  // While a reader may be somewhere that the state does not show, no way back can be trusted.
  if (pass.purpose === "finish" && progress.doubt) return failed(giveUp("back"), failures);
  if (pass.purpose === "finish") {
    const unfit = among(failures, "verify").flatMap(({ subject }) => subject ?? []);
    return { ...progress, replan: unfit.length > 0, rejected: [...progress.rejected, ...unfit] };
  }
  // Going back or tidying up before a deployment is a courtesy: the forward pass puts the same things right.
  if (pass.purpose === "back" && progress.failures.length === 0) return { ...progress, skipRollback: true };
  if (pass.purpose === "tidy" && progress.failures.length === 0) return giveUp("tidy");
  return failed(giveUp(committed ? "tidy" : pass.purpose), failures);
}

/** The candidates that were being switched to, and that the failures count against. */
function blame(unit: UnitOrder, failures: Failure[], after: State): GenerationId[] {
  return unit.slots.flatMap(({ slot, serve, trial, switches }) => {
    const number = trial ?? serve;
    const record = recordOf(after, slot);
    if (!switches || number === undefined || number === record?.live || record?.switching?.to !== number) return [];
    const id = idOf(slot, number);
    const hasPast = record.live !== undefined || record.member !== undefined;
    const accuses = ({ subject, phase }: Failure): boolean =>
      subject === id || subject === unit.name || (hasPast && phase === "switch");
    return failures.some(accuses) ? [id] : [];
  });
}
