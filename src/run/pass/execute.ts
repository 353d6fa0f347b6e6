// Carries out one pass: starts the update, lets the core conduct it, and tells how it ended.
import { ChangeoverError, messageOf } from "../../core/errors";
import type { Failure, Outcome, Pass } from "../../core/pass";
import type { PassDriver } from "../../core/pass-driver";
import {
  chainOf,
  generationTypeOf,
  isBookkeeping,
  isProvider,
  labelOf,
  nameOf,
  typeOf,
  types,
} from "../../core/stack/urn";
import { marksOf, type State } from "../../core/state";
import type { EngineEvent } from "../../pulumi/engine-events";
import { type Stored, typeOfGeneration } from "../../pulumi/stored";
import { exactly, ofType } from "../../pulumi/targets";
import type { Context } from "../context";
import { EngineEnded, Execution, Interrupted } from "../engine/execution";
import type { EngineFault } from "../engine/faults";
import { operate } from "../engine/operate";
import type { ResourceChange } from "../events";
import type { Preview } from "../planning/preview";
import { PulumiPassDriver } from "./driver";
import { Guard } from "./guard";
import { Scope } from "./scope";

/** The pass left out a resource that it should have made. It has been added, for the next try. */
class Missed extends ChangeoverError {}

export interface Performance {
  context: Context;
  stored: Stored;
  state: State;
  pass: Pass;
  preview: Preview | undefined;
  /** Grows when a pass finds that it has left something out. */
  extraTargets: string[];
}

const shown: Record<string, ResourceChange["action"]> = {
  create: "create",
  update: "update",
  delete: "delete",
  import: "import",
  "create-replacement": "replace",
  "delete-replaced": "delete",
};

/** Reports an engine event, if it is about a resource that people know of. */
export function reportResource(
  context: Context,
  event: EngineEvent,
  subjectOf: (urn: string) => string | undefined,
): void {
  const step = (event.resourcePreEvent ?? event.resOutputsEvent ?? event.resOpFailedEvent)?.metadata;
  const action = step && shown[step.op];
  if (!step || !action) return;
  const { urn, type } = step;
  const subject = subjectOf(urn);
  const status = event.resourcePreEvent ? "started" : event.resOutputsEvent ? "done" : "failed";
  if (subject && type === generationTypeOf(urn) && action === "delete" && status === "done")
    context.emit({ type: "generation", subject, state: "deleted" });
  if ((step.new ?? step.old)?.custom && !isBookkeeping(urn))
    context.emit({ type: "resource", urn, resourceType: type, name: nameOf(urn), subject, action, status });
}

export function subjectsIn(state: State, built: Scope["built"] = new Map()): (urn: string) => string | undefined {
  const ids = new Map(state.generations.map((generation) => [typeOfGeneration(generation), generation.id]));
  return (urn) => ids.get(generationTypeOf(urn) ?? "") ?? built.get(generationTypeOf(urn) ?? "")?.id;
}

