// Where a run stops short of the program, because a candidate is to wait for a person.
import { own } from "../data";
import { ChangeoverError } from "../errors";
import { awaitsOutputs, followed, onlyFollowsOthers } from "../forward";
import { type Goal, type Move, nothing, type SlotGoal, slotsIn, type UnitGoal, whyOf } from "../goal";
import { awaitsPromotion } from "../promotion";
import type { Awaiting } from "../records";
import { isPlain, labelOf, relativeUrn } from "../stack/urn";
import { checksum } from "../stack/values";
import { find, type Generation, liveIn, marksOf, recordOf, type State, slotsOf } from "../state";
import { abridge } from "./differences";
import { plainChanges } from "./plan-of";
import type { PlanRequest, Preview } from "./request";

/** What a reader reads is not known before the candidate is, so only its other inputs count. */
function readersOf({ readers, registrations }: Preview, name: string): Awaiting["readers"] {
  const entries = [...(readers.get(name) ?? [])].flatMap((urn) => {
    const { kind, inputs = {}, reads = {}, inApply } = registrations.get(urn) ?? {};
    const isOnlyKnownLater = inApply || Object.values(reads).flat().length === 0;
    const fixed = Object.entries(inputs).filter(([key]) => !key.startsWith("__") && !reads[key]?.length);
    return kind === "custom" && isPlain(urn) && !isOnlyKnownLater
      ? [[relativeUrn(urn), checksum(Object.fromEntries(fixed))]]
      : [];
  });
  return Object.fromEntries(entries);
}

function candidatesOf(state: State, { slots }: UnitGoal): Generation[] {
  return slots.flatMap(({ slot, matches }) => find(state, slot, matches) ?? []);
}

/** It is the same release, and the site may be down. */
function heals(state: State, { slot, matches, change }: SlotGoal): boolean {
  if (!change) return find(state, slot, matches)?.birth.reason === "unhealthy";
  const { forced, differences } = change;
  return (
    differences.every(({ kind }) => kind === "lost") &&
    (forced ? forced.reason === "unhealthy" : differences.length > 0)
  );
}

function cannotWait({ name }: UnitGoal, why: string, isAsked: boolean): ChangeoverError {
  return new ChangeoverError(`${name} cannot wait to be promoted: ${why}.`, {
    code: "plan-refused",
    fix: isAsked
      ? `Deploy that change without --no-promote, or give ${name} promote: "always".`
      : `Remove promote: "manual".`,
  });
}

/** The slots whose successors are to be built and left waiting, if any. */
function toStage(goal: Goal, unit: UnitGoal, state: State, { defers = false }: PlanRequest): string[] {
  const isFirst = slotsOf(state, unit.name).every((slot) => !liveIn(state, slot));
  const isGuess = awaitsOutputs(goal, unit) && onlyFollowsOthers(unit);
  const wants = defers ? unit.promote !== "always" : unit.promote === "manual" && !isFirst;
  // A switch that has begun is finished.
  const hasBegun = unit.slots.some(({ slot, matches }) => matches && recordOf(state, slot)?.switching?.to === matches);
  if (!wants || isGuess || hasBegun) return [];
  const goalsIn = (slots: string[]): SlotGoal[] =>
    unit.slots.filter((each) => slots.includes(each.slot) && !each.adopts && !heals(state, each));
  if (unit.moves.some(({ update }) => goalsIn(update).length > 0))
    throw cannotWait(unit, "it is updated in place, so it has no candidate", defers);
  const slots = unit.moves
    .map(({ replace, trial }) => trial?.slots ?? replace)
    .find((each) => goalsIn(each).length > 0);
  if (!slots) return [];
  if (unit.cluster) throw cannotWait(unit, "a new member joins its cluster before it is verified", defers);
  if (unit.moves.some(({ withdraw }) => goalsIn(withdraw).some(({ slot }) => !liveIn(state, slot)?.lost)))
    throw cannotWait(unit, "its members are deleted before their successors are built", defers);
  return slots;
}

function withStop(goal: Goal, unit: UnitGoal, preview: Preview, request: PlanRequest): UnitGoal {
  const { state } = preview;
  const readers = readersOf(preview, unit.name);
  const candidates = candidatesOf(state, unit);
  const waiting = candidates.filter((each) => awaitsPromotion(state, each));
  // A new member's candidate may wait with no share, beside one that is on trial.
  const percent = waiting.map((each) => marksOf(state, each).awaiting?.percent).find(Boolean);
  const isPromoted = candidates.some(({ id }) => request.promote?.includes(id));
  const urgent = unit.moves.filter((move) => move.urgent && move.update.length === 0);
  if (waiting.length > 0 && !isPromoted)
    return {
      ...unit,
      moves: percent ? [] : urgent,
      waits: { slots: waiting.map(({ slot }) => slot), percent, readers },
    };

  const slots = isPromoted ? [] : toStage(goal, unit, state, request);
  if (slots.length > 0) {
    const stage = slots.filter((slot) => !candidates.some((each) => each.slot === slot && each.seal));
    const isHealed = (slot: string): boolean => unit.slots.some((each) => each.slot === slot && heals(state, each));
    const first = unit.moves.filter((move) => urgent.includes(move) || slotsIn(move).every(isHealed));
    return {
      ...unit,
      moves: [...first, ...(stage.length > 0 ? [{ ...nothing, stage }] : [])],
      waits: { slots, readers },
    };
  }
  const moves = unit.moves.filter(({ trial }) => !trial || trial.percent > (percent ?? 0));
  const last = moves.findIndex(({ trial }) => trial?.waits);
  const { trial } = moves[last] ?? {};
  if (!trial) return { ...unit, moves };
  return { ...unit, moves: moves.slice(0, last + 1), waits: { slots: trial.slots, percent: trial.percent, readers } };
}

