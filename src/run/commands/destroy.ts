import { converge, type Ending } from "../../core/converge";
import { mapValues } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { generationTypeOf, isBookkeeping, labelOf } from "../../core/stack/urn";
import { liveIn, recordOf, stateOf } from "../../core/state";
import { pulumi } from "../../pulumi/cli";
import type { Context } from "../context";
import { Interrupted } from "../engine/execution";
import { operate } from "../engine/operate";
import type { Plan, Result } from "../events";
import { locked } from "../journal/locked";
import { leaksIn, leakWarning } from "../leaks";
import type { RunOptions } from "../options";
import { failureFrom, failureOf, reportResource, subjectsIn } from "../pass/execute";
import { resourceChange } from "../planning/plan";
import { refuseProtected } from "../planning/refusals";
import type { PulumiStackDriver } from "../stack-driver";
import { approved } from "./up";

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
      fix: `To release it: pulumi state unprotect '${guarded.urn}'`,
    });
  const live = state.generations.filter((generation) => liveIn(state, generation.slot) === generation);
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
  if (options.refresh) await driver.refreshOnly(undefined);
  const state = await driver.read();
  const skipRetire = driver.named(options.skipRetire, "--skip-retire", state).map(({ id }) => id);
  if (!(await approved(driver, planFor(driver)))) return undefined;
  await driver.record({
    kind: "counters",
    slots: mapValues(state.ledger.slots, ({ unit, member, last }) => ({ unit, member, last, marks: {} })),
  });
  const retired = await converge(driver, { kind: "destroy", skipRetire }, { state, doubt: false });
  if (retired.failures.length > 0) return retired;

  await driver.record({ kind: "pass", run: context.runId, purpose: "destroy" });
  const subjectOf = subjectsIn(state);
  const faults = await operate(context, "destroy", undefined, (event) =>
    reportResource(context, event, subjectOf),
  ).catch((error) => {
    if (!options.signal?.aborted) throw error;
    return undefined;
  });
  const failures = faults?.map((fault) => failureOf(fault, subjectOf, false, true)) ?? [failureFrom(new Interrupted())];
  return { state: await driver.read(), failures, stranded: false };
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
