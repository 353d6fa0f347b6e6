// What the recipe asks of both servers together.
import { type ActionContext, ChangeoverError } from "../../index";
import { discover, look, type Node, promote, type Running, type State, upstreamStandby } from "./server";

export type Member = Node & Pick<Running, "slot">;

/** Finds the primary, and refuses two servers that could not swap roles. */
export async function findRoles(
  context: ActionContext,
  nodes: Node[],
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
  if (behind.role !== "standby") return `${replica.name} is ${describe(behind)}.`;
  if (behind.timeline !== ahead.timeline) return `${replica.name} is not streaming from ${primary.name}.`;
  const lag = ahead.position - behind.position;
  return lag > maxLag
    ? `${replica.name} is ${lag} bytes behind ${primary.name}, and ${maxLag} are allowed.`
    : undefined;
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

function describe({ role }: State): string {
  return role === "stopped" ? role : `a ${role}`;
}
