// Plans that would delete data which nobody has named, and programs that could never do what they ask without that.
import { ChangeoverError } from "../errors";
import { awaitsOutputs, onlyFollowsOthers } from "../forward";
import type { UnitGoal } from "../goal";
import { clusterState, dataIn, dataOf, isUnclassified, marksFor, withoutScratch } from "../holders";
import type { Declared } from "../program";
import type { Stored } from "../stack/stored";
import { isMachine, isStore } from "../stack/stores";
import { labelOf } from "../stack/urn";
import {
  type Generation,
  generationsOf,
  liveIn,
  marksOf,
  mayBeServing,
  recordOf,
  type State,
  slotsOf,
  stateOf,
  withUsed,
} from "../state";
import { majorityOf } from "../strategy";
import type { SlotDiff } from "./diff";
import type { Preview } from "./request";

interface Loss {
  generation: Generation;
  /** What the plan would do, and why that loses data. */
  what: string;
  why: string;
  /** How to keep it. */
  keep: string;
}

/** A trigger names nothing, so it could never replace a generation that holds data. */
export function refuseTriggersOnData(unit: Declared, slot: string, { parts }: SlotDiff): void {
  const trigger = unit.maxAge !== undefined ? "maxAge" : unit.heal ? "heal" : undefined;
  const why = trigger && dataIn(parts, marksFor(unit, slot));
  if (!why) return;
  throw new ChangeoverError(`The ${trigger} of ${unit.name} could never replace ${slot}, which holds data: ${why}.`, {
    code: "holds-data",
    fix: `Remove ${trigger}, and run \`changeover replace '${slot}'\` when you mean to. If nothing there is worth keeping, give ${unit.name} scratch: true.`,
    where: unit.where,
  });
}

/** A cluster below its minimum changes no member, so one that a `destroy` has left like that could never recover. */
export function refuseHalfDestroyed(state: State, { name, cluster, minHealthy = 0, members = [] }: Declared): void {
  const retiring = slotsOf(state, name)
    .flatMap((slot) => liveIn(state, slot) ?? [])
    .filter((generation) => marksOf(state, generation).retiring);
  const left = retiring.filter(({ lost }) => !lost);
  const minimum = minHealthy === "majority" ? majorityOf(members.length) : minHealthy;
  if (!cluster || left.length === 0 || left.length === retiring.length || left.length >= minimum) return;
  throw new ChangeoverError(
    `An unfinished destroy has left ${name} with ${left.map(({ id }) => id).join(", ")}, of the ${minimum} members that it needs.`,
    {
      code: "plan-refused",
      fix: "To keep its state, restore its quorum with its own tools, and lower minHealthy for one run. Otherwise finish with `changeover destroy`.",
    },
  );
}

/** Whether a moment comes at which no member is left to hand the cluster's state on. */
function losesCluster(members: Generation[], unit: UnitGoal | undefined): boolean {
  const carriers = new Set(members.filter(({ lost }) => !lost).map(({ slot }) => slot));
  if (!unit || carriers.size === 0) return true;
  return unit.moves.some(({ replace, withdraw }) => {
    for (const slot of replace) unit.cluster ? carriers.add(slot) : carriers.delete(slot);
    for (const slot of withdraw) carriers.delete(slot);
    return carriers.size === 0;
  });
}

/** Its unit has been removed, and it is left only because a generation that this plan goes on keeping was built on it. */
function isHeldOver({ state, units, now }: Preview, stored: Stored, generation: Generation): boolean {
  const users = state.generations.filter(
    (each) => each !== generation && withUsed(state.generations, [each]).has(generation.id),
  );
  const unitOf = ({ slot }: Generation): UnitGoal | undefined =>
    units.find((unit) => unit.slots.some((goal) => goal.slot === slot));
  const isKept = (each: Generation): boolean =>
    stateOf(state, each) === "kept" && (marksOf(state, each).keepUntil ?? 0) > now && unitOf(each)?.moves.length === 0;
  return (
    users.some(isKept) &&
    !users.some((each) => unitOf(each) && mayBeServing(state, each)) &&
    stored.readersOf([generation]).length === 0
  );
}

