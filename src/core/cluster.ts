// The parts of a pass that only fleets have: health checks, and joining a cluster.
import { own } from "./data";
import { mark } from "./ledger";
import type { Failure, UnitOrder } from "./pass";
import type { BuildStatus, PassState } from "./pass-driver";
import type { Served } from "./served";
import { idOf, liveIn } from "./state";

/** The members that were live when the pass began. */
function liveMembers(run: PassState, unit: UnitOrder): Served[] {
  return unit.slots.flatMap(({ slot }) => {
    const live = liveIn(run.state, slot);
    return live?.seal ? [run.served({ slot }, live.number)] : [];
  });
}

/** The members that serve once the pass has switched. */
export function servingMembers(run: PassState, unit: UnitOrder): Served[] {
  return unit.slots.flatMap((order) => (order.serve === undefined ? [] : [run.served(order, order.serve)]));
}

/**
 * `before`: enough members are healthy without those that the pass takes out.
 * `switched` (before the old ones leave) and `after`: enough are healthy, and none has become unhealthy.
 */
export async function checkHealth(
  run: PassState,
  unit: UnitOrder,
  moment: "before" | "switched" | "after",
): Promise<Failure[]> {
  if (!unit.health) return [];
  const { minimum, leaving } = unit.health;
  const members = moment === "before" ? liveMembers(run, unit) : servingMembers(run, unit);
  const verdicts = await Promise.all(
    members.map(
      (member) => !run.isLost(member.id) && run.driver.healthy(member, moment !== "before" && !run.down.has(member.id)),
    ),
  );
  const down = members.filter((_, index) => !verdicts[index]).map(({ id }) => id);
  const up = members.filter(({ id }) => !down.includes(id)).map(({ id }) => id);
  const fail = (message: string): Failure[] => [
    {
      phase: "health",
      subject: unit.name,
      message: down.length > 0 ? `${message} Not healthy: ${down.join(", ")}.` : message,
      fix:
        down.length > 0
          ? `Repair what is down, or rebuild it: changeover replace ${down.map((id) => `'${id.replace(/ \d+$/, "")}'`).join(" ")}`
          : "Use a smaller batch or a lower minHealthy.",
    },
  ];
  if (moment !== "before") {
    const worse = down.some((id) => !run.down.has(id));
    return worse ? fail(`${unit.name} has ${up.length} healthy members after the change.`) : [];
  }
  for (const id of down) run.down.add(id);
  const left = up.filter((id) => !leaving.some((slot) => liveIn(run.state, slot)?.id === id));
  // Replacing only dead members loses nothing, but a cluster below its minimum cannot safely change its membership.
  const harmless = left.length === up.length && !unit.cluster;
  if (left.length >= minimum || harmless) return [];
  return fail(
    `Changing ${leaving.join(", ")} would leave ${left.length} healthy of the ${minimum} that ${unit.name} needs.`,
  );
}

/**
 * Lets one provisioned member join, or all of them bootstrap if the cluster has no members.
 * One joins at a time, and is verified before the next. Returns nothing if no member is waiting.
 */
export async function joinNext(run: PassState, builds: Record<string, BuildStatus>): Promise<Failure[] | undefined> {
  for (const unit of run.pass.units.filter(({ cluster }) => cluster)) {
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
    const peers = known.filter(({ id }) => !run.isLost(id));
    if (known.length === 0 && waiting.length < building.length) continue;
    const batch = known.length === 0 ? waiting : waiting.slice(0, 1);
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
        : run.driver.membership("join", member, peers),
    );
    return (await Promise.all(joining)).flat();
  }
  return undefined;
}
