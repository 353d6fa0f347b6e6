import { converge, type Ending, recover, type Start } from "../../core/converge";
import type { State } from "../../core/state";
import { checkVersion } from "../../pulumi/cli";
import { readJournal } from "../../pulumi/journal-pages";
import type { Context } from "../context";
import type { Plan, Result } from "../events";
import { entriesFrom, ofKind } from "../journal/history";
import { locked } from "../journal/locked";
import { isQuiet } from "../planning/quiet";
import { anticipateSurvey, type Inquiry } from "../planning/survey";
import { refuseAfterRollback } from "../planning/triggered";
import type { Demand } from "../planning/verdict";
import { type Proposal, StackWorld } from "../world";

const requested: Demand = { reason: "replace", why: "replacement requested" };

export function inquiryFor(world: StackWorld, state: State, probes: boolean): Inquiry {
  const { entries, context } = world;
  // A `replace` that was killed or interrupted is finished by the next run.
  const last = ofKind(entries, "planned").at(-1);
  const ended = ofKind(entries, "ended").find(({ run }) => run === last?.run);
  const carried = !ended || ended.outcome === "interrupted" ? (last?.replacing ?? []) : [];
  const named = world.named(context.options.replace, "replace", state).map(({ id }) => id);
  const { onlyTriggered } = context.options;
  if (onlyTriggered) refuseAfterRollback(context, state);
  const demands = new Map([...carried, ...named].map((id) => [id, requested]));
  return { params: state.ledger.params, demands, probes, onlyTriggered };
}

/** Shows a plan, asks for approval if it has changes, and records it. */
export async function approved(
  { context, record }: StackWorld,
  plan: Plan,
  replacing: string[] = [],
): Promise<boolean> {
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

/** The state that a plan can trust. */
export async function startOf(world: StackWorld): Promise<Start> {
  const start = await recover(world);
  if (!world.context.options.refresh) return start;
  await world.refreshOnly(undefined);
  return { ...start, state: await world.read() };
}

export async function apply(world: StackWorld, proposal: Proposal, { doubt }: Start): Promise<Ending | undefined> {
  const replacing = [...proposal.inquiry.demands].filter(([, demand]) => demand === requested).map(([id]) => id);
  if (!(await approved(world, proposal.plan, replacing))) return undefined;
  world.proposal = proposal;
  const { state } = proposal.survey;
  if (!isQuiet(proposal, world.stored)) return converge(world, { kind: "up", goal: proposal.goal }, { state, doubt });
  await world.clearDeadLock();
  return { state, failures: [], stranded: false };
}

/** `adjust` is the watcher's say in what is asked, once the lock is held. */
export function up(context: Context, adjust?: (state: State, inquiry: Inquiry) => Inquiry): Promise<Result> {
  const { replace = [], onlyTriggered, refresh } = context.options;
  const command = replace.length > 0 ? `replace ${replace.join(" ")}` : onlyTriggered ? "up --only-triggered" : "up";
  const act = async (world: StackWorld): Promise<Ending | undefined> => {
    const start = await startOf(world);
    const inquiry = inquiryFor(world, start.state, true);
    return apply(world, await world.propose(start.state, adjust?.(start.state, inquiry) ?? inquiry), start);
  };
  return locked(context, command, act, { needs: refresh ? "program" : "survey" });
}

export async function preview(context: Context): Promise<Plan> {
  const { stack } = context;
  anticipateSurvey(context);
  const [first, journal] = [stack.ensure(), readJournal(stack)];
  await Promise.allSettled([first, journal]);
  await Promise.all([checkVersion(stack.workspace, context.home), first]);
  const world = new StackWorld(context, entriesFrom((await journal).entries), async () => {}, first);
  const state = await world.read();
  const { plan } = await world.propose(state, inquiryFor(world, state, false));
  context.emit({ type: "plan", plan });
  return plan;
}
