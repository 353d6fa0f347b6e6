// What the recipe asks of both servers together.
import { setTimeout as sleep } from "node:timers/promises";
import { type ActionContext, ChangeoverError } from "../../index";
import { refuse } from "./obstacles";
import { type Inspected, inspectMember, limitsTooLow, obstaclesToSwitchover } from "./physical";
import { demote, discover, look, type Node, promote, type Running, type State, upstreamStandby } from "./server";

export type Member = Node & Pick<Running, "slot">;

/** Finds the primary, and refuses two servers that could not swap roles, or would lose something by it. */
export async function findRoles(
  context: ActionContext,
  nodes: Node[],
  { accept, updated }: { accept: readonly string[]; updated: boolean },
): Promise<{ primary: string; found: Record<string, Running> }> {
  const seen = await Promise.all(nodes.map(async (node) => ({ node, state: await discover(context, node) })));
  const primary = seen.find(({ state }) => state.role === "primary");
  const replica = seen.find(({ state }) => state.role === "standby");
  const both = nodes.map(({ name }) => name).join(" and ");
  if (!primary || !replica) {
    throw new ChangeoverError(`${both} are both ${primary ? "primaries" : "standbys"}.`, {
      fix: "Make one a streaming replica of the other, or correct the connections.",
    });
  }
  if (primary.state.system !== replica.state.system) {
    throw new ChangeoverError(`${both} are not copies of the same cluster.`, { fix: "Correct the connections." });
  }
  const [from, to] = [primary.node.name, replica.node.name];
  const upstream = await upstreamStandby(context, primary.node).catch((error: Error) => error);
  if (upstream !== primary.state.system) {
    const why = upstream instanceof Error ? ` ${upstream.message}` : "";
    throw new ChangeoverError(`${from} could not follow ${to} after the switchover.${why}`, {
      fix: `On ${from}, leave hot_standby on and set a primary_conninfo that logs in to ${to}. A primary ignores both.`,
    });
  }
  const inspected = ({ node, state }: typeof primary): Promise<Inspected> =>
    inspectMember(context, { ...node, ...state });
  const [ahead, behind] = await Promise.all([inspected(primary), inspected(replica)]);
  refuse(context, "The upgrade", obstaclesToSwitchover(ahead, behind, updated), accept);
  return { primary: from, found: Object.fromEntries(seen.map(({ node, state }) => [node.name, state])) };
}

/** Says why the replica is not within `maxLag` bytes of the primary, if it is not. */
export async function lagOf(
  context: ActionContext,
  primary: Node,
  replica: Node,
  maxLag: number,
): Promise<string | undefined> {
  const ahead = await look(context, primary);
  const behind = await look(context, replica);
  if (ahead.role !== "primary") return `${primary.name} is ${describe(ahead)}.`;
  if (behind.role === "stopped" || behind.paused)
    refuse(context, "The switchover", await limitsTooLow(context, primary, replica));
  if (behind.role !== "standby") return `${replica.name} is ${describe(behind)}.`;
  if (behind.timeline !== ahead.timeline) return `${replica.name} is not streaming from ${primary.name}.`;
  const lag = ahead.position - behind.position;
  if (lag > maxLag) return `${replica.name} is ${lag} bytes behind ${primary.name}, and ${maxLag} are allowed.`;
  return behind.paused ? `${replica.name} has paused its replay.` : undefined;
}

/** Throws unless the server is a standby that has replayed as far as `position`. */
export async function hasReplayed(context: ActionContext, node: Node, position: number): Promise<void> {
  const state = await look(context, node);
  if (state.role === "primary") {
    throw new ChangeoverError(`Something else has promoted ${node.name}.`, {
      fix: "Pause any failover manager while this workflow runs.",
    });
  }
  if (state.role === "stopped") throw new Error(`${node.name} is stopped.`);
  if (state.position < position) throw new Error(`${node.name} has ${position - state.position} bytes to replay.`);
}

/** Promotes `node`, after a last look at `other`: hours may have passed since it was demoted. */
export async function takeOver(context: ActionContext, node: Node, other: Node): Promise<void> {
  const state = await look(context, other);
  if (state.role === "primary" || !state.fenced) {
    throw new ChangeoverError(`${other.name} has been made a primary again, so ${node.name} was not promoted.`, {
      fix: "Pause any failover manager while this workflow runs.",
    });
  }
  await promote(context, node);
}

/** What a switchover knows of the server that it demoted. */
export interface Demotion {
  /** Where its log ends, once that is known. */
  end?: number;
  /** The other server was seen to have all of that log. */
  replayed?: boolean;
  /** It has since been told to become a primary again. */
  recalled?: boolean;
}

/** Whether `node` can be the primary with no row lost, and with no chance that `demoted` is one too. */
export async function canStandIn(
  context: ActionContext,
  node: Node,
  demoted: Node,
  { end, replayed, recalled }: Demotion,
): Promise<boolean> {
  const [own, other] = await Promise.all([glance(context, node), glance(context, demoted)]);
  if (!own) return false;
  if (other) {
    // A standby that was recalled may still finish its promotion. A server that has stopped forgets the request.
    if (!other.fenced || other.role === "primary" || (recalled && other.role === "standby")) return false;
  } else {
    // It cannot be seen. Its fence is on its disk, so it holds unless it was lifted, and a standby would then be streaming.
    if (end === undefined || recalled || (own.role === "standby" && own.timeline !== null)) return false;
  }
  if (replayed) return true;
  const needed = end ?? (other?.role === "stopped" ? await demote(context, demoted) : undefined);
  return own.role === "standby" && needed !== undefined && own.position >= needed;
}

/** A look that gives nothing if the server does not answer within ten seconds. */
function glance(context: ActionContext, node: Node): Promise<State | undefined> {
  const late = sleep(10_000, undefined, { signal: context.signal, ref: false });
  return Promise.race([look(context, node, { afterOthers: true }), late]).catch(() => undefined);
}

function describe({ role }: State): string {
  return role === "stopped" ? role : `a ${role}`;
}
