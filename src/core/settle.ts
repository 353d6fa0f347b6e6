// Settle passes: they build nothing, move readers between generations that exist, and remove generations.
import { mapValues } from "./data";
import type { Pass, SlotOrder, UnitOrder } from "./pass";
import type { Showing } from "./records";
import { missingField } from "./scope/guard";
import { fieldsBeyond, servedOf } from "./served";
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

export type Switch = Showing & Pick<SlotOrder, "commits" | "recheck" | "build" | "restores" | "drains">;

export interface Settlement {
  purpose: Pass["purpose"];
  /** By slot: where its readers go. */
  switches?: Map<string, Switch>;
  /** Asked only of generations that are not serving, and only in a pass with no switch. */
  unwanted?: (generation: Generation) => boolean;
  skipRetire: GenerationId[];
}

export function settlePass(state: State, { purpose, switches = new Map(), unwanted, skipRetire }: Settlement): Pass {
  const others = state.generations.filter(({ slot, number }) => switches.get(slot)?.build?.number !== number);
  const staying = others.filter(
    (generation) => switches.size > 0 || mayBeServing(state, generation) || !unwanted?.(generation),
  );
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
    const restores =
      order.restores ?? (order.commits && record?.switching !== undefined && order.serve === record.live);
    return {
      ...place,
      ...order,
      ...stopgapsFor(state, slot, order.serve, restores),
      restores,
      switches: true,
      activate: order.commits && arrives,
    };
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

/**
 * The program was written for the generation that readers are leaving. On the way back its values stand in for any
 * that are missing, since readers then get their former inputs. In a rollback, a reader that uses one is refused.
 */
function stopgapsFor(
  state: State,
  slot: string,
  serve: number | undefined,
  restores: boolean,
): Pick<SlotOrder, "standIn" | "padding"> {
  const { live, switching, member } = recordOf(state, slot) ?? {};
  const left = [...(switching?.exposed ?? []), switching?.to, live]
    .map((number) => find(state, slot, number))
    .findLast((each) => each?.seal && each.number !== serve);
  const arriving = find(state, slot, serve);
  if (!left || (arriving && arriving.number > left.number)) return {};
  if (!arriving) return restores && member === undefined ? { standIn: left.number } : {};
  const missing = fieldsBeyond(servedOf(state.ledger, arriving).outputs, servedOf(state.ledger, left).outputs);
  return { padding: restores && state.ledger.readers ? missing : mapValues(missing, () => missingField) };
}

/** Where a switch is open and stays so, its readers get what they last got. */
export function lastShown(state: State, slot: string): Showing {
  const { live, switching } = recordOf(state, slot) ?? {};
  const { serve, trial } = switching?.shown ?? { serve: switching?.exposed.at(-1) ?? live };
  const ifSealed = (number?: number): number | undefined => (find(state, slot, number)?.seal ? number : undefined);
  return { serve: ifSealed(serve), trial: ifSealed(trial) };
}
