import { followed } from "./forward";
import type { Goal, UnitGoal } from "./goal";
import { isLeftPaused } from "./hand-over";
import { dataOf } from "./holders";
import { mark } from "./ledger";
import { type Pass, slotOrders } from "./pass";
import { isHalted, mustStay, type Progress } from "./progress";
import { awaitsPromotion } from "./promotion";
import { lastShown, type Switch, settlePass } from "./settle";
import {
  find,
  type Generation,
  type GenerationId,
  idOf,
  isIntact,
  liveIn,
  marksOf,
  recordOf,
  type State,
  slotsOf,
  stateOf,
} from "./state";

/** Reads the readers and the generations of every open switch. If it is `optional`, the run can do without. */
export interface Refresh {
  kind: "refresh";
  optional: boolean;
}

export function withRejected(state: State, rejected: GenerationId[]): State {
  const ledger = state.generations
    .filter(({ id }) => rejected.includes(id))
    // A live generation that is rejected is built again, and no failed check may do that to one that holds data.
    .filter((generation) => liveIn(state, generation.slot) !== generation || !dataOf(state, generation))
    .reduce((marked, { slot, number }) => mark(marked, slot, number, { rejected: true }), state.ledger);
  return { ...state, ledger };
}

/** Readers that an earlier run left on a rejected generation, or with nothing at work, do not wait there for a build. */
export function retreat(goal: Goal, state: State): Pass | undefined {
  const isOnTrial = ({ slots }: UnitGoal): boolean =>
    slots.some(({ slot, matches }) => {
      const trial = find(state, slot, lastShown(state, slot).trial);
      return trial && trial.number === matches && awaitsPromotion(state, trial);
    });
  const resting = goal.units.filter(isOnTrial).flatMap(({ linked }) => linked);
  const units = goal.units.filter(({ name }) => !resting.includes(name) && !goal.aside?.units.includes(name));
  const switches = waysBack(units, state);
  const willWait = (slot: string): boolean =>
    units.some(
      ({ name, waits, moves }) => name === recordOf(state, slot)?.unit && waits && moves.every(({ stage }) => stage),
    );
  const isOnRejected = (slot: string): boolean => {
    const { live, switching, marks } = recordOf(state, slot) ?? {};
    const shown = switching?.shown?.trial ?? switching?.shown?.serve;
    return shown !== undefined && shown !== live && marks?.[shown]?.rejected === true;
  };
  const isStopped = (slot: string): boolean =>
    isLeftPaused(state, slot) && !goal.assumeStopped?.includes(liveIn(state, slot)?.id ?? "");
  if (![...switches.keys()].some((slot) => isOnRejected(slot) || isStopped(slot) || willWait(slot))) return undefined;
  // A generation that was stopped is checked by the move that follows, and starting it again cannot wait.
  for (const [slot, order] of switches)
    order.recheck = order.build === undefined && !recordOf(state, slot)?.switching?.paused;
  return settlePass(state, { purpose: "back", switches, skipRetire: [] });
}

function canGoBack(state: State, unit: UnitGoal, slot: string): boolean {
  const live = liveIn(state, slot);
  if (unit.onFailure === "stop" || !recordOf(state, slot)?.switching) return false;
  if (live) return isIntact(state, live);
  // A unit's first generation goes back if it took readers over from something else.
  const hadReaders = Object.values(state.ledger.readers ?? {}).some(
    ({ units, inputs }) => inputs && units.includes(unit.name),
  );
  return hadReaders || (unit.members !== undefined && slotsOf(state, unit.name).some((other) => liveIn(state, other)));
}

