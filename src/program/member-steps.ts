// Steps that the command asks for on generations that exist: stored steps, and a fleet's own.

import { translated } from "../core/addresses";
import { type Json, own, reveal, secretsIn } from "../core/data";
import { messageOf } from "../core/errors";
import { probeTiming } from "../core/health";
import type { Failure, Phase } from "../core/pass";
import type { StepsOutcome } from "../core/pass-driver";
import type { StoredStep, Timing } from "../core/records";
import type { Health, Served } from "../core/served";
import { slotOf } from "../core/state";
import type { Directive } from "../protocol/messages";
import { type Action, definitionOf } from "../steps/action";
import { timingOf } from "../steps/options";
import { toData } from "../steps/values";
import type { Group } from "./group";
import type { SessionBase } from "./session-base";
import { refusalFor, refusalOf, todaysMemory } from "./todays-addresses";
import { withTodaysCredentials } from "./todays-credentials";

/** What these steps need of the session. */
export interface MemberSession extends SessionBase {
  readonly isPreview: boolean;
  group(name: string): Group | undefined;
}

/** How one probe runs a check that has these limits of its own. */
type Probing = (own: Timing) => { timing: Timing; quiet: boolean };

const twice: Probing = (own) => ({ timing: probeTiming(own), quiet: true });

const briefly: Probing = (own) => twice({ ...own, timeout: Math.min(own.timeout, 10_000) });

/** How long a unit's generation has to pass its checks again. A fleet has `healthTimeout`. */
const unitPatience = 30_000;

export async function runStored(
  session: MemberSession,
  generation: Served,
  phase: StoredStep["phase"],
  probing?: Probing,
): Promise<StepsOutcome> {
  const results: Record<string, Json> = {};
  const { id, unit, member, moved } = generation;
  const memory = memoryOf(generation);
  const today = own(session.link.directive.today, slotOf(unit, member));
  session.steps.mask(secretsIn([today?.host ?? null, ...(today?.steps ?? []).map(({ args }) => args)]));
  for (const step of generation.steps.filter((step) => step.phase === phase)) {
    const asHealth = probing && { phase: "health" as const, ...probing(step.timing) };
    const outcome = await session.steps.run({
      ...step,
      ...withTodaysCredentials({ ...step, args: translated(step.args, moved) }, today),
      ...{ subject: id, scope: session.scope, memory, refusal: refusalOf(step.args, id, moved) },
      onFailure: todaysDiagnosis(step, generation, today),
      ...asHealth,
    });
    if (!outcome.failure) results[step.name] = outcome.result;
    else if (step.optional)
      session.link.channel.tell("warn", `The optional step "${step.name}" of ${generation.id} failed.`);
    else return { results, failures: [outcome.failure] };
  }
  return { results, failures: [] };
}

function todaysDiagnosis(
  step: StoredStep,
  { id, moved }: Served,
  today: Directive["today"][string] | undefined,
): StoredStep["onFailure"] {
  if (!step.onFailure || refusalOf(step.onFailure.args, id, moved)) return undefined;
  const { kind, args } = translated(step.onFailure, moved);
  return { kind, args: withTodaysCredentials({ ...step, kind, args }, today).args };
}

function memoryOf({ memory, moved }: Served): Map<string, string> {
  return todaysMemory(Object.entries(memory), moved);
}

interface Task {
  subject: string;
  phase: Phase;
  name: string;
  timing: Timing;
  /** The generations whose outputs its arguments are made from. */
  members: Served[];
  memory: Map<string, string>;
  quiet?: boolean;
  secret?: boolean | undefined;
}

function actionsFrom(make: () => Action | Action[]): Action[] {
  const actions = [make()].flat();
  if (actions.every((action) => definitionOf(action?.kind))) return actions;
  throw new Error("It must return an action, or a list of them.");
}

async function runActions(session: MemberSession, task: Task, make: () => Action | Action[]): Promise<Failure[]> {
  const { subject, phase, name } = task;
  let actions: Action[];
  try {
    actions = actionsFrom(make);
  } catch (error) {
    return [{ subject, phase, step: name, message: session.steps.redactor.redact(messageOf(error)) }];
  }
  for (const [index, { kind, args }] of actions.entries()) {
    const data = await toData(args, { what: `An argument of ${name}`, resources: "properties" });
    const position = `${name === phase ? "" : `${name}, `}${index + 1} of ${actions.length}`;
    const { failure } = await session.steps.run({
      ...task,
      scope: session.scope,
      refusal: refusalFor(data, task.members),
      name: actions.length > 1 ? position : name,
      kind,
      args: data,
    });
    if (failure) return [failure];
  }
  return [];
}

function outputsOf(session: MemberSession, { outputs }: Served): never {
  session.steps.mask(secretsIn(outputs));
  return reveal(outputs) as never;
}

/** One generation's checks, ready to run, or why none can be. `polls`: they may be tried more than once. */
type Checks = { run(probing: Probing): Promise<Failure[]>; polls: boolean } | { obstacle: string | undefined };

