// Compares one build in a preview with the generation that it was built as.
import { departuresFrom } from "../attempt";
import { formatDuration } from "../duration";
import { ChangeoverError } from "../errors";
import type { Change, ForcedRebuild } from "../goal";
import { isIrreplaceable } from "../holders";
import type { Declared, Draft } from "../program";
import { isManaged } from "../stack/checkpoint";
import type { Stored } from "../stack/stored";
import { isTemporary } from "../stack/temporary";
import { type EngineStep, type Exchange, isChange, isProvided, mainStep } from "../stack/update";
import { generationTypeOf, isBookkeeping, isProvider, labelOf, nameOf } from "../stack/urn";
import { isPartlyUnknown } from "../stack/values";
import { type Generation, liveIn, marksOf, type State } from "../state";
import { type Cause, causeOf, pathsOf } from "./cause";
import {
  comparableDigests,
  compareFingerprints,
  type Difference,
  distinct,
  phraseOf,
  unknownDigest,
} from "./differences";
import type { PlanRequest } from "./request";

export interface SlotDiff {
  draft: Draft;
  compared: Generation | undefined;
  /** Absent if `compared` is what the program describes. */
  change: Omit<Change, "follows"> | undefined;
  adopts: boolean;
  /** Something that it reads is not known yet. */
  uncertain: boolean;
  /** A resource that its provider can only change by replacing it. */
  replaced: string | undefined;
  /** The URNs of the resources that it would have, without those that outlive a delete, and of those that it would lose. */
  parts: string[];
  removed: string[];
  /** Changes that a provider shows though nothing has changed. They are no reason for a new generation. */
  spurious: EngineStep[];
}

export interface Comparison {
  exchange: Exchange;
  stored: Stored;
  state: State;
  request: PlanRequest;
  unit: Declared;
  draft: Draft;
  compared: Generation | undefined;
  forced: ForcedRebuild | undefined;
  now: number;
}