export function switchesIn(moves: Move[]): boolean {
  return moves.some(({ stage }) => !stage);
}

/** A unit that reads one which waits is a reader like any other, and follows when that is promoted. */
export function withStops(goal: Goal, preview: Preview, request: PlanRequest): Goal {
  if (request.promote) refuseChanged(goal, preview, request.promote);
  const named = [...(request.retry ?? []), ...(request.promote ?? [])];
  // The readers of a unit that waits stay as they are, so another unit that has one of them cannot switch either.
  const held: string[] = [];
  for (let units = stopped(goal, preview, request, held); ; ) {
    const resting = units.filter(({ waits, moves }) => waits && !switchesIn(moves));
    const shares = (unit: UnitGoal, other: UnitGoal): boolean =>
      [...(preview.readers.get(unit.name) ?? [])].some((urn) => preview.readers.get(other.name)?.has(urn));
    const blocked = units.find((unit) => switchesIn(unit.moves) && resting.some((other) => shares(unit, other)));
    if (!blocked) return { ...goal, units, named };
    const other = resting.find((each) => shares(blocked, each)) as UnitGoal;
    const isWaitedFor = ({ name, waits }: UnitGoal): boolean => other.linked.includes(name) && !!waits?.slots.length;
    held.push(blocked.name);
    units = stopped(goal, preview, request, held);
    if (!units.some(isWaitedFor))
      throw cannotWait(other, `it follows ${blocked.name}, and one resource reads both`, request.defers === true);
    if (candidatesOf(preview.state, blocked).some(({ id }) => request.promote?.includes(id)))
      throw new ChangeoverError(
        `${blocked.name} shares a reader with ${other.name}, which waits, so it cannot switch alone.`,
        { code: "plan-refused", fix: "Run `changeover promote` with no names." },
      );
  }
}

/** The units that are `held` make no move. */
function stopped(goal: Goal, preview: Preview, request: PlanRequest, held: string[]): UnitGoal[] {
  const decided = new Map<string, UnitGoal>();
  const decide = (unit: UnitGoal): UnitGoal => {
    const known = decided.get(unit.name);
    if (known) return known;
    const upstream = goal.units.filter(({ name }) => followed(unit).includes(name)).map(decide);
    const waiting = upstream.filter(({ waits }) => waits);
    const isHeld = held.includes(unit.name);
    const carries = !isHeld && !unit.members && waiting.every(({ moves }) => switchesIn(moves));
    const [cause] = waiting;
    if (
      cause &&
      carries &&
      request.defers &&
      !onlyFollowsOthers(unit) &&
      unit.promote !== "always" &&
      cause.moves.some(({ urgent }) => urgent)
    )
      throw cannotWait(unit, `it reads ${cause.name}, which has lost a member`, true);
    const result = goal.aside?.units.includes(unit.name)
      ? { ...unit, moves: [] }
      : waiting.length > 0 || isHeld
        ? { ...unit, moves: carries ? unit.moves : [], waits: { slots: [], readers: {} } }
        : withStop(goal, unit, preview, request);
    decided.set(unit.name, result);
    return result;
  };
  return goal.units.map(decide);
}

/** `promote` makes live what a person has looked at, and applies nothing that was written since. */
function refuseChanged(goal: Goal, preview: Preview, ids: string[]): void {
  const { state, readers } = preview;
  const promoted = state.generations.filter((each) => ids.includes(each.id) && marksOf(state, each).awaiting);
  const renamed = goal.units
    .flatMap(({ slots }) => slots)
    .filter(({ formerly }) => ids.some((id) => id.startsWith(`${formerly} `)));
  if (promoted.length + renamed.length === 0) return;
  const changes = renamed.map(({ slot, formerly }) => `${formerly} is renamed to ${slot}`);
  for (const generation of promoted) {
    const name = recordOf(state, generation.slot)?.unit ?? generation.slot;
    const slot = goal.units.flatMap(({ slots }) => slots).find((each) => each.slot === generation.slot);
    if (slot?.matches !== generation.number)
      changes.push(generation.lost ? `${generation.id} is lost` : `it no longer describes ${generation.id}`);
    const [was, is] = [marksOf(state, generation).awaiting?.readers ?? {}, readersOf(preview, name)];
    // A preview that knows the candidate's outputs can see resources that the one before it could not.
    const edited = Object.keys(was).filter((urn) => own(was, urn) !== own(is, urn));
    changes.push(...edited.map((urn) => `${labelOf(`::::${urn}`)} changed`));
  }
  const pending = goal.units.filter((unit) => candidatesOf(state, unit).some((each) => awaitsPromotion(state, each)));
  const linked = new Set(pending.flatMap((unit) => unit.linked));
  for (const { slot, change } of goal.units.filter(({ name }) => !linked.has(name)).flatMap(({ slots }) => slots))
    if (change) changes.push(`${slot}: ${whyOf(change).join(", ") || "new"}`);
  for (const { urn, action } of plainChanges(preview.steps))
    if (action !== "delete" && ![...linked].some((name) => readers.get(name)?.has(urn)))
      changes.push(`${labelOf(urn)} changed`);
  if (changes.length === 0) return;
  throw new ChangeoverError(
    `The program has changed since ${(renamed.length > 0 ? ids : promoted.map(({ id }) => id)).join(", ")} was verified: ${abridge([...new Set(changes)]).join("; ")}. Nothing was changed.`,
    {
      code: "plan-stale",
      fix: "Promote from the checkout that built it. Or run `changeover up --no-promote` to bring the candidate up to date first.",
    },
  );
}
