// A plan of the whole program, narrowed to what a run that stops short of it will do.
import { isPartial } from "../forward";
import type { Goal } from "../goal";
import type { Plan, ResourceChange, UnitChange } from "../plan";
import { awaitsPromotion } from "../promotion";
import { stagesOf } from "../roll";
import { find, recordOf, slotOf } from "../state";
import type { Preview } from "./request";
import { switchesIn } from "./stops";

export function narrowed(plan: Plan, goal: Goal, { state, readers }: Preview): Plan {
  const retried = state.generations.filter(({ id, seal }) => !seal && goal.named?.includes(id)).map(({ slot }) => slot);
  const retrying = plan.units.map(
    (change): UnitChange =>
      retried.includes(slotOf(change.unit, change.member)) ? { ...change, action: "retry" } : change,
  );
  const stages = goal.units.flatMap((unit) => stagesOf(state, unit));
  if (!isPartial(goal)) return { ...plan, units: retrying, stages };

  const goalOf = (name: string | undefined): Goal["units"][number] | undefined =>
    goal.units.find((unit) => unit.name === name);
  const isAside = (name: string | undefined): boolean =>
    goal.only !== undefined || goal.aside?.units.includes(name ?? "") === true;
  const units = retrying.flatMap((change): UnitChange[] => {
    const { unit, member, action, from } = change;
    if (isAside(unit) || (goal.aside && !goalOf(unit)))
      return from === undefined ? [] : [{ unit, member, action: "same", from, to: from, why: [] }];
    const { waits, moves = [] } = goalOf(unit) ?? {};
    const slot = slotOf(unit, member);
    if (action === "same" || (goalOf(unit) && !waits)) return [change];
    const isMoved = moves.some(({ replace, update, withdraw }) => [...replace, ...update, ...withdraw].includes(slot));
    return [{ ...change, waits: waits?.slots.includes(slot) ? "candidate" : isMoved ? undefined : "later" }];
  });

  const reads = (urn: string, names: string[]): boolean => names.some((name) => readers.get(name)?.has(urn));
  const resting = goal.units.filter(({ waits, moves }) => waits && !switchesIn(moves)).map(({ name }) => name);
  const resources = plan.resources.flatMap((change): ResourceChange[] => {
    const { urn, action, uncertain } = change;
    if (goal.only) return goal.only.includes(urn) ? [change] : [];
    const isDeferred = action === "delete" && !uncertain;
    if (goal.aside && (isDeferred || goal.aside.resources.includes(urn) || reads(urn, goal.aside.units))) return [];
    return [isDeferred || reads(urn, resting) ? { ...change, waits: true } : change];
  });

  const unitOf = (id: string): string | undefined =>
    recordOf(state, state.generations.find((each) => each.id === id)?.slot ?? "")?.unit;
  // A kept generation gives way only to the one that the promotion replaces.
  const cleanup = plan.cleanup.filter(({ generation }) => !isAside(unitOf(generation)));
  const startsWaiting = ({ unit, member, to, waits }: UnitChange): boolean => {
    const candidate = find(state, slotOf(unit, member), to);
    return waits === "candidate" && !(candidate && awaitsPromotion(state, candidate));
  };
  const hasChanges =
    units.some((change) => (change.action !== "same" && !change.waits) || startsWaiting(change)) ||
    goal.units.some(({ moves }) => moves.length > 0) ||
    resources.some(({ waits }) => !waits) ||
    cleanup.some((each) => each.state !== "kept");
  const pauses = plan.pauses?.filter((slot) =>
    units.some((each) => slotOf(each.unit, each.member) === slot && each.action !== "same" && !each.waits),
  );
  return { ...plan, units, stages, resources, cleanup, pauses, hasChanges };
}
