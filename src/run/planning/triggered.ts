// Tells the changes that triggers ask for from the program's own, by planning again as if nothing outside had moved.
import { baselinesOf, beforeUnfinished, lastGood, liveGenerations, movedBetween } from "../../core/baseline";
import { ChangeoverError } from "../../core/errors";
import { type Goal, onlyFollows } from "../../core/goal";
import { abridge } from "../../core/planning/differences";
import { planOf } from "../../core/planning/plan-of";
import type { PlanRequest, Preview } from "../../core/planning/request";
import { waitingIn } from "../../core/promotion";
import type { Baseline } from "../../core/records";
import type { Stored } from "../../core/stack/stored";
import { labelOf } from "../../core/stack/urn";
import { isPartlyUnknown } from "../../core/stack/values";
import { liveIn, recordOf, type State, slotOf } from "../../core/state";
import { asideFor } from "../../core/watch/aside";
import { rollbackNotice } from "../../core/watch/round";
import { hasStrayed } from "../../core/watch/strays";
import type { Context } from "../context";
import type { Plan } from "../events";
import { previewProgram } from "./preview";
import { shownVersion } from "./versions";

/** By slot or URN: a phrase for each change. */
type Changes = Map<string, string>;

/** Resuming a verified generation and removing a failed one only finish what an earlier run began. */
function changesIn({ units, resources }: Plan, { steps }: Preview): Changes {
  const changes: Changes = new Map();
  for (const { unit, member, action, why } of units) {
    const slot = slotOf(unit, member);
    const begun = ["same", "resume", "return"].includes(action) && why.length === 0;
    if (!begun) changes.set(slot, `${slot} (${why.join(", ") || action})`);
  }
  for (const { urn, action } of resources) {
    const oldCopy = steps.get(urn)?.every(({ op }) => op === "delete-replaced" || op === "same");
    if (!oldCopy) changes.set(urn, `${labelOf(urn)} (${action})`);
  }
  return changes;
}

