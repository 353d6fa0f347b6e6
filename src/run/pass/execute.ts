// Carries out one pass: starts the update, lets the core direct it, and tells how it ended.

import { ChangeoverError, type ErrorDetails, Interrupted, messageOf } from "../../core/errors";
import { type Failure, isSwitch, type Outcome } from "../../core/pass";
import type { PassDriver } from "../../core/pass-driver";
import { subjectsIn } from "../../core/scope/faults";
import type { Setting } from "../../core/scope/scope";
import { UpdateScope } from "../../core/scope/update-scope";
import { generationTypeOf, isBookkeeping, nameOf } from "../../core/stack/urn";
import { secretOnWire } from "../../core/stack/values";
import { encode } from "../../format/decode";
import type { EngineEvent } from "../../pulumi/engine-events";
import { Missed, type RelayPolicy } from "../../pulumi/relay";
import type { Context } from "../context";
import { EngineEnded, Execution } from "../engine/execution";
import type { ResourceChange } from "../events";
import { PolicyCheck } from "../policy-check";
import { PulumiPassDriver } from "./driver";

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

export function policyOf(scope: UpdateScope): RelayPolicy {
  return {
    targets: scope.scope.targets,
    treat: (registration) => scope.treat(registration),
    registered: (registration, treatment) => void scope.registered(registration, treatment),
    stackOutputs: (declared) => scope.stackOutputs(declared),
  };
}

export async function executePass(
  context: Context,
  setting: Setting,
  direct: (driver: PassDriver) => Promise<Failure[]>,
  paused: PassDriver["paused"],
): Promise<Pick<Outcome, "failures" | "again">> {
  const scope = new UpdateScope(setting);
  const subjectOf = subjectsIn(setting.state, scope.scope.built);
  const packs = new PolicyCheck(context, setting.pass, scope.scope.targets);
  let execution: Execution;
  try {
    execution = await Execution.start(context, setting.stored, {
      preview: false,
      runsProgram: scope.needsProgram,
      isFollowed: isSwitch(setting.pass),
      policy: policyOf(scope),
      handlers: { attempt: (urn, attempt) => execution.writeOutputs(urn, { attempt: secretOnWire(encode(attempt)) }) },
      skipsPolicyPacks: !packs.applies,
      onEvent: (event) => {
        packs.hear(event);
        reportResource(context, event, subjectOf);
      },
    });
  } catch (error) {
    if (error instanceof Interrupted) return { failures: [failureFrom(error)] };
    throw error;
  }
  const outcome = await direct(new PulumiPassDriver(execution, scope, (event) => context.emit(event), paused)).catch(
    (error: Error) => error,
  );
  const faults = (await execution.close()).map((fault) => scope.explain(fault));
  if (!(outcome instanceof Error)) return packs.judge({ failures: [...outcome, ...faults] });
  if (outcome instanceof Missed) return packs.judge({ failures: faults, again: true });
  const engineFirst = faults.length > 0 && (outcome instanceof EngineEnded || !ChangeoverError.is(outcome));
  return packs.judge({ failures: engineFirst ? faults : [failureFrom(outcome)] });
}

export function failureFrom(error: unknown): Failure {
  const { code, fix, where }: ErrorDetails = ChangeoverError.is(error) ? error : {};
  return {
    code,
    phase: error instanceof Interrupted ? "interrupted" : "program",
    message: messageOf(error),
    fix,
    where,
  };
}
