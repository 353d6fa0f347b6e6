import { liveGenerations } from "../../core/baseline";
import { converge, type Ending } from "../../core/converge";
import { mapValues } from "../../core/data";
import { ChangeoverError, Interrupted } from "../../core/errors";
import { isIrreplaceable, isUnclassified } from "../../core/holders";
import { resourceChange } from "../../core/planning/plan-of";
import { refuseProtected } from "../../core/planning/refusals";
import { type EngineFault, failureOf, subjectsIn } from "../../core/scope/faults";
import { hasDeleteHooks } from "../../core/stack/checkpoint";
import { leaksIn, leakWarning } from "../../core/stack/leaks";
import type { Stored } from "../../core/stack/stored";
import {
  generationTypeOf,
  isBookkeeping,
  isDefaultProvider,
  labelOf,
  rootType,
  typeOf,
  types,
} from "../../core/stack/urn";
import { recordOf, stateOf } from "../../core/state";
import { pulumi } from "../../pulumi/cli";
import type { EngineEvent } from "../../pulumi/engine-events";
import type { Context } from "../context";
import { deleteWithHooks } from "../engine/as-stored";
import { operate } from "../engine/operate";
import type { Plan, Result } from "../events";
import { locked } from "../journal/locked";
import type { RunOptions } from "../options";
import { failureFrom, reportResource } from "../pass/execute";
import type { PulumiStackDriver } from "../stack-driver";
import { approved, configure } from "./up";

export interface DestroyOptions extends RunOptions {
  /** Afterwards, removes the stack itself, its configuration file and its history. */
  remove?: boolean | undefined;
}

function planFor({ context, stored }: PulumiStackDriver): Plan {
  const { state, checkpoint } = stored;
  const plain = checkpoint.resources.filter(
    ({ urn, custom, external }) => custom && !external && !isBookkeeping(urn) && !generationTypeOf(urn),
  );
  refuseProtected(stored, state.generations);
  const guarded = plain.find(({ protect }) => protect);
  if (guarded)
    throw new ChangeoverError(`${labelOf(guarded.urn)} is protected, so nothing was destroyed.`, {
      code: "plan-refused",
      fix: `To release it: pulumi state unprotect '${guarded.urn}'`,
    });
  const live = liveGenerations(state);
  return {
    stack: context.stack.name,
    units: live.map(({ slot, number }) => ({
      unit: recordOf(state, slot)?.unit ?? slot,
      member: recordOf(state, slot)?.member,
      action: "remove",
      from: number,
      why: [],
    })),
    resources: plain.map(({ urn }) => resourceChange(urn, "delete")),
    cleanup: state.generations
      .filter((generation) => !live.includes(generation))
      .map((generation) => ({ generation: generation.id, state: stateOf(state, generation) })),
    warnings: leaksIn(checkpoint).map(leakWarning),
    hasChanges: plain.length + state.generations.length > 0,
  };
}

async function takeDown(driver: PulumiStackDriver): Promise<Ending | undefined> {
  const { context } = driver;
  const { options } = context;
  await driver.read();
  await configure(context);
  if (options.refresh) await driver.refreshAll();
  const { state } = driver.stored;
  const skipRetire = driver.skipped(state);
  const assumeStopped = driver.assumedStopped(state);
  if (!(await approved(driver, planFor(driver)))) return undefined;
  await driver.record({
    kind: "counters",
    slots: mapValues(state.ledger.slots, ({ unit, member, last }) => ({ unit, member, last, marks: {} })),
  });
  await prepareRetirement(driver);
  const { stored } = driver;
  const retired = await converge(
    driver,
    { kind: "destroy", skipRetire, assumeStopped },
    { stored, state: stored.state, switchUnconfirmed: false },
  );
  if (retired.failures.length > 0) return retired;

  await driver.record({ kind: "pass", run: context.runId, purpose: "destroy" });
  const subjectOf = subjectsIn(state);
  const faults = await deleteAll(driver, (event) => reportResource(context, event, subjectOf)).catch((error) => {
    if (!options.signal?.aborted) throw error;
    return undefined;
  });
  const failures = faults?.map((fault) => failureOf({ ...fault, op: "delete" }, subjectOf(fault.urn ?? ""))) ?? [
    failureFrom(new Interrupted()),
  ];
  return { state: (await driver.read()).state, failures, stranded: false, seen: [] };
}

/** Retire steps need to know which servers are still there, their addresses, and today's credentials. */
async function prepareRetirement(driver: PulumiStackDriver): Promise<void> {
  const { stored, context } = driver;
  const draining = stored.state.generations.filter(({ seal }) =>
    seal?.steps.some(({ phase }) => phase === "retire" || phase === "handOver"),
  );
  if (draining.length === 0) return;
  if (!context.options.refresh) await driver.refresh(stored.managedIn(draining));
  await driver.tryPlan((await driver.read()).state, new Map());
}

/** Only the ledger says which servers hold data, so where any does, it outlasts them in a `destroy` that is cut short. */
function beforeLedger({ state, checkpoint }: Stored): string[] {
  if (!state.generations.some((each) => isIrreplaceable(state, each) || isUnclassified(state, each))) return [];
  const isLast = (urn: string): boolean => [rootType, types.ledger].includes(typeOf(urn)) || isDefaultProvider(urn);
  return [...new Set(checkpoint.resources.map(({ urn }) => urn))].filter((urn) => !isLast(urn));
}

/** Readers that have lost their dependency on a server, so that Pulumi would not know to delete them first. */
function orphansIn(stored: Stored): string[] {
  return [...stored.checkpoint.withDependents(stored.naming(stored.unlinked(), stored.state.generations))];
}

async function deleteAll(driver: PulumiStackDriver, onEvent: (event: EngineEvent) => void): Promise<EngineFault[]> {
  const { context, stored } = driver;
  let tries = 0;
  return driver.withCredentials(async () => {
    const isRetry = tries++ > 0;
    const hasHooks = stored.checkpoint.resources.some(hasDeleteHooks);
    const current = isRetry || hasHooks ? await driver.read() : stored;
    const faults = hasHooks ? await deleteWithHooks(context, current, onEvent) : [];
    for (const urns of [...(hasHooks ? [] : [orphansIn(current), beforeLedger(current)]), undefined])
      if (faults.length === 0) faults.push(...(await operate(context, "destroy", urns, onEvent)));
    return faults;
  });
}

export async function destroy(context: Context, remove: boolean | undefined): Promise<Result> {
  const { stack } = context;
  const result = await locked(context, "destroy", takeDown);
  if (remove && result.outcome === "done") {
    await pulumi(stack.companion, ["stack", "rm", "--stack", stack.companionName, "--yes", "--force"]);
    await pulumi(stack.workspace, ["stack", "rm", "--stack", stack.name, "--yes"]);
  }
  return result;
}