function lossesIn(preview: Preview, stored: Stored, name: string, diffs: Map<string, SlotDiff>): Loss[] {
  const { state, units } = preview;
  const unit = units.find((each) => each.name === name);
  // Its replacements are a guess until the units that it reads have been updated, and it is planned again then.
  const isGuess = unit && awaitsOutputs({ units }, unit) && onlyFollowsOthers(unit);
  const serving = unit
    ? slotsOf(state, name).flatMap((slot) => liveIn(state, slot) ?? [])
    : generationsOf(state, name).filter((each) => mayBeServing(state, each) && !isHeldOver(preview, stored, each));
  const members = serving.filter((each) => marksOf(state, each).joined !== undefined && each.parts.length > 0);
  const endsCluster = losesCluster(members, unit);
  const going = new Set(unit?.moves.flatMap(({ replace, withdraw }) => [...replace, ...withdraw]));
  return serving.flatMap((generation): Loss | [] => {
    const { slot, id } = generation;
    const isDeclared = unit?.slots.some((goal) => goal.slot === slot);
    const mayBeInPlace = !isDeclared && isUnclassified(state, generation) && unit?.inPlace.length !== 0;
    const isInCluster = endsCluster && members.includes(generation);
    const own = dataOf(state, generation);
    const why = own ?? (isInCluster ? clusterState : mayBeInPlace && "it may have been updated in place");
    if (!why || (isGuess && isDeclared)) return [];
    if (!unit) {
      const what = `${name} is no longer in the program, so this would delete ${id}`;
      return { generation, what, why, keep: `If ${name} was renamed, give it { aliases: [{ name: "${name}" }] }.` };
    }
    if (going.has(slot)) {
      const hasStore = withoutScratch(generation.parts, unit.scratch).some(isStore);
      const keep = !isDeclared
        ? `To keep it, put ${slot} back in the program.`
        : hasStore
          ? "To keep the data, move the store out of the unit with an alias, in a run of its own. If it is scratch space, name it in the unit's scratch."
          : "To keep it, undo the change.";
      return { generation, what: `This would ${isDeclared ? "replace" : "remove"} ${id}`, why, keep };
    }
    const removed = own ? withoutScratch(diffs.get(slot)?.removed ?? [], unit.scratch) : [];
    const lost = removed.find((urn) => generation.parts.includes(urn) && (isStore(urn) || isMachine(urn)));
    if (!lost) return [];
    const keep = "If the resource was renamed, give it an alias.";
    return { generation, what: `This would delete ${labelOf(lost)} from ${id}`, why, keep };
  });
}

/**
 * `named` has `gen.name` of the generations that this run may delete, and the result is a warning for each of those that
 * loses data.
 */
export function refuseDataLoss(
  preview: Preview,
  diffs: Map<string, SlotDiff>,
  named: string[],
  stored: Stored,
): string[] {
  const { state } = preview;
  const names = new Set(state.generations.map(({ slot }) => recordOf(state, slot)?.unit ?? slot));
  const all = [...names].flatMap((name) => lossesIn(preview, stored, name, diffs));
  const losses = all.filter(({ generation }) => !named.includes(generation.birth.name));
  const [first] = losses;
  if (!first) return all.map(({ what, why }) => `${what}, which holds data: ${why}.`);
  const flags = losses.map(
    ({ generation }) => `--delete-data '${idIn(stored.state, generation).replace(/ \d+$/, "")}'`,
  );
  const others = losses.slice(1).map(({ generation }) => generation.id);
  const more = others.length > 0 ? ` It would also delete the data of ${others.join(", ")}.` : "";
  throw new ChangeoverError(`${first.what}, which holds data: ${first.why}.${more}`, {
    code: "holds-data",
    fix: `${first.keep} To delete the data, add ${[...new Set(flags)].join(" ")}.`,
  });
}

/** What a generation is called in the stack as it is stored, before this plan's renames. */
export function idIn(before: State, { birth, id }: Generation): string {
  return before.generations.find((each) => each.birth.name === birth.name)?.id ?? id;
}
