// Makes switches final in the ledger, once they are confirmed and the cloud has shown that the readers have moved.
import { commit, mark } from "./ledger";
import { type Moved, type SlotOrder, slotOrders } from "./pass";
import type { Ledger } from "./records";
import { type GenerationId, isIntact, liveIn, type State } from "./state";

export function concluded(state: State, moved: Moved): Ledger {
  const ledger = { ...state.ledger, confirmed: { ...state.ledger.confirmed, ...moved.confirmed } };
  return slotOrders(moved)
    .filter(({ switches, commits }) => switches && commits)
    .reduce((before, order) => conclude(before, state, order, moved.down), ledger);
}

function conclude(before: Ledger, state: State, order: SlotOrder, down: GenerationId[]): Ledger {
  const { slot, serve, keepUntil, build, heals } = order;
  const old = liveIn(state, slot);
  // A generation that has lost a resource is no way back, so the one that was kept before it stays.
  const isLost = old?.lost !== undefined;
  const ledger = commit(
    before,
    slot,
    serve,
    isIntact(state, old) ? keepUntil : undefined,
    isLost && keepUntil !== undefined,
  );
  if (build?.mode === "update")
    return mark(ledger, slot, build.number, {
      updating: undefined,
      resealed: undefined,
      outdated: undefined,
      lost: undefined,
    });
  const dead = old !== undefined && old.number !== serve && (heals || down.includes(old.id));
  return dead ? mark(ledger, slot, old.number, { dead }) : ledger;
}
