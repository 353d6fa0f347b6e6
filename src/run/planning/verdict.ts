// Compares one build in a preview with the generation that it was built as.
import { formatDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import { explain, unknownDigest } from "../../core/explain";
import type { Change } from "../../core/goal";
import type { Reason } from "../../core/records";
import { generationTypeOf, isBookkeeping, isProvider, labelOf, nameOf } from "../../core/stack/urn";
import { isPartlyUnknown } from "../../core/stack/values";
import { type Generation, marksOf, type State } from "../../core/state";
import type { Declared, Draft } from "../../protocol/messages";
import type { EngineStep } from "../../pulumi/engine-events";
import type { Stored } from "../../pulumi/stored";
import type { Execution } from "../engine/execution";

/** A reason for a new generation that is not in the program. */
export interface ForcedRebuild {
  reason: Reason;
  why: string;
}

export interface Verdict {
  draft: Draft;
  compared: Generation | undefined;
  /** Absent if `compared` is what the program describes. */
  change: Omit<Change, "follows"> | undefined;
  adopts: boolean;
  /** Something that it reads is not known yet. */
  uncertain: boolean;
  /** A resource that its provider can only change by replacing it. */
  replaced: string | undefined;
}

export function propertiesOf({ diffs, keys, detailedDiff }: EngineStep): string[] {
  return [...new Set([...(keys ?? []), ...(diffs?.length ? diffs : Object.keys(detailedDiff ?? {}))])].filter(
    (key) => !key.startsWith("__"),
  );
}

export interface Evidence {
  execution: Execution;
  stored: Stored;
  state: State;
  unit: Declared;
  draft: Draft;
  compared: Generation | undefined;
  demand: ForcedRebuild | undefined;
  /** Age and health are no reasons. */
  pinned: boolean;
}

export function verdictOn(evidence: Evidence): Verdict {
  const { execution, stored, state, unit, draft, compared } = evidence;
  const type = generationTypeOf(draft.urn);
  const isOwn = (urn: string): boolean => generationTypeOf(urn) === type && !isBookkeeping(urn) && !isProvider(urn);
  const all = [...execution.steps.values()].flat();
  const steps = all.filter((step) => isOwn(step.urn) && step.new?.custom && !step.op.startsWith("read"));
  const changed = steps.filter(({ op }) => op !== "same");
  const registrations = [...execution.relay.registrations.values()].filter(({ urn, managed }) => managed && isOwn(urn));
  const unknown = registrations.flatMap(({ urn, inputs }) =>
    Object.keys(inputs)
      .filter((key) => isPartlyUnknown(inputs[key] ?? null))
      .map((key) => `${nameOf(urn)}.${key}`),
  );
  const uncertain = unknown.length > 0 || Object.values(draft.seal.fingerprint.digests).includes(unknownDigest);
  const phrases = changed.flatMap((step) => {
    const paths = propertiesOf(step).map((property) => `${nameOf(step.urn)}.${property}`);
    if (step.op === "create") return [`${nameOf(step.urn)} added`];
    return paths.length > 0
      ? paths.map((path) => (unknown.includes(path) ? `${path} will change` : `${path} changed`))
      : [`${nameOf(step.urn)} changed`];
  });

  const arrival = steps.find(({ old }) => old && generationTypeOf(old.urn) !== type);
  if (arrival && (compared?.seal || phrases.length > 0)) {
    throw new ChangeoverError(
      `${unit.name} cannot adopt ${labelOf(arrival.urn)}: ${compared?.seal ? "it already has a generation" : [...new Set(phrases)].join(", ")}.`,
      {
        fix: compared?.seal
          ? "Only a new unit can adopt."
          : "Describe the resources exactly as they are, without gen.name. Adopt them first, and change them in a later run.",
        where: execution.relay.registrations.get(arrival.urn)?.where ?? unit.where,
      },
    );
  }
  const verdict = {
    draft,
    compared,
    adopts: arrival !== undefined && !compared,
    uncertain,
    replaced: changed.find(({ op }) => op === "replace")?.urn,
  };
  if (!compared) return { ...verdict, change: { reason: "first", why: [], rebuild: true } };

  const seen = new Set(all.map(({ old }) => old?.urn));
  const gone = stored
    .placementOf(compared)
    .resources.filter(({ urn, custom, external }) => custom && !external && isOwn(urn) && !seen.has(urn));
  const differences = new Set([
    ...(compared.seal ? explain(compared.seal.fingerprint, draft.seal.fingerprint) : []),
    ...phrases,
    ...gone.map(({ urn }) => `${nameOf(urn)} removed`),
    ...unknown.map((path) => `${path} will change`),
    ...(marksOf(state, compared).updating ? ["its last update did not finish"] : []),
  ]);
  // What is not known yet usually follows from what is.
  const causes = [...differences].filter((phrase) => !phrase.endsWith("will change"));
  const why = causes.length > 0 ? causes : [...differences];
  const demand = evidence.pinned ? undefined : demandOn(evidence, compared);
  if (!demand && why.length === 0) return { ...verdict, change: undefined };
  const reason = demand && (why.length === 0 || demand.reason === "unhealthy") ? demand.reason : "changed";
  return {
    ...verdict,
    change: { reason, why: [...(demand ? [demand.why] : []), ...why], rebuild: demand !== undefined },
  };
}

function demandOn({ state, unit, demand }: Evidence, compared: Generation): ForcedRebuild | undefined {
  if (demand) return demand;
  if (marksOf(state, compared).rejected) return { reason: "unhealthy", why: "it failed its checks" };
  if (!compared.seal && !compared.birth.adopted) return { reason: "unhealthy", why: "part of it was deleted" };
  const old = unit.maxAge !== undefined && Date.now() - compared.birth.createdAt >= unit.maxAge;
  return old ? { reason: "maxAge", why: `older than ${formatDuration(unit.maxAge ?? 0)}` } : undefined;
}