/** Every open switch of these units that can be undone. */
function waysBack(units: UnitGoal[], state: State): Map<string, Switch> {
  const switches = new Map<string, Switch>();
  const returning = new Set<string>();
  for (const unit of units) {
    for (const slot of slotsOf(state, unit.name).filter((slot) => canGoBack(state, unit, slot))) {
      switches.set(slot, { serve: liveIn(state, slot)?.number, commits: true });
      returning.add(unit.name);
    }
  }
  // A unit that is updated in place is a reader too, and only its own steps can move it back.
  for (const unit of units.filter((unit) => followed(unit).some((name) => returning.has(name)))) {
    const live = liveIn(state, unit.name);
    if (live && !live.lost && marksOf(state, live).updating) switches.set(unit.name, following(live));
  }
  return switches;
}

export function following({ number }: Generation): Switch {
  return { serve: number, commits: true, build: { number, mode: "update", reason: "changed", why: "going back" } };
}

/** The pass that makes a way back final. The generations that were gone back to are checked before anything is removed. */
export function withConclusion(tidy: Pass, { switch: proven, failures }: Progress): Pass {
  if (proven?.moved.purpose !== "back" || failures.length === 0) return tidy;
  const returned = slotOrders(proven.moved).filter(
    ({ slot, restores, build }) => restores && !build && proven.moved.exposed.includes(slot),
  );
  return { ...tidy, check: returned.flatMap(({ slot, serve }) => (serve === undefined ? [] : idOf(slot, serve))) };
}

/** After a failure: the readers of the halted units go back, and then what was blamed is removed. */
export function unwind(goal: Goal, state: State, progress: Progress): Pass | Refresh | undefined {
  const { gaveUp, switch: proven } = progress;
  const { skipRetire } = goal;
  const isStranded = gaveUp.includes("back");
  const halted = goal.units.filter(({ name }) => isHalted(progress, name));
  const switches = isStranded ? new Map() : waysBack(halted, state);
  // The generation to go back to may have been lost meanwhile, or have another address.
  if (switches.size > 0 && progress.readers !== "fresh" && !progress.swept) return { kind: "refresh", optional: true };
  if (switches.size > 0 && proven?.moved.purpose !== "back")
    return settlePass(state, { purpose: "back", switches, skipRetire });

  // While readers may be anywhere, nothing of the units that share their fate is deleted.
  const isOpen = (unit: string | undefined): boolean => {
    const { linked = [] } = goal.units.find(({ name }) => name === unit) ?? {};
    return linked
      .flatMap((name) => slotsOf(state, name))
      .some((slot) => {
        const { unit = slot, switching } = recordOf(state, slot) ?? {};
        const isServing = slotsOf(state, unit).some((each) => liveIn(state, each));
        const live = liveIn(state, slot);
        if (!live) return isServing && switching?.shown && switching.exposed.length > 0;
        return switching && (switching.shown || switching.paused || marksOf(state, live).retiring);
      });
  };
  const unwanted = (generation: Generation): boolean => {
    const marks = marksOf(state, generation);
    const record = recordOf(state, generation.slot);
    if (
      isStranded ||
      record?.switching ||
      isOpen(record?.unit) ||
      mustStay(state, progress, generation, goal.deleteData) ||
      !isHalted(progress, record?.unit)
    )
      return false;
    // A reader that was replaced by hand is no longer in the stack, and could be on it.
    const addsReaders = goal.units.some((unit) => unit.addsReaders);
    const mayBeRead = marks.served && (addsReaders || gaveUp.includes("look"));
    if (stateOf(state, generation) !== "tainted") return marks.retiring === true && !mayBeRead;
    if (mayBeRead && !progress.created.includes(generation.id)) return false;
    // One that only failed its own steps stays for a look. One that served or joined a cluster must not.
    return !goal.keepFailed && (marks.rejected === true || marks.served === true || marks.joined !== undefined);
  };
  const tidy = withConclusion(settlePass(state, { purpose: "tidy", unwanted, skipRetire }), progress);
  const blocked = gaveUp.includes("tidy") || progress.failures.some(({ phase }) => phase === "delete");
  const isUnsaved =
    proven !== undefined && (proven.moved.purpose === "back" || progress.halted === "all" || isStranded);
  return (tidy.remove.length > 0 || isUnsaved) && !blocked ? tidy : undefined;
}
