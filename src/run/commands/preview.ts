// Making a plan without applying it, and applying one that was saved.
import type { Ending } from "../../core/converge";
import { maskedData } from "../../steps/masked-data";
import { Context } from "../context";
import type { Plan, Result } from "../events";
import { locked } from "../journal/locked";
import { forReview } from "../review";
import { groundworkOf, identityOf } from "../review/identity";
import { readPlan, refuseStale, refuseWider, type SavedPlan, writePlan } from "../review/plan-file";
import type { PulumiStackDriver } from "../stack-driver";
import { apply, configure, requestFor, startOf, unlockedDriver } from "./up";

export async function preview(context: Context): Promise<Plan> {
  const { out, refresh } = context.options;
  const driver = await unlockedDriver(context, () => context.stack.ensure());
  const stored = await driver.read();
  await configure(context);
  const groundwork = out === undefined ? undefined : groundworkOf(stored, context.stack.project);
  const { state } = refresh ? await driver.refreshInMemory() : stored;
  const prepared = await driver.prepare(state, requestFor(driver, state, false));
  const plan = forReview(driver, prepared);
  context.emit({ type: "plan", plan });
  if (out !== undefined && groundwork) await writePlan(context, out, plan, identityOf(groundwork, prepared));
  return plan;
}

async function applySaved(driver: PulumiStackDriver, saved: SavedPlan): Promise<Ending | undefined> {
  const { project } = driver.context.stack;
  const stored = await driver.read();
  // This comes before any refresh or preview, so that most stale plans reach no provider at all.
  refuseStale(saved, groundworkOf(stored, project));
  const start = await startOf(driver);
  const prepared = await driver.prepare(start.state, requestFor(driver, start.state, true));
  refuseStale(saved, identityOf(groundworkOf(stored, project), prepared));
  // A run plans again if it finds that the cloud has changed, and that must not widen what was reviewed.
  const reviewed = maskedData(prepared.plan, driver.context.redactor);
  driver.context.listeners.push((event) => void (event.type === "plan" && refuseWider(reviewed, event.plan)));
  return apply(driver, prepared, start);
}

export async function upAsSaved(given: Context, file: string): Promise<Result> {
  const saved = await readPlan(given, file);
  return Context.use({ ...given.options, ...saved.options, stack: given.stack.name, plan: undefined }, (context) =>
    locked(context, "up --plan", (driver) => applySaved(driver, saved)),
  );
}
