// Makes switches final in the ledger, once they are confirmed and the cloud has shown that the readers have moved.
import { commit, mark } from "./ledger";
import { type Moved, type SlotOrder, slotOrders } from "./pass";
import type { Ledger } from "./records";
import { type GenerationId, isIntact, liveIn, marksOf, type State } from "./state";

export function concluded(state: State, moved: Moved): Ledger {
  const ledger = { ...state.ledger, confirmed: { ...state.ledger.confirmed, ...moved.confirmed } };
  return slotOrders(moved)
    .filter(({ switches, commits }) => switches && commits)
    .reduce((before, order) => conclude(before, state, order, moved.down), ledger);
}

function conclude(before: Ledger, state: State, order: SlotOrder, down: GenerationId[]): Ledger {
  const { slot, serve, keepUntil, build, heals, hasWayBack } = order;
  const old = liveIn(state, slot);
  const dead = old !== undefined && old.number !== serve && (heals || down.includes(old.id));
  // A generation that has lost a resource is no way back, nor is a dead one beside another. The one kept before it stays.
  const isUnfit = old?.lost !== undefined || (dead && hasWayBack === true);
  let ledger = commit(
    before,
    slot,
    serve,
    isIntact(state, old) && !isUnfit ? keepUntil : undefined,
    isUnfit && keepUntil !== undefined,
  );
  // It had begun to retire, and has been put back to work.
  if (old && old.number === serve && marksOf(state, old).retiring)
    ledger = mark(ledger, slot, serve, { retiring: undefined, retired: undefined });
  if (build?.mode === "update")
    return mark(ledger, slot, build.number, {
      updating: undefined,
      resealed: undefined,
      outdated: undefined,
      lost: undefined,
    });
  return dead ? mark(ledger, slot, old.number, { dead }) : ledger;
}
