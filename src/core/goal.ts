// What the program asks for, compared with what exists.
import type { Json } from "./data";
import { type Place, renamed } from "./ledger";
import type { Source } from "./origin";
import { abridge, type Difference, phraseOf } from "./planning/differences";
import type { Awaiting, Baseline, Marks, Reason } from "./records";
import { candidateIn, type GenerationId, liveIn, marksOf, recordOf, type State, slotOf, slotsOf } from "./state";
import { majorityOf, type Stage } from "./strategy";

/** A unit or fleet as the program declares it. */
export interface Declaration {
  name: string;
  /** A fleet's keys. Absent for a unit. */
  members?: string[] | undefined;
  keepPrevious: number;
  onFailure: "rollback" | "stop";
  maxAge?: number | undefined;
  minHealthy?: number | "majority" | undefined;
  cluster: boolean;
  /** It has a `health` function. */
  hasHealth: boolean;
  heal: boolean;
  promote?: "auto" | "manual" | "always" | undefined;
  /** The slots that its strategy updates in place. */
  inPlace: string[];
  scratch?: Marks["scratch"];
  /** The program reads `candidates`, which shrinks once old generations are gone. */
  readsCandidates: boolean;
  /** Its confirm steps and stages, as far as they are known. Only a plan's identity reads this. */
  described?: unknown;
}

export function declaredSlots({ name, members }: Pick<Declaration, "name" | "members">): string[] {
  return (members ?? [undefined]).map((member) => slotOf(name, member));
}

/** A reason for a new generation that is not in the program. */
export interface ForcedRebuild {
  reason: Reason;
  why: string;
  /** An earlier run was asked for it, and did not finish. That names no data. */
  carried?: boolean | undefined;
}

export interface Change {
  reason: Reason;
  differences: Difference[];
  forced?: ForcedRebuild | undefined;
  /** The watched value whose move explains the differences. */
  watched?: string | undefined;
  /** The paths that differ though the program has not changed them. */
  unexplained?: string[] | undefined;
  /** An in-place update cannot serve: the point is a fresh server. */
  rebuild: boolean;
  /** The changing units whose outputs it reads. */
  follows: string[];
}

/** Nothing is known to differ. It changes only because it reads units that do. */
export function onlyFollows({ differences, forced, follows }: Change): boolean {
  return !forced && follows.length > 0 && differences.length > 0 && differences.every(({ kind }) => kind === "unknown");
}

/** The change in words, such as "site/index.html changed". */
export function whyOf(change: Change | undefined): string[] {
  if (!change) return [];
  if (onlyFollows(change)) return [`it reads ${change.follows.join(" and ")}`];
  if (change.watched) return [`${change.watched} moved`];
  return abridge([...(change.forced ? [change.forced.why] : []), ...change.differences.map(phraseOf)]);
}

/** Exactly one of `matches` and `change` is set. */
export interface SlotGoal extends Place {
  /** The existing generation that is what the program describes. */
  matches?: number | undefined;
  change?: Change | undefined;
  /** The program's resources are those of a server that the stack already has. */
  adopts?: boolean | undefined;
  /** The URNs that those resources have now. */
  adopted?: string[] | undefined;
  /** The slot that held its generations before the unit was renamed. */
  formerly?: string | undefined;
  /** Fields that `build` now returns and the live generation was sealed without, where its values for them are known. */
  addedOutputs?: Record<string, Json> | undefined;
  /** A provider shows a diff that nothing explains, so the generation's resources must not reach the engine. */
  spurious?: boolean | undefined;
}

/** One forward pass's work on a unit, by slot. */
export interface Move {
  replace: string[];
  update: string[];
  withdraw: string[];
  /** With `waits`, the roll stops once the trial is judged. */
  trial?: { slots: string[]; percent: number; waits?: boolean | undefined } | undefined;
  /** Slots whose successors are built and verified, and given no traffic. */
  stage?: string[] | undefined;
  /** Members that readers leave, so that the next move can update them in place. */
  drain?: string[] | undefined;
  /** It only deals with members that are lost, and waits for nothing. */
  urgent?: boolean | undefined;
}

export interface UnitGoal extends Declaration {
  slots: SlotGoal[];
  moves: Move[];
  /** After its moves it stops short of the program: for these slots' candidates, or for those of a unit that it reads. */
  waits?: (Awaiting & { slots: string[] }) | undefined;
  /** The units that share its fate, itself included. */
  linked: string[];
  /** The fields of what `build` returns. */
  fields: string[];
  /** The plan deletes a resource that reads it. */
  dropsReaders: boolean;
  /** The plan creates one. It may be one that was replaced by hand, and that could be on any generation now. */
  addsReaders: boolean;
  /** A resource or another unit reads it, in the stack or in the plan. */
  isRead: boolean;
  /** It has no live generation. */
  isNew: boolean;
}