export function diffSlot(comparison: Comparison): SlotDiff {
  const { exchange, stored, state, request, draft, compared } = comparison;
  const type = generationTypeOf(draft.urn);
  const isOwn = (urn: string): boolean => generationTypeOf(urn) === type && !isBookkeeping(urn) && !isProvider(urn);
  const all = [...exchange.steps].flatMap(([urn, steps]) => (isOwn(urn) && mainStep(steps)) || []);
  const steps = all.filter((step) => step.new?.custom && !step.op.startsWith("read"));
  const unknown = [...exchange.registrations.values()]
    .filter((registration) => isProvided(registration) && isOwn(registration.urn))
    .flatMap(({ urn, inputs, trigger = null }) =>
      Object.entries({ ...inputs, replacementTrigger: trigger })
        .filter(([, value]) => isPartlyUnknown(value))
        .map(([key]) => `${nameOf(urn)}.${key}`),
    );
  const causes = new Map(
    steps.filter(isChange).map((step): [EngineStep, Cause] => {
      // A waiting candidate has to go through the engine to be used, so any diff rules it out.
      const known = compared?.seal && compared === liveIn(state, compared.slot) && marksOf(state, compared);
      return [step, known ? causeOf(step, exchange, stored, request, known) : "edit"];
    }),
  );
  const among = (...wanted: Cause[]): EngineStep[] =>
    [...causes].flatMap(([step, cause]) => (wanted.includes(cause) ? step : []));
  const changes = among("edit", "outside").flatMap((step): Difference[] => {
    if (step.op === "create" && compared?.attempt?.pending.includes(labelOf(step.urn))) return [];
    if (step.op === "create") return [{ kind: "added", path: nameOf(step.urn) }];
    return pathsOf(step).map((path) => ({ kind: unknown.includes(path) ? "unknown" : "changed", path }));
  });
  const { fingerprint } = draft.seal;
  const [, digests] = comparableDigests(compared?.seal?.fingerprint ?? fingerprint, fingerprint);
  const seen = new Set([...exchange.steps.values()].flatMap((each) => each.map(({ old }) => old?.urn)));
  const had = compared ? stored.placementOf(compared).resources : [];
  const gone = had.filter((each) => isManaged(each) && !seen.has(each.urn) && !isTemporary(each.urn));
  const diff = {
    draft,
    compared,
    adopts: isAdoption(comparison, steps, changes),
    uncertain: unknown.length > 0 || Object.values(digests).includes(unknownDigest),
    replaced: steps.find(({ op }) => op === "replace")?.urn,
    spurious: among("spurious"),
    parts: steps.filter((step) => !step.new?.retainOnDelete).map(({ urn }) => urn),
    removed: gone.map(({ urn }) => urn),
  };
  if (!compared) return { ...diff, change: { reason: "first", differences: [], rebuild: true } };

  const lost = compared.lost ?? [];
  const isRetry = request.retry?.includes(compared.id) === true;
  const isBegun = compared.attempt !== undefined && liveIn(state, compared.slot)?.id !== compared.id;
  const found = distinct([
    ...lost.map((path): Difference => ({ kind: "lost", path })),
    ...(compared.seal ? compareFingerprints(compared.seal.fingerprint, draft.seal.fingerprint) : []),
    ...(compared.attempt && isBegun ? departuresFrom(compared.attempt, draft, isRetry) : []),
    ...changes.filter(({ kind, path }) => kind !== "added" || !lost.includes(path)),
    ...gone.map(({ urn }): Difference => ({ kind: "removed", path: nameOf(urn) })),
    ...(isBegun ? [] : unknown).map((path): Difference => ({ kind: "unknown", path })),
    ...(marksOf(state, compared).updating ? [{ kind: "unfinished", path: "" } as const] : []),
  ]);
  // What is not known yet usually follows from what is.
  const known = found.filter(({ kind }) => kind !== "unknown");
  const differences = known.length > 0 ? known : found;
  const forced = request.pinned ? undefined : forcedOn(comparison, compared);
  if (!forced && differences.length === 0) return { ...diff, change: undefined };
  const reason = forced && (differences.length === 0 || forced.reason === "unhealthy") ? forced.reason : "changed";
  const unexplained = among("outside").flatMap(pathsOf);
  return { ...diff, change: { reason, differences, forced, rebuild: forced !== undefined, unexplained } };
}

/** Whether the build's resources are ones that the stack has outside any unit. Refuses an adoption that would change them. */
function isAdoption(
  { exchange, unit, draft, compared }: Comparison,
  steps: EngineStep[],
  changes: Difference[],
): boolean {
  const arrival = steps.find(({ old }) => old && generationTypeOf(old.urn) !== generationTypeOf(draft.urn));
  if (!arrival || (!compared?.seal && changes.length === 0)) return arrival !== undefined && !compared;
  const why = compared?.seal ? "it already has a generation" : distinct(changes).map(phraseOf).join(", ");
  throw new ChangeoverError(`${unit.name} cannot adopt ${labelOf(arrival.urn)}: ${why}.`, {
    code: "plan-refused",
    fix: compared?.seal
      ? "Only a new unit can adopt."
      : "Describe the resources exactly as they are, without gen.name. Adopt them first, and change them in a later run.",
    where: exchange.registrations.get(arrival.urn)?.where ?? unit.where,
  });
}

function forcedOn({ state, request, unit, forced, now }: Comparison, compared: Generation): ForcedRebuild | undefined {
  if (forced) return forced;
  if (marksOf(state, compared).rejected) return { reason: "unhealthy", why: "it failed its checks" };
  if (!isIrreplaceable(state, compared)) {
    if (!compared.seal && !compared.birth.adopted && (!compared.attempt || marksOf(state, compared).served))
      return { reason: "unhealthy", why: "part of it was deleted" };
    if (marksOf(state, compared).retiring) return { reason: "unhealthy", why: "it has begun to retire" };
  }
  const { maxAge } = unit;
  const isOld = maxAge !== undefined && !request.ageless && now - compared.birth.createdAt >= maxAge;
  return isOld ? { reason: "maxAge", why: `older than ${formatDuration(maxAge)}` } : undefined;
}