/** What the program would change on this baseline, with no regard to age or health. */
async function changesOn(
  baseline: Baseline,
  context: Context,
  stored: Stored,
  state: State,
  request: PlanRequest,
  goal: Goal,
): Promise<Changes> {
  // A run that did not finish may have shown `candidates` a generation that is not stored.
  const unsettled = goal.units.filter(({ readsCandidates }) => readsCandidates && state.ledger.bases);
  const pinned = { baseline, unsettled: unsettled.map(({ name }) => name) };
  const result = await previewProgram(context, stored, state, {
    params: goal.params,
    forced: new Map(),
    probes: false,
    pinned,
    refreshesItself: request.refreshesItself,
  });
  const plan = planOf(context.stack.name, result, { ...goal, units: result.units }, stored);
  const changes = changesIn(plan, result);
  for (const { urn, properties } of unsettled.length > 0 ? plan.resources : []) {
    const isUnknown = (path: string): boolean =>
      isPartlyUnknown(result.registrations.get(urn)?.inputs[path.replace(/[.[].*/, "")] ?? null);
    if (properties.length > 0 && properties.every(isUnknown)) changes.delete(urn);
  }
  // A member that was deleted to make room is not a new one, and a reader may be on either side of an open switch.
  for (const { unit, member } of baseline.served) {
    if (!liveIn(state, slotOf(unit, member))) changes.delete(slotOf(unit, member));
  }
  const open = state.generations.filter(({ slot }) => recordOf(state, slot)?.switching);
  for (const urn of stored.readersOf(open)) changes.delete(urn);
  for (const key of damageIn(result, stored, request)) changes.delete(key);
  return changes;
}

/** The slots and readers that would change only to undo what has happened in the cloud to units that heal. */
function damageIn(preview: Preview, stored: Stored, { beforeRefresh, watcher }: PlanRequest): string[] {
  const { units, state, readers } = preview;
  return units
    .filter(({ heal }) => heal)
    .flatMap(({ name, slots }) => {
      const lost = slots.filter(({ change }) => change?.differences.every(({ kind }) => kind === "lost"));
      const live = liveGenerations(state).filter(({ slot }) => recordOf(state, slot)?.unit === name);
      const isMissing = (urn: string): boolean =>
        !stored.checkpoint.get(urn) && (watcher?.isDeployed === true || beforeRefresh?.get(urn) !== undefined);
      const mended = watcher?.heals.includes(name) ? [...(readers.get(name) ?? [])] : [];
      return [
        ...lost.map(({ slot }) => slot),
        ...mended.filter((urn) => isMissing(urn) || hasStrayed(urn, preview, stored, live)),
      ];
    });
}

/** The watched values that differ from those of the last run that finished. */
export function movesIn(context: Context, { ledger }: State): NonNullable<Plan["moved"]> {
  const before = lastGood(ledger);
  const redact = (text: string): string => context.redactor.redact(text);
  return movedBetween(before, context.watched).map((name) => ({
    name,
    from: shownVersion(before[name], redact),
    to: shownVersion(context.watched[name], redact),
  }));
}

/** `moved` has, for each slot that no edit changed, the watched values that did. */
function attributed(goal: Goal, moved: Map<string, string[]>): Goal["units"] {
  const isWatched = (name: string): boolean =>
    goal.units.some((unit) => unit.name === name && unit.slots.some(causeOf));
  const causeOf = ({ slot, change }: Goal["units"][number]["slots"][number]): string[] | undefined => {
    const names = moved.get(slot) ?? [];
    if (change?.reason !== "changed" || names.length === 0) return undefined;
    return onlyFollows(change) && !change.follows.some(isWatched) ? undefined : names;
  };
  return goal.units.map((unit) => ({
    ...unit,
    slots: unit.slots.map((slot) => {
      const names = causeOf(slot);
      // With several, the paths say more than the names could.
      const watched = names?.length === 1 ? names[0] : undefined;
      return names && slot.change ? { ...slot, change: { ...slot.change, reason: "watched", watched } } : slot;
    }),
  }));
}

/**
 * Gives a goal the reasons of its watched changes, and the bases to store. A change is the program's own if it is
 * still there on every baseline. With `onlyTriggered`, such a change is refused, or left aside by a run that heals.
 */
export async function withTriggers(
  context: Context,
  stored: Stored,
  { state, request, result }: { state: State; request: PlanRequest; result: Preview },
  previewed: Goal,
): Promise<Goal> {
  const goal = { ...previewed, source: request.watcher?.source ?? previewed.source };
  const hasTriggers = Object.keys(goal.watched).length > 0 || goal.units.some(({ maxAge, heal }) => maxAge || heal);
  if (!hasTriggers && !goal.source && !request.onlyTriggered) return goal;
  const waiting = request.onlyTriggered ? waitingIn(state) : [];
  if (waiting.length > 0 && !request.watcher?.heals.length)
    throw stillWaits(
      context,
      waiting.map(({ id }) => id),
    );
  const plan = planOf(context.stack.name, result, goal, stored);
  const left = changesIn(plan, result);
  if (left.size + waiting.length === 0) return { ...goal, bases: plan.hasChanges ? state.ledger.bases : undefined };
  const bases = baselinesOf(state);
  const moves = bases.map(({ watched }) => movedBetween(watched, goal.watched));
  if (!request.onlyTriggered && moves.flat().length === 0) return { ...goal, bases };

  const moved = new Map<string, string[]>();
  const needed: Baseline[] = [];
  for (const [index, baseline] of bases.entries()) {
    if (left.size === 0) break;
    const changes = await changesOn(baseline, context, stored, state, request, goal);
    const explained = [...left.keys()].filter((key) => !changes.has(key));
    if (index === 0 || explained.length > 0) needed.push(baseline);
    for (const key of explained) moved.set(key, moves[index] ?? []);
    for (const key of explained) left.delete(key);
    for (const key of left.keys()) left.set(key, changes.get(key) ?? key);
  }
  if (left.size + waiting.length === 0) return { ...goal, units: attributed(goal, moved), bases: needed };
  if (!request.onlyTriggered) return { ...goal, units: attributed(goal, moved), bases };
  const staying = [...left.keys(), ...waiting.map(({ slot }) => slot)];
  const aside = request.watcher && asideFor(request.watcher, staying, result, plan);
  if (aside) {
    // The run ends no other run's work, but it may go back to older values than that began on.
    const first = beforeUnfinished(state.ledger);
    const kept = state.ledger.bases?.flatMap((base) =>
      base === first && movedBetween(base.watched, goal.watched).length > 0
        ? [
            { ...base, watched: goal.watched },
            { ...base, left: true },
          ]
        : base,
    );
    return { ...goal, units: attributed(goal, moved), bases: kept, aside };
  }
  if (left.size === 0)
    throw stillWaits(
      context,
      waiting.map(({ id }) => id),
    );
  throw new ChangeoverError(
    `The program has changes that no trigger asked for: ${abridge([...left.values()], 5).join("; ")}. Nothing was changed.`,
    {
      code: "not-triggered",
      fix: `Apply them with \`changeover up --stack ${context.stack.name}\`, or revert them. Triggers wait until then.`,
    },
  );
}

function stillWaits({ stack }: Context, ids: string[]): ChangeoverError {
  return new ChangeoverError(
    `${ids.join(", ")} waits for a person, and a trigger may neither promote nor discard it.`,
    {
      code: "not-triggered",
      fix: `Run \`changeover promote\` or \`changeover discard\` on stack ${stack.name}. Triggers wait until then.`,
    },
  );
}

export function refuseAfterRollback(context: Context, state: State): void {
  const notice = rollbackNotice(state);
  if (!notice) return;
  throw new ChangeoverError(`${notice} Nothing was changed.`, {
    code: "not-triggered",
    fix: `Fix or pin what was wrong, then run \`changeover up --stack ${context.stack.name}\`. Triggers wait until then.`,
  });
}
