import { own } from "./data";
import { following, withConclusion, withRejected } from "./going-back";
import { markUpdates } from "./in-place";
import type { Pass } from "./pass";
import { mustStay, type Progress } from "./progress";
import { type Switch, settlePass } from "./settle";
import {
  type Generation,
  type GenerationId,
  idOf,
  isIntact,
  liveIn,
  openSlots,
  previousIn,
  recordOf,
  type State,
  slotsOf,
  stateOf,
} from "./state";

export interface Rollback {
  kind: "rollback";
  /** By slot: the generation to return to. 0 is none, for a slot that has only a candidate. */
  slots: Record<string, number>;
  /** By fleet: how many members return at a time. Without an entry, all do. */
  batches?: Record<string, number>;
  /** Units that read those slots, and are updated in place. */
  followers?: string[];
  /** The generations that the plan shows readers leaving. No other is removed. */
  leaving?: GenerationId[];
  /** No reader moves: `leaving` are candidates that never served. */
  discards?: boolean | undefined;
  keepFailed: boolean;
  /** See `Goal.deleteData`. */
  deleteData: string[];
  skipRetire: GenerationId[];
  assumeStopped?: GenerationId[] | undefined;
}

/** For each slot of a unit, the generation that `rollback` returns to: the live one if a switch is open, else the kept one. */
export function rollbackTargets(state: State, unit: string): Record<string, number> {
  const targets = slotsOf(state, unit).flatMap((slot) => {
    const switching = recordOf(state, slot)?.switching;
    const previous = previousIn(state, slot);
    const target = switching && (!previous || switching.to !== previous.number) ? liveIn(state, slot) : previous;
    return isIntact(state, target) ? [[slot, target.number] as const] : [];
  });
  return Object.fromEntries(targets);
}

/** The generations that readers leave when these slots return to these numbers. */
export function leftByRollback(state: State, slots: Record<string, number>): GenerationId[] {
  return Object.entries(slots).map(([slot, to]) => {
    const { live, switching } = recordOf(state, slot) ?? {};
    return idOf(slot, switching?.exposed.findLast((number) => number !== to) ?? live ?? 0);
  });
}

/**
 * The slots that return in the next pass. A balancer may use a member only after checks of its own, so a fleet returns in
 * batches, and each is made final before the next. What is lost or in an open switch cannot wait.
 */
function dueNow({ slots, batches }: Rollback, state: State, progress: Progress): string[] {
  if (progress.switch) return [];
  const left = Object.keys(slots).filter((slot) => {
    const { live, switching } = recordOf(state, slot) ?? {};
    return live !== slots[slot] || switching;
  });
  const unitOf = (slot: string): string => recordOf(state, slot)?.unit ?? slot;
  const isUrgent = (slot: string): boolean => Boolean(recordOf(state, slot)?.switching || liveIn(state, slot)?.lost);
  return [...new Set(left.map(unitOf))].flatMap((unit) => {
    const members = left.filter((slot) => unitOf(slot) === unit);
    return members.some(isUrgent) ? members.filter(isUrgent) : members.slice(0, own(batches, unit));
  });
}

export function nextOfRollback(intent: Rollback, state: State, progress: Progress): Pass | undefined {
  const failed = progress.failures.length > 0;
  const switches = new Map<string, Switch>();
  const due = failed || intent.discards ? [] : dueNow(intent, state, progress);
  for (const [slot, number] of Object.entries(intent.slots)) {
    const { live, switching } = recordOf(state, slot) ?? {};
    if (due.includes(slot)) switches.set(slot, { serve: number, commits: true, recheck: true });
    if (
      failed &&
      live !== number &&
      switching?.to === number &&
      (live === undefined || isIntact(state, liveIn(state, slot)))
    )
      switches.set(slot, { serve: live, commits: true });
  }
  // Members that the open switch was adding go out again with it.
  const undoing = [...switches].flatMap(([slot, { serve }]) =>
    !failed && serve === recordOf(state, slot)?.live ? slot : [],
  );
  for (const slot of undoing.flatMap((each) => slotsOf(state, recordOf(state, each)?.unit ?? each)))
    if (recordOf(state, slot)?.switching && !liveIn(state, slot))
      switches.set(slot, { serve: undefined, commits: true });
  const followers = switches.size > 0 ? (intent.followers ?? []).flatMap((slot) => liveIn(state, slot) ?? []) : [];
  for (const live of followers) switches.set(live.slot, following(live));
  const unwanted = (generation: Generation): boolean => {
    const isLater = generation.number > (own(intent.slots, generation.slot) ?? generation.number);
    return (
      isLater &&
      intent.leaving?.includes(generation.id) !== false &&
      !failed &&
      !intent.keepFailed &&
      !mustStay(state, progress, generation, intent.deleteData)
    );
  };
  const purpose = switches.size === 0 ? "tidy" : failed ? "back" : "rollback";
  // Candidates are given up too, so that no later run resumes one.
  const waiting = state.generations.filter(
    (other) => Object.hasOwn(intent.slots, other.slot) && stateOf(state, other) === "verified",
  );
  const abandoned = withRejected(
    state,
    waiting.map(({ id }) => id),
  );
  const pass = withConclusion(
    settlePass(abandoned, { purpose, switches, unwanted, skipRetire: intent.skipRetire }),
    progress,
  );
  // One that holds data stays, and must still stop waiting.
  const discarded = intent.discards && !failed ? waiting : [];
  if (
    progress.gaveUp.includes(purpose) ||
    (switches.size + pass.remove.length + discarded.length === 0 && !progress.switch)
  )
    return undefined;
  const writesOutputs = switches.size === 0 && !failed && openSlots(state).length === 0;
  return { ...pass, writesOutputs, ledger: markUpdates(pass.ledger, pass.units, { updating: true }) };
}