export interface Goal {
  units: UnitGoal[];
  params: Record<string, Json>;
  watched: Record<string, Json>;
  source?: Source | undefined;
  /** Stored until the goal is reached. */
  bases?: Baseline[] | undefined;
  /** Live generations that are replaced only if they still fail their checks when their successor is ready. */
  suspects?: GenerationId[] | undefined;
  /** The units, and the plain resources by URN, that the run leaves as they are. */
  aside?: { units: string[]; resources: string[] } | undefined;
  keepFailed: boolean;
  /** By `gen.name`: the generations that a person has named in this run. They may go though they hold data. */
  deleteData: string[];
  /** Generations to delete without their retire and leave steps. */
  skipRetire: GenerationId[];
  /** The only plain resources that change. Every unit is then aside. */
  only?: string[] | undefined;
  /** The generations that `retry` or `promote` has asked for. */
  named?: GenerationId[] | undefined;
  /** Generations that a person has said are stopped. They are sent no handOver step. */
  assumeStopped?: GenerationId[] | undefined;
}

/** The slot that a member had under one of its unit's former names. `filled` are the slots that have a generation. */
export function formerSlot(
  filled: string[],
  { unit, member }: Omit<Place, "slot">,
  names: string[],
): string | undefined {
  const same = names.map((name) => slotOf(name, member)).find((slot) => filled.includes(slot));
  const isFleet = (name: string): boolean => filled.some((slot) => slot.startsWith(`${name}[`));
  // A fleet may get a new name and all new members at once.
  const fleet = member === undefined || isFleet(unit) ? undefined : names.find(isFleet);
  return same ?? (fleet && slotOf(fleet, member));
}

/** The state with each renamed unit's generations under its new name, those of dropped members included. */
export function withRenames(state: State, slots: SlotGoal[]): State {
  return slots.reduce((before, { unit, member, formerly }) => {
    const former = member === undefined ? formerly : formerly?.slice(0, -slotOf("", member).length);
    if (former === undefined || former === unit) return before;
    return slotsOf(before, former).reduce((moving, slot) => renamed(moving, slot, unit), before);
  }, state);
}

/** For each slot, the generations that the program may still describe: a waiting candidate first, then the live one. */
export function comparisons(state: State, slot: string): number[] {
  return [candidateIn(state, slot), liveIn(state, slot)].flatMap((generation) => generation?.number ?? []);
}

/** The members that a strategy must plan for, in the order that it should take them. */
export function outdatedIn(state: State, slots: SlotGoal[], unhealthy: string[]): SlotGoal[] {
  const rank = ({ slot, matches }: SlotGoal): number => {
    const live = liveIn(state, slot);
    // The others may be all that keeps the fleet's minimum.
    if (!isInService(state, slot)) return live?.lost ? -2 : -1;
    if (matches !== undefined || recordOf(state, slot)?.switching) return 0;
    const { updating, rejected } = live ? marksOf(state, live) : {};
    return unhealthy.includes(slot) || updating || rejected ? 1 : 2;
  };
  return slots
    .filter(({ slot, matches }) => liveIn(state, slot) && matches !== liveIn(state, slot)?.number)
    .sort((a, b) => rank(a) - rank(b));
}

/** An update in place took the member out of service, and failed or was cut short. Only another update brings it back. */
export function isLeftDrained(state: State, slot: string): boolean {
  const live = liveIn(state, slot);
  return Boolean(live && recordOf(state, slot)?.switching?.drained && marksOf(state, live).updating);
}

function isInService(state: State, slot: string): boolean {
  const live = liveIn(state, slot);
  return live?.seal !== undefined && !live.lost && !isLeftDrained(state, slot);
}

export const nothing: Move = { replace: [], update: [], withdraw: [] };

