// What a pass asks of servers' health before it takes any out, and what it makes of the three answers.
import { liveMembers, servingMembers } from "./cluster";
import { isLeftDrained } from "./goal";
import type { Failure, HealthOrder, Moved, Outcome, UnitOrder } from "./pass";
import type { PassState } from "./pass-driver";
import type { Timing } from "./records";
import type { Health, Served } from "./served";
import { type Generation, liveIn, marksOf, recordOf, slotOf, slotsOf } from "./state";

/** Two tries ride out a dropped packet. They get all the time that the step allows, since a slow check is not a failed one. */
export function probeTiming({ timeout }: Timing): Timing {
  return { timeout, retries: 1, interval: 500, stableFor: 0 };
}

interface Probed {
  id: string;
  slot: string;
  health: Health;
}

function probeAll(run: PassState, members: Served[], isPatient: (slot: string) => boolean): Promise<Probed[]> {
  return Promise.all(
    members.map(async (member) => {
      const slot = slotOf(member.unit, member.member);
      return { id: member.id, slot, health: await run.health(member, isPatient(slot)) };
    }),
  );
}

function only(health: Health, members: Probed[]): Probed[] {
  return members.filter((member) => member.health === health);
}

function idsOf(members: Probed[]): string {
  return members.map(({ id }) => id).join(", ");
}

function failure(unit: UnitOrder, message: string, members: Probed[]): Failure {
  const [dead, unknown] = [only("dead", members), only("unknown", members)];
  const slots = dead.map(({ slot }) => `'${slot}'`).join(" ");
  return {
    phase: "health",
    subject: unit.name,
    message: [
      message,
      ...(dead.length > 0 ? [`Not healthy: ${idsOf(dead)}.`] : []),
      ...(unknown.length > 0 ? [`Of unknown health: ${idsOf(unknown)}.`] : []),
    ].join(" "),
    fix:
      dead.length > 0
        ? `Repair what is down, or rebuild it: changeover replace ${slots}`
        : unknown.length > 0
          ? `Give ${unit.name} a health check that can run on them.`
          : "Use a smaller batch or a lower minHealthy.",
  };
}

/** Why a fleet's move must not begin, given the health of its live members. */
function objectionTo(run: PassState, unit: UnitOrder, order: HealthOrder, members: Probed[]): string | undefined {
  const { minimum = 0, leaving, dropped, earlier, mayActBlind } = order;
  const going = members.filter(({ slot }) => leaving.includes(slot));
  const staying = members.filter(({ slot }) => !leaving.includes(slot));
  const [healthy, dead] = [only("healthy", staying), only("dead", staying)];
  const orderOf = (slot: string): UnitOrder["slots"][number] | undefined =>
    unit.slots.find((each) => each.slot === slot);
  const changing = `Changing ${leaving.join(", ")}`;
  const losesNothing = going.every(({ slot, health }) => health === "dead" || isLeftDrained(run.state, slot));

  if (members.every(({ id }) => run.isLost(id))) return undefined;
  // Replacing only dead members loses nothing, but a cluster below its minimum cannot safely change its membership.
  if (healthy.length < minimum && (unit.cluster || !losesNothing))
    return `${changing} would leave ${healthy.length} healthy of the ${minimum} that ${unit.name} needs.`;
  if (unit.cluster && healthy.length === 0 && dead.length > 0)
    return `${changing} would leave no healthy member to keep the state of ${unit.name}.`;

  const withdrawn = going.filter(({ id, slot }) => orderOf(slot)?.serve === undefined && !run.isLost(id));
  const deleted = withdrawn.filter(({ slot }) => !orderOf(slot)?.drains);
  if (only("dead", deleted).length > 0 && only("healthy", members).length === 0 && !mayActBlind)
    return `No member of ${unit.name} answers. The fault may be this machine's network, so none is deleted.`;
  if (losesNothing) return undefined;

  const crashed = dead.filter(({ slot }) => earlier.includes(slot));
  if (crashed.length > 0) return `A member of ${unit.name} that already has this change is down, so no more get it.`;
  const doubtful = only("healthy", going).length > 0 ? only("unknown", staying) : [];
  if (dropped.length > 0 && minimum === 0 && dead.length + doubtful.length > 0)
    return `${dropped.join(", ")} cannot be removed until the members of ${unit.name} that stay are healthy.`;
  const leavesGap = withdrawn.length > 0 || going.some(({ slot }) => orderOf(slot)?.build?.mode === "update");
  if (leavesGap && healthy.length === 0 && dead.length > 0)
    return `${changing} would leave ${unit.name} with no member that works.`;
  return undefined;
}

/** Notes which live generations are dead, and stops a fleet's move that would leave too few that work. */
export async function checkBefore(run: PassState, unit: UnitOrder): Promise<Failure[]> {
  const order = unit.health;
  if (!order) return [];
  const members = await probeAll(run, liveMembers(run, unit), (slot) => order.earlier.includes(slot));
  for (const { id } of only("dead", members)) run.down.add(id);
  const objection = order.gates ? objectionTo(run, unit, order, members) : undefined;
  return objection ? [failure(unit, objection, members)] : [];
}