async function verifyChecks(session: MemberSession, member: Served): Promise<Checks> {
  const build = session.group(member.unit)?.builds.find(({ id }) => id === member.id);
  // A preview builds every generation as the program is today, so its functions may be meant for the next release.
  const functions = build?.status.phase === "ready" && !session.isPreview ? await build.functionChecks() : [];
  const steps = [...member.steps.filter(({ phase }) => phase === "verify"), ...functions];
  const obstacles = steps.flatMap(({ kind, args }) =>
    definitionOf(kind)
      ? (refusalOf(args, member.id, member.moved)?.message ?? [])
      : `The program no longer defines the action "${kind}".`,
  );
  if (steps.length === 0 || obstacles.length > 0) return { obstacle: obstacles[0] };
  return {
    run: async (probing) => (await runStored(session, { ...member, steps }, "verify", probing)).failures,
    polls: steps.some(({ timing }) => timing.retries > 0),
  };
}

async function checksOf(session: MemberSession, member: Served): Promise<Checks> {
  const { health, healthTiming } = session.group(member.unit)?.args ?? {};
  if (!health || !healthTiming) return verifyChecks(session, member);
  let actions: Action[];
  try {
    actions = actionsFrom(() => health(outputsOf(session, member)));
    const args = await toData(
      actions.map((action) => action.args),
      { what: "An argument of health", resources: "properties" },
    );
    const obstacle = refusalFor(args, [member])?.message;
    if (obstacle || actions.length === 0) return { obstacle };
  } catch (error) {
    return { obstacle: `Its health function failed. ${messageOf(error)}` };
  }
  const task = { subject: member.id, phase: "health" as const, name: "health", members: [member] };
  return {
    run: (probing) =>
      runActions(session, { ...task, ...probing(healthTiming), memory: memoryOf(member) }, () => actions),
    polls: true,
  };
}

/** A healthy member passes in silence. Only one that is waited for shows as a step. */
export async function healthOf(session: MemberSession, member: Served, patient: boolean): Promise<Health> {
  const warn = (text: string): void => session.link.channel.tell("warn", session.steps.redactor.redact(text));
  const checks = await checksOf(session, member);
  if ("obstacle" in checks) {
    if (checks.obstacle) warn(`The health of ${member.id} is unknown. ${checks.obstacle}`);
    return "unknown";
  }
  const timeout = session.group(member.unit)?.args.healthTiming?.timeout ?? unitPatience;
  let [failure] = await checks.run(twice);
  if (failure && patient && checks.polls)
    [failure] = await checks.run((own) => ({ timing: { ...own, timeout, stableFor: 0 }, quiet: false }));
  if (!failure) return "healthy";
  const [seen] = failure.message.replace(/^.*?Last seen: /, "").split("\n");
  warn(
    failure.inconclusive ? `The health of ${member.id} is unknown. ${seen}` : `${member.id} is not healthy: ${seen}`,
  );
  return failure.inconclusive ? "unknown" : "dead";
}

/** A dead peer can take minutes to fail, so slow checks get their full time only if no peer passes quickly. */
async function healthyFirst(session: MemberSession, members: Served[]): Promise<Served[]> {
  const all = await Promise.all(members.map((member) => checksOf(session, member)));
  for (const probing of [briefly, twice]) {
    const passed = await Promise.all(
      all.map(async (checks) => "run" in checks && (await checks.run(probing)).length === 0),
    );
    if (passed.includes(true))
      return [...members.filter((_, index) => passed[index]), ...members.filter((_, index) => !passed[index])];
  }
  return members;
}

export async function changeMembership(
  session: MemberSession,
  phase: "bootstrap" | "join" | "leave",
  member: Served,
  peers: Served[],
): Promise<Failure[]> {
  const group = session.group(member.unit);
  const { cluster, clusterTiming: timing } = group?.args ?? {};
  const step = cluster?.[phase];
  if (!step || !timing) return [];
  const build = group?.builds.find(({ id }) => id === member.id);
  const sorted = peers.toSorted((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  const ordered = phase === "bootstrap" ? sorted : await healthyFirst(session, sorted);
  // Each peer's host key comes from that peer. A copy kept with this member would outlive it, and its address is reused.
  const memory = new Map([
    ...peers.flatMap((peer) => [...memoryOf(peer)]),
    ...(build ? todaysMemory(build.memory, build.order.moved) : memoryOf(member)),
  ]);
  const task: Task = {
    subject: member.id,
    phase,
    name: phase,
    timing,
    members: [member, ...peers],
    memory,
    secret: cluster.secret,
  };
  const failures = await runActions(session, task, () =>
    step(
      outputsOf(session, member),
      ordered.map((peer) => outputsOf(session, peer)),
    ),
  );
  if (failures.length === 0) build?.hasJoined();
  return failures;
}

export function judge(session: MemberSession, unit: string, onTrial: Served[], percent: number): Promise<Failure[]> {
  const strategy = session.group(unit)?.args.strategy;
  const task: Task = {
    subject: unit,
    phase: "trial",
    name: `${percent}%`,
    timing: timingOf("a trial", "step", { timeout: "24h" }),
    members: onTrial,
    memory: new Map(onTrial.flatMap((member) => [...memoryOf(member)])),
  };
  return runActions(
    session,
    task,
    () => strategy?.judge?.({ members: onTrial.map((member) => outputsOf(session, member)), percent }) ?? [],
  );
}
