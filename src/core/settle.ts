// Settle passes: they build nothing, move readers between generations that exist, and remove generations.
import type { Pass, SlotOrder } from "./pass";
import type { Ledger } from "./records";
import {
  find,
  type Generation,
  type GenerationId,
  mayBeServing,
  recordOf,
  type State,
  slotsOf,
  unitsOf,
  withUsed,
} from "./state";

export interface Settlement {
  purpose: Pass["purpose"];
  ledger: Ledger;
  /** By slot: where its readers go. */
  switches: Map<string, Pick<SlotOrder, "serve" | "commits" | "recheck" | "build">>;
  /** Asked only of generations that will not be serving. */
  unwanted: (generation: Generation) => boolean;
  clusters: string[];
  skipRetire: GenerationId[];
}

export function settlePass(
  state: State,
  { purpose, ledger, switches, unwanted, clusters, skipRetire }: Settlement,
): Pass {
  const serving = (generation: Generation): boolean => {
    const order = switches.get(generation.slot);
    return order?.commits ? order.serve === generation.number : mayBeServing(state, generation);
  };
  const staying = state.generations.filter((generation) => serving(generation) || !unwanted(generation));
  const built = (generation: Generation): boolean => switches.get(generation.slot)?.build?.number === generation.number;
  const held = withUsed(
    state,
    staying.filter((generation) => !built(generation)),
  );
  const units = unitsOf(state).map((name) => ({
    name,
    confirm: false,
    cluster: clusters.includes(name),
    slots: slotsOf(state, name).map((slot): SlotOrder => {
      const record = recordOf(state, slot);
      const place = { slot, unit: name, member: record?.member };
      const order = switches.get(slot);
      if (order) return { ...place, ...order, switches: true, activate: order.commits && !order.build };
      // Where a switch is open and stays so, its readers are shown what they were last shown.
      const shown = record?.switching?.exposed.at(-1) ?? record?.live;
      return {
        ...place,
        serve: find(state, slot, shown)?.seal ? shown : undefined,
        switches: false,
        activate: false,
        commits: false,
      };
    }),
  }));
  const others = state.generations.filter((generation) => !built(generation)).map(({ id }) => id);
  return {
    kind: "settle",
    purpose,
    ledger,
    units,
    hold: others.filter((id) => held.has(id)),
    remove: others.filter((id) => !held.has(id)),
    skipRetire,
  };
}
