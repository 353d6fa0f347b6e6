// The preview: compares the program with what is stored.
import {
  type Change,
  comparisons,
  movesFor,
  outdatedIn,
  type SlotGoal,
  type UnitGoal,
  withRenames,
} from "../../src/core/goal";
import { find, idOf, liveIn, marksOf, type State, slotOf, slotsOf } from "../../src/core/state";
import { otherName, type Program, type Spec, stagesFor } from "./program";
import { type Server, type Stack, sameServers } from "./stack";

/** What readers see of a unit in a preview: its servers, or the changing units that make them unknown. */
interface Preview {
  servers: Server[];
  changing: string[];
}

export function planUnits(stack: Stack, program: Program, stored: State): UnitGoal[] {
  const previews = new Map<string, Preview>();
  let state = stored;
  return program.map((spec) => {
    const formerSlots = slotsOf(state, spec.name).length === 0 ? slotsOf(state, otherName(spec)) : [];
    const places = (spec.members ?? [undefined]).map((member) => {
      const formerly = formerSlots.find((former) => former === slotOf(otherName(spec), member));
      return { slot: slotOf(spec.name, member), unit: spec.name, member, formerly };
    });
    state = withRenames(state, places);
    const upstream = previews.get(spec.reads ?? "") ?? { servers: [], changing: [] };
    const serverIn = (slot: string, number?: number) => stack.find(idOf(slot, number ?? 0), state.ledger);
    const isDown = (slot: string) => serverIn(slot, liveIn(state, slot)?.number)?.dead === true;

    const slots = places.map((place): SlotGoal => {
      const { slot } = place;
      const heals = spec.heal && isDown(slot);
      const matches = comparisons(state, slot).find((number) => {
        if (heals && number === liveIn(state, slot)?.number) return false;
        return isComparable(state, slot, number) && describes(spec, upstream, serverIn(slot, number));
      });
      if (matches !== undefined) return { matches, ...place };
      const reason = heals ? "unhealthy" : liveIn(state, slot) ? "changed" : "first";
      const change: Change = { reason, why: [reason], rebuild: heals, follows: upstream.changing };
      return { change, adopts: stack.unowned(spec.role) !== undefined, ...place };
    });

    const unhealthy = spec.minHealthy === undefined ? [] : slotsOf(state, spec.name).filter(isDown);
    const outdated = outdatedIn(state, slots, unhealthy).map(({ member }) => member ?? "");
    const moves = movesFor(state, spec, slots, stagesFor(spec, { outdated, size: slots.length }), unhealthy);
    const known = spec.members ? moves.length === 0 : slots[0]?.matches !== undefined;
    previews.set(spec.role, {
      servers: slots.flatMap(({ slot, matches }) => serverIn(slot, matches) ?? []),
      changing: known ? [] : [...upstream.changing, spec.name],
    });
    return { slots, moves, ...spec };
  });
}

function isComparable(state: State, slot: string, number: number) {
  const generation = find(state, slot, number);
  if (!generation) return false;
  const { updating, rejected } = marksOf(state, generation);
  return !updating && !rejected && (generation.seal !== undefined || generation.birth.adopted === true);
}

function describes(spec: Spec, upstream: Preview, server: Server | undefined) {
  if (!server?.exists || server.release !== spec.release) return false;
  return upstream.changing.length === 0 && sameServers(server.uses, upstream.servers);
}
