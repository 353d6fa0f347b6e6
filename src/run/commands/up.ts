import { converge, type Ending, recover, type Start } from "../../core/converge";
import { canonical } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { ForcedRebuild, Goal } from "../../core/goal";
import type { PlanRequest } from "../../core/planning/request";
import type { Checkpoint } from "../../core/stack/checkpoint";
import { labelOf } from "../../core/stack/urn";
import type { State } from "../../core/state";
import { checkVersion } from "../../pulumi/cli";
import type { Context } from "../context";
import type { Plan, Result } from "../events";
import { ofKind, readEntries } from "../journal/history";
import { locked } from "../journal/locked";
import { refuseAfterRollback } from "../planning/triggered";
import { forReview } from "../review";
import { type PreparedPlan, PulumiStackDriver } from "../stack-driver";

const requested: ForcedRebuild = { reason: "replace", why: "replacement requested" };

export function requestFor(driver: PulumiStackDriver, state: State, probes: boolean): PlanRequest {
  const { entries, context } = driver;
  // A `replace` that was killed or interrupted is finished by the next run, unless that would delete data.
  const last = ofKind(entries, "planned").at(-1);
  const ended = ofKind(entries, "ended").find(({ run }) => run === last?.run);
  if (context.options.target?.length && context.options.replace?.length)
    throw new ChangeoverError("--target changes no unit, so it cannot replace one.", { fix: "Give one or the other." });
  const carried = !ended || ended.outcome === "interrupted" ? (last?.replacing ?? []) : [];
  const named = driver.named(context.options.replace, "replace", state).map(({ id }) => id);
  const { onlyTriggered } = context.options;
  if (onlyTriggered) refuseAfterRollback(context, state);
  const forced = new Map([
    ...carried.map((id): [string, ForcedRebuild] => [id, { ...requested, carried: true }]),
    ...named.map((id): [string, ForcedRebuild] => [id, requested]),
  ]);
  return {
    params: state.ledger.params,
    forced,
    deleteData: driver.namedData(state),
    probes,
    onlyTriggered,
    defers: context.options.promote === false,
    target: context.options.target,
    ...driver.refreshed,
  };
}

/** Shows a plan, asks for approval if it has changes, and records it. */
export async function approved(
  { context, record }: PulumiStackDriver,
  plan: Plan,
  replacing: string[] = [],
): Promise<boolean> {
  const { plan: saved, out } = context.options;
  if (saved !== undefined || out !== undefined) {
    throw new ChangeoverError(
      `This command has no option ${out === undefined ? "plan" : "out"}. Nothing was changed.`,
      {
        fix: "Only `preview` saves a plan, and only `up` applies one.",
      },
    );
  }
  context.emit({ type: "plan", plan });
  if (plan.hasChanges && context.options.approve && !(await context.options.approve(plan))) return false;
  const units = plan.units.filter(({ action }) => action !== "same");
  await record({
    kind: "planned",
    run: context.runId,
    units,
    resources: plan.resources.length + plan.cleanup.length,
    replacing,
  });
  return true;
}

/** Saves the values of `-c`, once the stack is known to exist. */
export async function configure({ stack, options: { config, configPath = false } }: Context): Promise<void> {
  if (config) await (await import("../../pulumi/config.js")).saveConfig(stack, config, configPath);
}

/** The state that a plan can trust. */
export async function startOf(driver: PulumiStackDriver): Promise<Start> {
  await configure(driver.context);
  const start = await recover(driver);
  for (const urn of start.unrepeatable ?? [])
    driver.context.emit({
      type: "warning",
      text: `A run was killed while updating ${labelOf(urn)}, and its provider shows no change. If that provider cannot read from the cloud, check it there.`,
    });
  if (!driver.context.options.refresh) return start;
  const stored = await driver.refreshAll();
  return { ...start, stored, state: stored.state };
}

/** A watched value that moved and changed nothing must still be stored, or it would trigger again and again. */
function hasNewValues({ watched, bases }: Goal, { ledger }: State): boolean {
  return canonical([watched, bases]) !== canonical([ledger.watched, ledger.bases]);
}

export async function apply(
  driver: PulumiStackDriver,
  prepared: PreparedPlan,
  start: Start,
): Promise<Ending | undefined> {
  const replacing = [...prepared.request.forced].filter(([, { reason }]) => reason === "replace").map(([id]) => id);
  if (!(await approved(driver, forReview(driver, prepared), replacing))) return undefined;
  driver.prepared = prepared;
  const { state } = prepared.preview;
  const isIdle = prepared.request.onlyTriggered && !prepared.plan.hasChanges && !hasNewValues(prepared.goal, state);
  if (!isIdle) return converge(driver, { kind: "up", goal: prepared.goal }, { ...start, state });
  await driver.clearDeadLock();
  return { state, failures: [], stranded: false, seen: [] };
}

/** `adjust` is the watcher's say in what is asked, once the lock is held. */
export function up(context: Context, adjust?: (state: State, request: PlanRequest) => PlanRequest): Promise<Result> {
  const { replace = [], onlyTriggered } = context.options;
  const command = replace.length > 0 ? `replace ${replace.join(" ")}` : onlyTriggered ? "up --only-triggered" : "up";
  const act = async (driver: PulumiStackDriver): Promise<Ending | undefined> => {
    const start = await startOf(driver);
    const request = requestFor(driver, start.state, true);
    return apply(driver, await driver.prepare(start.state, adjust?.(start.state, request) ?? request), start);
  };
  return locked(context, command, act);
}

/** For a command that changes nothing, and so takes no lock and writes no journal. */
export async function unlockedDriver(context: Context, read: () => Promise<Checkpoint>): Promise<PulumiStackDriver> {
  const { stack } = context;
  const [first, journal] = [read(), readEntries(stack)];
  await Promise.allSettled([first, journal]);
  await Promise.all([checkVersion(stack.workspace), first]);
  return new PulumiStackDriver(context, await journal, async () => {}, first);
}
