// Turns a preview into the plan that people read.
import { followed, isWanted } from "../forward";
import { type Goal, type SlotGoal, type UnitGoal, whyOf } from "../goal";
import { awaitsNaming, keptDataWarning } from "../holders";
import type { Plan, ResourceChange, UnitChange } from "../plan";
import { freshProgress } from "../progress";
import { withCaches } from "../readers/caches";
import { cacheWarnings, gapIn } from "../readers/warnings";
import { stagesOf } from "../roll";
import { leaksIn, leakWarning } from "../stack/leaks";
import type { Stored } from "../stack/stored";
import { attachesVolume, isStore } from "../stack/stores";
import { isTemporary } from "../stack/temporary";
import { type EngineStep, type Exchange, isProvided, mainStep, propertiesOf } from "../stack/update";
import { generationTypeOf, isBookkeeping, isPlain, isUnit, labelOf, nameOf, typeOf } from "../stack/urn";
import { type Generation, liveIn, marksOf, mayBeServing, recordOf, type State, stateOf, withUsed } from "../state";
import { idIn } from "./data-loss";
import { pausesIn } from "./hand-over-refusals";
import type { Preview } from "./request";

const assignment = /(ReservedIp(v6)?|FloatingIp|Eip|Ip|Address)(Assignment|Association|Attachment)$/i;
const address = /:(ReservedIp(v6)?|FloatingIp|Eip)$/i;

const actions: Record<string, ResourceChange["action"]> = {
  create: "create",
  update: "update",
  replace: "replace",
  delete: "delete",
  import: "import",
  "delete-replaced": "delete",
};

export function resourceChange(
  urn: string,
  action: ResourceChange["action"],
  properties: string[] = [],
): ResourceChange {
  return { urn, type: typeOf(urn), name: nameOf(urn), action, properties };
}

/** What the engine's steps do to plain resources. */
export function plainChanges(steps: Map<string, EngineStep[]>): ResourceChange[] {
  return [...steps].flatMap(([urn, all]) => {
    const step = [mainStep(all), ...all].find((each) => each && each.op in actions);
    const managed = (step?.new ?? step?.old)?.custom;
    return step && managed && !isBookkeeping(urn) && (isPlain(urn) || (isTemporary(urn) && step.op === "delete"))
      ? [resourceChange(urn, actions[step.op] ?? "update", propertiesOf(step))]
      : [];
  });
}

/** A preview shows `candidates` the generations that exist, so the engine does not see that their readers will change. */
function candidateChanges({ registrations }: Exchange, changing: string[], listed: ResourceChange[]): ResourceChange[] {
  const isChanging = (urn: string): boolean => isUnit(urn) && changing.includes(nameOf(urn));
  return [...registrations.values()].flatMap(({ urn, kind, reads }) => {
    const properties = Object.keys(reads).filter((key) => reads[key]?.some(isChanging));
    const isNews =
      kind === "custom" && isPlain(urn) && properties.length > 0 && !listed.some((each) => each.urn === urn);
    return isNews ? [resourceChange(urn, "update", properties)] : [];
  });
}

function unitChange(state: State, unit: UnitGoal, goal: SlotGoal): UnitChange {
  const { slot, member, matches, change, formerly } = goal;
  const record = recordOf(state, slot);
  const from = liveIn(state, slot)?.number;
  const base = {
    unit: unit.name,
    member,
    from,
    reason: change?.reason,
    why: [...(formerly ? [`renamed from ${formerly}`] : []), ...whyOf(change)],
  };
  const live = liveIn(state, slot);
  if (live && marksOf(state, live).retiring) base.why.unshift("it had begun to retire");
  if (unit.moves.some(({ update }) => update.includes(slot))) return { ...base, action: "update", to: from };
  if (change)
    return {
      ...base,
      action: goal.adopts ? "adopt" : from === undefined ? "create" : "replace",
      to: (record?.last ?? 0) + 1,
    };
  if (matches !== from) return { ...base, action: "resume", to: matches };
  if (record?.switching) {
    const left = record.switching.exposed.findLast((number) => number !== from) ?? record.switching.to;
    return { ...base, action: "return", from: left, to: from };
  }
  return { ...base, action: formerly ? "rename" : liveIn(state, slot)?.seal ? "same" : "adopt", to: from };
}

/** `isReplacedWith` says whether a store in a unit holds data, and would go with each generation. */
export function warningsFor(
  { steps, registrations }: Exchange,
  isReplacedWith: (store: string) => boolean = () => true,
): string[] {
  const warnings = [...registrations.values()].flatMap((registration) => {
    const { urn, where } = registration;
    const what = `${labelOf(urn)}${where ? ` (${where})` : ""}`;
    if (!isProvided(registration)) return [];
    if (!generationTypeOf(urn)) {
      const gap = attachesVolume(urn) ? undefined : gapIn(registration, steps.get(urn) ?? []);
      return gap ? [`${what} ${gap}`] : [];
    }
    if (assignment.test(typeOf(urn))) {
      return [
        `${what} is inside a unit. Deleting the old generation's assignment can detach the address from the new server: declare one, outside the unit.`,
      ];
    }
    return address.test(typeOf(urn)) || (isStore(urn) && isReplacedWith(urn))
      ? [
          `${what} is inside a unit, so each generation gets a new one and the old one is deleted. Declare it outside to keep it.`,
        ]
      : [];
  });
  return [...new Set(warnings)];
}