/** Turns a strategy's stages into passes, and adds those that grow and shrink the fleet. `isRead`: it has readers. */
export function movesFor(
  state: State,
  unit: Declaration,
  slots: SlotGoal[],
  stages: Stage[],
  unhealthy: string[],
  isRead: boolean,
): Move[] {
  const goals = new Map(slots.map((goal) => [goal.slot, goal]));
  const canUpdate = (slot: string): boolean => {
    const live = liveIn(state, slot);
    // A server that is made anew has to leave its cluster and join again, as only a new generation does.
    const mustRejoin = unit.cluster && live?.lost !== undefined;
    return live !== undefined && !marksOf(state, live).rejected && !goals.get(slot)?.change?.rebuild && !mustRejoin;
  };
  const isHealed = (slot: string): boolean =>
    goals.get(slot)?.change?.reason === "unhealthy" && !liveIn(state, slot)?.lost;
  const inService = new Set(slotsOf(state, unit.name).filter((slot) => isInService(state, slot)));
  // New members and lost ones come first.
  for (const { slot } of slots) if (!liveIn(state, slot) || liveIn(state, slot)?.lost) inService.add(slot);
  const follows = slots.some(({ change }) => change?.follows.length);
  const drainOf = (update: string[]): Move[] => {
    // A lost member of a fleet that follows is made anew first, and updated again in its turn.
    const drain = update.filter((slot) => isInService(state, slot) || (follows && liveIn(state, slot)?.lost));
    const leavesOthers = [...inService].some((slot) => !update.includes(slot));
    for (const slot of update) inService.add(slot);
    return unit.members && isRead && drain.length > 0 && leavesOthers ? [{ ...nothing, drain }] : [];
  };
  const rolling = stages.flatMap(({ members, method, percent, wait }): Move[] => {
    const batch = unit.members ? members.map((key) => slotOf(unit.name, key)) : [unit.name];
    if (method === "trial") return [{ ...nothing, trial: { slots: batch, percent: percent ?? 0, waits: wait } }];
    const needsBuild = (slot: string): boolean => goals.get(slot)?.matches === undefined;
    const update = batch.filter((slot) => method === "inPlace" && needsBuild(slot) && canUpdate(slot));
    const replace = batch.filter((slot) => !update.includes(slot));
    // A dead member leaves before its successor joins: adding one first would raise the quorum.
    // Healing builds first whatever the strategy: the fault may be the watcher's own, and only a successor can show that.
    const first = replace.filter(
      (slot) =>
        needsBuild(slot) && !isHealed(slot) && (method === "deleteFirst" || (unit.cluster && unhealthy.includes(slot))),
    );
    const withdrawal = first.length > 0 ? [{ ...nothing, withdraw: first }] : [];
    const drain = drainOf(update);
    for (const slot of replace) inService.add(slot);
    return [...withdrawal, ...drain, { ...nothing, replace, update }];
  });

  const added = slots.map(({ slot }) => slot).filter((slot) => !liveIn(state, slot));
  const dropped = slotsOf(state, unit.name)
    .filter((slot) => !goals.has(slot) && liveIn(state, slot))
    .sort((a, b) => Number(unhealthy.includes(b)) - Number(unhealthy.includes(a)));
  const lost = unit.members ? slotsOf(state, unit.name).filter((slot) => liveIn(state, slot)?.lost) : [];
  if (rolling.length === 0 && !unit.cluster && unit.minHealthy === undefined) {
    return lostFirst(
      added.length + dropped.length > 0 ? [{ ...nothing, replace: added, withdraw: dropped }] : [],
      lost,
      follows,
    );
  }
  const grow = added.length > 0 ? [{ ...nothing, replace: added }] : [];
  const groups = unit.cluster ? dropped.map((slot) => [slot]) : [dropped].filter((group) => group.length > 0);
  const shrink = groups.map((withdraw) => ({ ...nothing, withdraw }));
  // New members of a release that is on trial wait for its verdict, unless the fleet is too short to roll without them.
  const serving = slots.length - added.length + dropped.length - lost.length;
  const isShort =
    unit.minHealthy !== undefined &&
    serving <= (unit.minHealthy === "majority" ? majorityOf(serving) : unit.minHealthy);
  const moves =
    rolling.some(({ trial }) => trial) && !isShort
      ? [...rolling, ...grow, ...shrink]
      : [...grow, ...rolling, ...shrink];
  return lostFirst(moves, lost, follows);
}

/** Every move gives readers all the members that serve, so none that is lost may be left after the first. A fleet that `follows` other units makes its other moves after theirs. */
function lostFirst(moves: Move[], lost: string[], follows: boolean): Move[] {
  if (lost.length === 0) return moves;
  const [first = nothing] = moves;
  // If another member shared the move and had to go back, its readers would get the lost ones again.
  const isAlone = slotsIn(first).every((slot) => lost.includes(slot));
  if (
    !follows &&
    isAlone &&
    lost.every((slot) => [...first.replace, ...first.update, ...first.withdraw].includes(slot))
  )
    return moves;
  const update = lost.filter((slot) => moves.some((move) => move.update.includes(slot)));
  const others = (slots: string[]): string[] => slots.filter((slot) => !lost.includes(slot));
  const rest = moves.map((move) => ({
    ...move,
    update: follows ? move.update : others(move.update),
    withdraw: others(move.withdraw),
  }));
  const withdraw = lost.filter((slot) => !update.includes(slot));
  return [{ ...nothing, update, withdraw, urgent: true }, ...rest.filter((move) => slotsIn(move).length > 0)];
}

export function slotsIn(move: Move | undefined): string[] {
  return move
    ? [...move.replace, ...move.update, ...move.withdraw, ...(move.trial?.slots ?? []), ...(move.drain ?? [])]
    : [];
}