export async function perform(
  performance: Performance,
  direct: (driver: PassDriver) => Promise<Outcome>,
): Promise<Omit<Outcome, "committed">> {
  const { context, stored, state, pass, preview, extraTargets } = performance;
  const scope = new Scope(pass, state, stored, preview, extraTargets);
  const guard = new Guard(scope.built, preview?.registrations ?? new Map());
  const subjectOf = subjectsIn(state, scope.built);
  const skipped = new Set<string>();
  let execution: Execution;
  try {
    execution = await Execution.start(context, stored, {
      preview: false,
      runsProgram: needsProgram(performance, scope),
      targets: scope.targets,
      onEvent: (event) => reportResource(context, event, subjectOf),
      inspect: (registration, facts) => {
        const { urn, needs } = registration;
        guard.check(registration);
        if (facts.skipped) skipped.add(urn);
        const missed = facts.skipped && (pass.kind === "forward" || facts.implicit) ? [urn] : [];
        if (scope.targets?.has(urn)) missed.push(...needs.filter((need) => skipped.has(need)));
        if (missed.length === 0) return;
        extraTargets.push(...missed.flatMap((each) => patternsFor(stored, each)));
        throw new Missed(`${labelOf(urn)} was not targeted.`);
      },
    });
  } catch (error) {
    if (error instanceof Interrupted) return { failures: [failureFrom(error)] };
    throw error;
  }

  const { relay } = execution;
  const driver = new PulumiPassDriver({
    context,
    execution,
    stored,
    state,
    pass,
    scope,
    guard,
    planned: preview?.steps,
  });
  let halted = false;
  const outcome = await direct(driver)
    .then(async (result) => {
      if (result.failures.length > 0 || result.again) return result;
      const replacedNow = (urn: string): boolean => {
        const id = relay.registrations.get(urn)?.id;
        return Boolean(id) && id !== stored.checkpoint.get(urn)?.id;
      };
      halted = driver.strays.length > 0 || scope.keepsOldCopy(replacedNow);
      if (!halted) await execution.during(relay.held?.keepRest() ?? Promise.resolve());
      return result;
    })
    .catch((error: Error) => error);
  const passed = !(outcome instanceof Error) && outcome.failures.length === 0 && !outcome.again;
  const faults = await execution.finish(passed && !halted, driver.isComplete);

  const where = (urn: string | undefined): string | undefined => relay.registrations.get(urn ?? "")?.where;
  const failures = faults.map((fault) => ({
    ...failureOf(fault, subjectOf, driver.switched, passed),
    where: where(fault.urn),
  }));
  if (outcome instanceof Missed) return { failures: [], again: true };
  if (outcome instanceof Error) {
    const engineFirst = failures.length > 0 && (outcome instanceof EngineEnded || !ChangeoverError.is(outcome));
    return { failures: engineFirst ? failures : [failureFrom(outcome)] };
  }
  if (!halted || failures.length > 0) return { failures: [...outcome.failures, ...failures], again: outcome.again };

  // Ending the update well would have deleted something that is still in use, so its deletes are made apart.
  const unwanted = stored.checkpoint.resources
    .map(({ urn }) => urn)
    .filter(
      (urn) =>
        scope.targets?.has(urn) && !relay.held?.wasSent(urn) && !scope.needed.has(urn) && !driver.strays.includes(urn),
    )
    .filter((urn) => !isProvider(urn) && !execution.steps.has(urn) && typeOf(urn) !== types.ledger);
  const swept = await operate(context, "destroy", unwanted, (event) => reportResource(context, event, subjectOf));
  return { failures: swept.map((fault) => failureOf(fault, subjectOf, false, true)) };
}

/** Targets a new resource: with all of its type and under it, unless that would take in something that is stored. */
function patternsFor({ checkpoint }: Stored, urn: string): string[] {
  const chain = chainOf(urn);
  const isShared = checkpoint.resources.some((other) => chainOf(other.urn).startsWith(chain));
  return isShared ? [exactly(urn)] : [ofType(chain), ofType(`${chain}$**`)];
}

function needsProgram({ pass, state }: Performance, scope: Scope): boolean {
  if (pass.kind === "forward" || scope.readers.length > 0) return true;
  if (pass.units.some(({ slots, cluster }) => cluster || slots.some(({ switches }) => switches))) return true;
  return scope.removed.some((generation) => {
    const { served, retired } = marksOf(state, generation);
    return (
      served &&
      !retired &&
      !pass.skipRetire.includes(generation.id) &&
      generation.seal?.steps.some(({ phase }) => phase === "retire")
    );
  });
}

export function failureFrom(error: unknown): Failure {
  const { fix, where } = ChangeoverError.is(error) ? error : { fix: undefined, where: undefined };
  return { phase: error instanceof Interrupted ? "interrupted" : "program", message: messageOf(error), fix, where };
}

export function failureOf(
  { urn, op, message }: EngineFault,
  subjectOf: (urn: string) => string | undefined,
  switched: boolean,
  deleting: boolean,
): Failure {
  if (!urn || isBookkeeping(urn)) return { phase: deleting ? "delete" : "resource", message };
  const subject = subjectOf(urn);
  const phase = deleting && op?.startsWith("delete") ? "delete" : subject ? "create" : switched ? "switch" : "resource";
  const collides = phase === "create" && /already (exists|in use|taken)|duplicate|unique|conflict/i.test(message);
  return {
    phase,
    subject,
    message: `${labelOf(urn)}: ${message}`,
    fix: collides
      ? "Two generations exist side by side for a moment, so a fixed name collides. Name the resource with gen.name."
      : undefined,
  };
}