/** The generations that will stay after this run without serving. What they depend on stays with them. */
function keptAfter(state: State, goal: Goal, wanted: Generation[]): Generation[] {
  const replaced = goal.units.flatMap(({ moves, keepPrevious }) =>
    moves.flatMap(({ replace }) => replace).map((slot) => ({ slot, keeps: keepPrevious > 0 })),
  );
  const stays = (generation: Generation): boolean =>
    stateOf(state, generation) === "tainted" ||
    awaitsNaming(state, generation, goal.deleteData) ||
    !replaced.some(({ slot }) => slot === generation.slot);
  return [...wanted.filter(stays), ...replaced.flatMap(({ slot, keeps }) => (keeps && liveIn(state, slot)) || [])];
}

export function planOf(stack: string, preview: Preview, goal: Goal, stored: Stored): Plan {
  const { now } = preview;
  const state = withCaches(preview.state, stored, now, { skipped: goal.skipRetire });
  const declared = new Set(goal.units.flatMap(({ slots }) => slots.map(({ slot }) => slot)));
  const isLive = (generation: Generation): boolean => liveIn(state, generation.slot) === generation;
  const units = [
    ...goal.units.flatMap((unit) => unit.slots.map((slot) => unitChange(state, unit, slot))),
    ...state.generations
      .filter((generation) => isLive(generation) && !declared.has(generation.slot))
      .map(({ slot, number }): UnitChange => {
        const { unit = slot, member } = recordOf(state, slot) ?? {};
        return { unit, member, action: "remove", from: number, why: ["no longer in the program"] };
      }),
  ];
  // A changing unit's outputs are unknown, so the preview did not run the callbacks of `apply` on them.
  const changing = goal.units.filter(({ moves }) => moves.length > 0).map(({ name }) => name);
  const readers = new Set(
    stored.readersOf(state.generations.filter(({ slot }) => changing.includes(recordOf(state, slot)?.unit ?? slot))),
  );
  const inApply = stored.declaredInApply();
  const isUnseen = ({ action, urn }: ResourceChange): boolean =>
    action === "delete" && readers.has(urn) && inApply.has(urn);
  const isOrphan = (generation: Generation): boolean =>
    mayBeServing(state, generation) && goal.units.every(({ name }) => name !== recordOf(state, generation.slot)?.unit);
  const wanted = state.generations.filter(
    (generation) => !isOrphan(generation) && isWanted(goal, state, freshProgress(), generation, now),
  );
  const spared = stored.checkpoint.withDependencies(stored.urnsOf(keptAfter(state, goal, wanted)));
  const resources = plainChanges(preview.steps)
    .filter(({ action, urn }) => action !== "delete" || !spared.has(urn))
    .map((change) => (isUnseen(change) ? { ...change, uncertain: true } : change));
  const moves = goal.units.flatMap((unit) => unit.moves);
  const withdrawn = moves.flatMap(({ withdraw }) => withdraw);
  const switched = [...withdrawn, ...moves.flatMap(({ replace }) => replace)];
  const unnamed = state.generations.filter((generation) => awaitsNaming(state, generation, goal.deleteData));
  const isUnfit = (slot: string): boolean =>
    liveIn(state, slot)?.lost !== undefined ||
    goal.units.some((unit) => unit.slots.some((each) => each.slot === slot && each.change?.reason === "unhealthy"));
  const movesAgain = (unit: UnitGoal): boolean =>
    !unit.members &&
    goal.units.some((other) => followed(unit).includes(other.name) && (other.moves.length > 1 || movesAgain(other)));
  const repeated = [...withdrawn, ...goal.units.filter(movesAgain).map(({ name }) => name)];
  // Only one generation is kept, so the one that is replaced now takes the place of an older one, unless it is lost or dead.
  const isDisplaced = (generation: Generation): boolean =>
    stateOf(state, generation) === "kept" &&
    switched.includes(generation.slot) &&
    !unnamed.includes(generation) &&
    !generation.lingers &&
    !(isUnfit(generation.slot) && !repeated.includes(generation.slot));
  // One that is updated in place lets go of what it was built on.
  const updated = moves.flatMap(({ update }) => update);
  const used = withUsed(
    state.generations.filter((generation) => !(isLive(generation) && updated.includes(generation.slot))),
    wanted.filter((generation) => !isDisplaced(generation)),
  );
  const cleanup = state.generations
    .filter((generation) => !isLive(generation) && !used.has(generation.id))
    .map((generation) => ({ generation: generation.id, state: stateOf(state, generation) }));
  const shifting = [
    ...units.filter(({ action }) => action !== "same").map(({ unit }) => unit),
    ...state.generations
      .filter(({ id }) => cleanup.some(({ generation }) => generation === id))
      .flatMap(({ slot }) => recordOf(state, slot)?.unit ?? []),
  ];
  resources.push(...candidateChanges(preview, shifting, resources));
  return {
    stack,
    units,
    stages: goal.units.flatMap((unit) => stagesOf(state, unit)),
    resources,
    pauses: pausesIn(preview),
    cleanup,
    warnings: [
      ...preview.warnings,
      ...warningsFor(preview, (urn) => preview.storesAtRisk.includes(urn)),
      ...unnamed
        .filter((generation) => (marksOf(state, generation).keepUntil ?? 0) <= now)
        .map((generation) => keptDataWarning(state, generation, idIn(stored.state, generation))),
      ...cacheWarnings(state, stored, (slot) => switched.includes(slot) || !declared.has(slot)),
      ...leaksIn(stored.checkpoint).map(leakWarning),
    ],
    hasChanges: units.some(({ action }) => action !== "same") || resources.length + cleanup.length > 0,
  };
}
