// Steps that the command asks for on generations that exist: stored steps, and a fleet's own.
import { translated } from "../core/addresses";
import { type Json, own, reveal, secretsIn } from "../core/data";
import { messageOf } from "../core/errors";
import type { Failure, Phase } from "../core/pass";
import type { StepsOutcome } from "../core/pass-driver";
import type { StoredStep, Timing } from "../core/records";
import type { Served } from "../core/served";
import { slotOf } from "../core/state";
import { type Action, definitionOf } from "../steps/action";
import { timingOf } from "../steps/options";
import { toData } from "../steps/values";
import type { Group } from "./group";
import type { SessionBase } from "./session-base";
import { refusalFor, refusalOf, todaysMemory } from "./todays-addresses";
import { withTodaysCredentials } from "./todays-credentials";

/** What these steps need of the session. */
export interface MemberSession extends SessionBase {
  group(name: string): Group | undefined;
}

/** Enough to ride out a dropped packet, and short enough not to wait on a dead server. */
const briefly: Timing = { timeout: 10_000, retries: 1, interval: 500, stableFor: 0 };

export async function runStored(
  session: MemberSession,
  generation: Served,
  phase: StoredStep["phase"],
  health?: Timing,
): Promise<StepsOutcome> {
  const results: Record<string, Json> = {};
  const { id, unit, member, moved } = generation;
  const memory = memoryOf(generation);
  const today = own(session.link.directive.today, slotOf(unit, member));
  session.steps.mask(secretsIn([today?.host ?? null, ...(today?.steps ?? []).map(({ args }) => args)]));
  for (const step of generation.steps.filter((step) => step.phase === phase)) {
    const asHealth = health && { phase: "health" as const, timing: health, quiet: health === briefly };
    const outcome = await session.steps.run({
      ...step,
      ...withTodaysCredentials({ ...step, args: translated(step.args, moved) }, today),
      ...{ subject: id, scope: session.scope, memory, refusal: refusalOf(step.args, id, moved) },
      ...asHealth,
    });
    if (!outcome.failure) results[step.name] = outcome.result;
    else if (step.optional)
      session.link.channel.tell("warn", `The optional step "${step.name}" of ${generation.id} failed.`);
    else return { results, failures: [outcome.failure] };
  }
  return { results, failures: [] };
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
}

async function runActions(session: MemberSession, task: Task, make: () => Action | Action[]): Promise<Failure[]> {
  const { subject, phase, name } = task;
  let actions: Action[];
  try {
    actions = [make()].flat();
    if (!actions.every((action) => definitionOf(action?.kind)))
      throw new Error("It must return an action, or a list of them.");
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

async function probe(session: MemberSession, member: Served, timing: Timing): Promise<Failure | undefined> {
  const health = session.group(member.unit)?.args.health;
  if (!health) return (await runStored(session, member, "verify", timing)).failures[0];
  const task: Task = {
    subject: member.id,
    phase: "health",
    name: "health",
    timing,
    quiet: timing === briefly,
    members: [member],
    memory: memoryOf(member),
  };
  return (await runActions(session, task, () => health(outputsOf(session, member))))[0];
}

/** A healthy member passes in silence. Only one that is waited for shows as a step. */
export async function isHealthy(session: MemberSession, member: Served, patient: boolean): Promise<boolean> {
  const timing = session.group(member.unit)?.args.healthTiming;
  let failure = await probe(session, member, briefly);
  if (failure && patient && timing) failure = await probe(session, member, timing);
  if (!failure) return true;
  const [seen] = failure.message.replace(/^.*?Last seen: /, "").split("\n");
  session.link.channel.tell("warn", `${member.id} is not healthy: ${seen}`);
  return false;
}

async function healthyFirst(session: MemberSession, members: Served[]): Promise<Served[]> {
  const down = await Promise.all(members.map((member) => probe(session, member, briefly)));
  return [...members.filter((_, index) => !down[index]), ...members.filter((_, index) => down[index])];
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
  const task: Task = { subject: member.id, phase, name: phase, timing, members: [member, ...peers], memory };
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