/** No member that serves after the move has died since it began. If the move took out only dead ones, only their successors count. */
export async function checkAfter(run: PassState, unit: UnitOrder, down: Iterable<string>): Promise<Failure[]> {
  const wasDown = [...down];
  const { leaving = [], minimum } = unit.health ?? {};
  const wereDead =
    leaving.length > 0 && leaving.every((slot) => wasDown.some((id) => id.replace(/ \d+$/, "") === slot));
  const counts = ({ id, member }: Served): boolean =>
    !wasDown.includes(id) && (!wereDead || unit.cluster || leaving.includes(slotOf(unit.name, member)));
  const members = await probeAll(run, servingMembers(run, unit).filter(counts), () => true);
  const [dead, healthy] = [only("dead", members), only("healthy", members)];
  const isShort = !wereDead && healthy.length < (minimum ?? 0) && only("unknown", members).length > 0;
  if (dead.length === 0 && !isShort) return [];
  if (unit.health?.gates)
    return [failure(unit, `${unit.name} has ${healthy.length} healthy members after the change.`, members)];
  return [{ phase: "health", subject: unit.name, message: `${idsOf(dead)} has stopped passing its checks.` }];
}

/**
 * The last check before switches are final. It comes after the look at the cloud, because a reader that arrives may
 * give a server another address.
 */
export async function proveSwitches(run: PassState, { units, down }: Moved): Promise<Failure[]> {
  const takesOver = ({ name, slots }: UnitOrder): boolean =>
    slots.some(({ build, switches }) => switches && build?.mode !== "update" && build?.mode !== "adopt") &&
    Object.values(run.ledger.readers ?? {}).some((reader) => reader.inputs && reader.units.includes(name));
  const replaces = ({ slots }: UnitOrder): boolean =>
    slots.some(({ slot, switches, serve }) => {
      const { live, marks = {} } = run.ledger.slots[slot] ?? {};
      const hasPast = Object.entries(marks).some(([number, { served }]) => served && Number(number) !== serve);
      return switches && (live === undefined ? hasPast && serve !== undefined : live !== serve);
    });
  const isDue = (unit: UnitOrder): boolean => {
    if (replaces(unit) || unit.health?.minimum !== undefined) return true;
    // A unit's first generation may have taken the readers from a server that goes next.
    return unit.slots.every(({ slot }) => run.ledger.slots[slot]?.live === undefined) && takesOver(unit);
  };
  return (await Promise.all(units.filter(isDue).map((unit) => checkAfter(run, unit, down)))).flat();
}

/** The generations that the pass would remove, and that must stay because what serves in their place is dead. */
export async function lastThatWork(run: PassState): Promise<NonNullable<Outcome["spared"]>> {
  const { pass, state } = run;
  const proven = pass.concludes?.units.flatMap(({ slots }) => slots).filter(({ switches }) => switches) ?? [];
  const declared = (pass.underPlan && run.driver.scope.setting.preview?.units) || pass.units;
  // A lost member is taken out with no check on the others.
  const hasLoss = (slot: string): boolean => state.generations.some((each) => each.slot === slot && each.lost);
  const isWayBack = (generation: Generation): boolean => {
    const { served, rejected, retiring, retired, dead } = marksOf(state, generation);
    // A rollback has just verified what it went back to. Other tidying up finishes what an earlier pass began.
    if (pass.kind === "settle" && !pass.courtesy && !(pass.purpose === "tidy" && retiring)) return false;
    const unit = recordOf(state, generation.slot)?.unit;
    if (declared.every(({ name }) => name !== unit)) return false;
    const isSpent = retired && run.has(generation.slot, generation.number, "retire");
    return (
      served === true &&
      !(rejected || isSpent || dead || generation.lost) &&
      generation.parts.length > 0 &&
      liveIn(state, generation.slot) !== generation &&
      !proven.some(({ slot, serve }) => slot === generation.slot && (serve !== undefined || !hasLoss(slot)))
    );
  };
  const isDead = async (each: Generation): Promise<boolean> =>
    (await run.health(run.served(each, each.number), false)) === "dead";
  const going = state.generations.filter((each) => pass.remove.includes(each.id) && isWayBack(each));
  const verdicts = going.map(async (generation) => {
    const { id, slot } = generation;
    const successor = liveIn(state, slot);
    const fellows = slotsOf(state, recordOf(state, slot)?.unit ?? slot).flatMap((each) => liveIn(state, each) ?? []);
    const serving = (successor ? [successor] : fellows).filter((each) => each.seal && !pass.remove.includes(each.id));
    if (serving.length === 0 || (await Promise.all(serving.map(isDead))).includes(false)) return [];
    const ids = serving.map((each) => each.id);
    const failure: Failure = {
      phase: "health",
      subject: id,
      message: `${id} was not deleted, because ${ids.join(", ")} ${ids.length > 1 ? "are" : "is"} not healthy.`,
      fix: `Repair what is down, or rebuild it: changeover replace ${serving.map((each) => `'${each.slot}'`).join(" ")}`,
    };
    return [{ id, until: ids, failure }];
  });
  return (await Promise.all(verdicts)).flat();
}
