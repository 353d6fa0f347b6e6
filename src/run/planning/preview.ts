// The core's previews, on the real engine and the real program.
import { ChangeoverError } from "../../core/errors";
import { Planner, type PreviewDriver } from "../../core/planning/preview";
import type { PlanRequest, Preview } from "../../core/planning/request";
import type { EngineFault } from "../../core/scope/faults";
import type { Stored } from "../../core/stack/stored";
import { isBookkeeping, labelOf } from "../../core/stack/urn";
import type { State } from "../../core/state";
import { ownConfig } from "../../pulumi/given-config";
import type { Context } from "../context";
import { EngineEnded, Execution } from "../engine/execution";

/** `meanwhile` can use the program, fully loaded, before the preview ends. */
export async function previewProgram(
  context: Context,
  stored: Stored,
  state: State,
  request: PlanRequest,
  meanwhile?: (execution: Execution, result: Preview) => Promise<void>,
): Promise<Preview> {
  const planner = new Planner(stored, state, request, context.now());
  for (;;) {
    let outputs: Preview["outputs"];
    const execution: Execution = await Execution.start(context, stored, {
      preview: true,
      runsProgram: true,
      refresh: request.refreshesItself,
      policy: {
        treat: () => ({ kind: "send" }),
        registered: async ({ urn, kind }) => {
          if (kind !== "custom" || !stored.placementAround(urn)?.seal || isBookkeeping(urn)) return undefined;
          await execution.heardOf(urn);
          return planner.isSpurious(urn, execution) ? "stored" : undefined;
        },
        stackOutputs: (declared) => {
          outputs = declared;
          return declared;
        },
      },
    });
    const result = await endingPreview(execution, async () => {
      const found = await planner.preview(driverOf(context, execution, state, request));
      if (!found) return { faults: [] };
      await meanwhile?.(execution, found);
      return { found, faults: await execution.endWithProgram() };
    });
    if (result.found) return { ...result.found, outputs, config: ownConfig(execution.update.request) };
  }
}

/** Runs `act` in a preview, and closes that. What the engine refused is thrown, as a fault of the program. */
export async function endingPreview<T extends { faults: EngineFault[] }>(
  execution: Execution,
  act: () => Promise<T>,
): Promise<T> {
  const outcome = await act().catch((error: Error) => error);
  const late = await execution.close();
  const faults = outcome instanceof Error ? late : outcome.faults;
  const fault = faults.find(({ urn }) => urn && !isBookkeeping(urn)) ?? faults[0];
  if (outcome instanceof Error && !(fault && outcome instanceof EngineEnded)) throw outcome;
  if (!fault) return outcome as T;
  const subject = fault.urn && !isBookkeeping(fault.urn) ? `${labelOf(fault.urn)}: ` : "";
  throw new ChangeoverError(subject + fault.message, {
    code: "invalid-program",
    where: execution.registrations.get(fault.urn ?? "")?.where,
  });
}

function driverOf(
  context: Context,
  execution: Execution,
  state: State,
  { params, pinned }: PlanRequest,
): PreviewDriver {
  return {
    steps: execution.steps,
    registrations: execution.registrations,
    load: (builds, existing) =>
      execution.load(state, { kind: "preview", builds, planned: [], existing, params }, pinned?.baseline.watched),
    idle: () => execution.idle(),
    draft: async (slot) => {
      const draft = await execution.call("seal", slot, undefined);
      context.today[slot] = draft.seal;
      await execution.heardOf(draft.sealUrn);
      return draft;
    },
    open: (opening) => execution.open(opening),
    health: (member) => execution.call("health", member, false),
    stages: (unit, outdated) => execution.call("stages", unit, outdated),
  };
}
