// Settle passes: they build nothing, move readers between generations that exist, and remove generations.
import type { Pass, SlotOrder, UnitOrder } from "./pass";
import type { Showing } from "./records";
import {
  find,
  type Generation,
  type GenerationId,
  marksOf,
  mayBeServing,
  recordOf,
  type State,
  slotsOf,
  unitsOf,
  withUsed,
} from "./state";

export type Switch = Showing & Pick<SlotOrder, "commits" | "recheck" | "build">;

export interface Settlement {
  purpose: Pass["purpose"];
  /** By slot: where its readers go. */
  switches?: Map<string, Switch>;
  /** Asked only of generations that will not be serving. */
  unwanted?: (generation: Generation) => boolean;
  skipRetire: GenerationId[];
}

export function settlePass(state: State, { purpose, switches = new Map(), unwanted, skipRetire }: Settlement): Pass {
  const serving = (generation: Generation): boolean => {
    const order = switches.get(generation.slot);
    return order?.commits ? order.serve === generation.number : mayBeServing(state, generation);
  };
  const others = state.generations.filter(({ slot, number }) => switches.get(slot)?.build?.number !== number);
  const staying = others.filter((generation) => serving(generation) || !unwanted?.(generation));
  const held = withUsed(others, staying);
  const ids = others.map(({ id }) => id);
  return {
    kind: "settle",
    purpose,
    ledger: state.ledger,
    units: unitsOf(state).map((name) => unitOrder(state, name, switches)),
    hold: ids.filter((id) => held.has(id)),
    remove: ids.filter((id) => !held.has(id)),
    skipRetire,
  };
}

function unitOrder(state: State, name: string, switches: Map<string, Switch>): UnitOrder {
  const names = slotsOf(state, name);
  const slots = names.map((slot): SlotOrder => {
    const record = recordOf(state, slot);
    const place = { slot, unit: name, member: record?.member };
    const order = switches.get(slot);
    if (!order) return { ...place, ...lastShown(state, slot), switches: false, activate: false, commits: false };
    const arrives = order.build === undefined || record?.switching !== undefined;
    return { ...place, ...order, switches: true, activate: order.commits && arrives };
  });
  const onTrial = slots.find(({ trial }) => trial !== undefined);
  return {
    name,
    slots,
    confirm: false,
    cluster: state.generations.some(
      (other) => names.includes(other.slot) && marksOf(state, other).joined !== undefined,
    ),
    percent: onTrial && recordOf(state, onTrial.slot)?.switching?.shown?.percent,
  };
}

/** Where a switch is open and stays so, its readers get what they last got. */
function lastShown(state: State, slot: string): Showing {
  const { live, switching } = recordOf(state, slot) ?? {};
  const { serve, trial } = switching?.shown ?? { serve: switching?.exposed.at(-1) ?? live };
  const ifSealed = (number?: number): number | undefined => (find(state, slot, number)?.seal ? number : undefined);
  return { serve: ifSealed(serve), trial: ifSealed(trial) };
}
