// What a run remembers between passes. A crash loses it, and nothing that safety needs is only here.
import { own } from "./data";
import type { Failure, Outcome, Pass, Phase } from "./pass";
import { find, type GenerationId, idOf, recordOf, type State } from "./state";

export const switchTries = 3;

export interface Progress {
  /** How many of each unit's moves are finished. */
  moves: Record<string, number>;
  /** By slot: the generation that this run has verified. */
  verified: Record<string, number>;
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
  /** A generation that the plan relied on failed its checks. */
  replan: boolean;
  /** Settle passes that failed, and are not tried again. */
  gaveUp: Pass["purpose"][];
}

export function freshProgress(): Progress {
  return {
    moves: {},
    verified: {},
    applied: false,
    candidatesStale: false,
    failures: [],
    stuck: [],
    rejected: [],
    tries: 0,
    stale: false,
    doubt: false,
    replan: false,
    gaveUp: [],
  };
}

/** Folds a finished pass into the run's progress. `after` is the state that the pass left. */
export function advance(progress: Progress, pass: Pass, outcome: Outcome, after: State): Progress {
  const among = (...phases: Phase[]): Failure[] => outcome.failures.filter(({ phase }) => phases.includes(phase));
  const stuck = among("retire", "leave");
  const failures = outcome.failures.filter((failure) => !stuck.includes(failure));
  const next: Progress = { ...progress, stuck: [...progress.stuck, ...stuck] };
  const fail = (): Progress => ({ ...next, failures: [...progress.failures, ...failures] });
  if (among("interrupted").length > 0) return fail();

  if (pass.kind === "settle") {
    if (pass.purpose === "finish") next.doubt = outcome.again === true;
    next.stale = among("switch").length > 0;
    if (failures.length === 0) return next;
    if (next.stale && progress.tries + 1 < switchTries) return { ...next, tries: progress.tries + 1 };
    next.tries = 0;
    next.gaveUp = [...progress.gaveUp, outcome.committed ? "tidy" : pass.purpose];
    // Tidying up before a deployment is a courtesy: the forward pass removes the same things.
    const optional = progress.failures.length === 0 && (pass.purpose === "tidy" || pass.purpose === "finish");
    return optional ? next : fail();
  }

  const slots = pass.units.flatMap((unit) => unit.slots);
  const failed = new Set(failures.map(({ subject }) => subject));
  const opened = (slot: string, number: number): boolean =>
    outcome.committed || recordOf(after, slot)?.switching?.to === number;
  next.verified = { ...progress.verified };
  for (const { slot, build } of slots) {
    if (!build || !find(after, slot, build.number)?.seal || failed.has(idOf(slot, build.number))) continue;
    if (build.mode === "create" || opened(slot, build.number)) next.verified[slot] = build.number;
  }
  if (outcome.committed) {
    const moved = pass.units
      .filter((unit) => unit.confirm)
      .map(({ name }) => [name, (own(progress.moves, name) ?? 0) + 1]);
    next.moves = { ...progress.moves, ...Object.fromEntries(moved) };
    next.tries = 0;
    next.applied = outcome.failures.length === 0 && !outcome.again;
    next.candidatesStale = pass.remove.length > 0;
  }
  if (failures.length === 0) return next;

  const resumed = slots.flatMap(({ slot, build }) => (build?.mode === "resume" ? [idOf(slot, build.number)] : []));
  if (failures.every(({ phase, subject }) => phase === "verify" && resumed.includes(subject ?? ""))) {
    return { ...next, replan: true, rejected: [...progress.rejected, ...failures.map(({ subject }) => subject ?? "")] };
  }

  // The engine stops at the first resource that fails, and that may be in the middle of any reader's update.
  next.stale = among("switch", "create", "resource").length > 0;
  if (among("switch").length === failures.length && progress.tries + 1 < switchTries)
    return { ...next, tries: progress.tries + 1 };
  next.tries = 0;
  const blamed = pass.units.flatMap((unit) =>
    unit.slots.flatMap(({ slot, serve, trial, switches }) => {
      const number = trial ?? serve;
      const record = recordOf(after, slot);
      if (!switches || number === undefined || number === record?.live || record?.switching?.to !== number) return [];
      const hasPast = record.live !== undefined || record.member !== undefined;
      const guilty = failed.has(idOf(slot, number)) || failed.has(unit.name) || (hasPast && among("switch").length > 0);
      return guilty ? [idOf(slot, number)] : [];
    }),
  );
  next.rejected = [...progress.rejected, ...blamed];
  return fail();
}
