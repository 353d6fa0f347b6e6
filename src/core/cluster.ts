// A fleet's members during a pass, and how new ones join a cluster.
import { own } from "./data";
import { mark } from "./ledger";
import type { Failure, UnitOrder } from "./pass";
import type { BuildStatus, PassState } from "./pass-driver";
import type { Served } from "./served";
import { idOf, liveIn } from "./state";

/** The members that were live when the pass began. */
export function liveMembers(run: PassState, unit: UnitOrder): Served[] {
  return unit.slots.flatMap(({ slot }) => {
    const live = liveIn(run.state, slot);
    // A `destroy` that was cut short may have deleted the seal of a member that is still in its cluster.
    return live && (live.seal || run.marks(slot, live.number).joined !== undefined)
      ? [run.served({ slot }, live.number)]
      : [];
  });
}

/** The members that serve once the pass has switched. */
export function servingMembers(run: PassState, unit: UnitOrder): Served[] {
  return unit.slots.flatMap((order) => (order.serve === undefined ? [] : [run.served(order, order.serve)]));
}

/**
 * A dead member that is being healed leaves just before its successor joins: one more member would raise the quorum.
 * It is marked first, so that a later run replaces it even if it answers again.
 */
async function evict(run: PassState, unit: UnitOrder, slot: string, peers: Served[]): Promise<Failure[]> {
  const old = liveIn(run.state, slot);
  const member = peers.find(({ id }) => id === old?.id);
  const others = peers.filter((peer) => peer !== member);
  if (!old || !member || others.length === 0 || !unit.slots.find((order) => order.slot === slot)?.heals) return [];
  if (!run.marks(slot, old.number).rejected && (await run.health(member, false)) !== "dead") return [];
  await run.store(mark(run.ledger, slot, old.number, { rejected: true }));
  const failures = await run.driver.membership("leave", member, others);
  if (failures.length === 0) run.evicted.add(old.id);
  // The member is not being deleted yet, so it is the successor's join that has failed.
  return failures.map((failure) => ({ ...failure, phase: "join" }));
}

/**
 * Lets one provisioned member join, or all of them bootstrap if the cluster has no members.
 * One joins at a time, and is verified before the next. Returns nothing if no member is waiting.
 */
export async function joinNext(
  run: PassState,
  units: UnitOrder[],
  builds: Record<string, BuildStatus>,
): Promise<Failure[] | undefined> {
  for (const unit of units.filter(({ cluster }) => cluster)) {
    const building = unit.slots.flatMap((order) =>
      order.build ? [{ slot: order.slot, number: order.build.number }] : [],
    );
    const waiting = building.filter(({ slot }) => own(builds, slot)?.phase === "joining");
    if (waiting.length === 0) continue;
    const fresh = unit.slots.flatMap((order) => {
      const number = order.trial ?? order.serve;
      const settled = order.build && order.build.mode !== "replay" ? run.isSealed(order.slot) : true;
      return number !== undefined && settled && idOf(order.slot, number) !== liveIn(run.state, order.slot)?.id
        ? [run.served(order, number)]
        : [];
    });
    const known = [...liveMembers(run, unit), ...fresh];
    const peers = (): Served[] => known.filter(({ id }) => !run.isLost(id) && !run.evicted.has(id));
    if (known.length === 0 && waiting.length < building.length) continue;
    const batch = known.length === 0 ? waiting : waiting.slice(0, 1);
    const refused = batch[0] ? await evict(run, unit, batch[0].slot, peers()) : [];
    if (refused.length > 0) return refused;
    await run.store(
      batch.reduce(
        (ledger, { slot, number }) => mark(ledger, slot, number, { joined: own(builds, slot)?.outputs ?? null }),
        run.ledger,
      ),
    );
    const members = batch.map(({ slot, number }) => run.served({ slot }, number));
    const joining = members.map((member) =>
      known.length === 0
        ? run.driver.membership("bootstrap", member, members)
        : run.driver.membership("join", member, peers()),
    );
    return (await Promise.all(joining)).flat();
  }
  return undefined;
}
