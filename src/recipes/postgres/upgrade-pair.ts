import { type Action, ChangeoverError, type Duration, type ParamChange, type WorkflowContext } from "../../index";
import { checkAccept } from "./obstacles";
import { findRoles, lagOf, type Member } from "./pair";
import type { PostgresServer, Running } from "./server";
import { Switchover } from "./switchover";

export interface PairUpgrade<Name extends string> {
  /** A primary and its streaming replica, in any order, under names of your choice. */
  servers: Record<Name, PostgresServer>;
  /** Updates one server while it is the replica, keeping its data and its address. It may call `wf.onAbort`. */
  update(name: Name): Promise<unknown>;
  /** The changes that send clients to a server. */
  route(name: Name): readonly ParamChange[];
  /** Polls once clients are sent to the new primary, while the old one is down. If it fails, all is undone. */
  confirm?: Action;
  /** What may be lost or put at risk, each as a refusal names it: "unlogged table app.public.cache". */
  accept?: readonly string[] | undefined;
  /** How many bytes of log the replica may be behind. Defaults to 16 MiB. */
  maxLag?: number;
  /** Starts though the replica lags. It must still catch up before it is promoted. */
  force?: boolean;
  /** How long a replica may take to come back and catch up. Defaults to "15m". */
  catchUpTimeout?: Duration;
  /** How long each step may take while clients cannot write. Defaults to "1m". */
  switchTimeout?: Duration;
}

const options = [
  "servers",
  "update",
  "route",
  "confirm",
  "accept",
  "maxLag",
  "force",
  "catchUpTimeout",
  "switchTimeout",
];

/** Updates the replica, makes it the primary, and updates the former primary. Resolves to the new primary's name. */
export async function upgradePair<Name extends string>(wf: WorkflowContext, upgrade: PairUpgrade<Name>): Promise<Name> {
  check(upgrade);
  const { update, route, confirm, maxLag = 16 * 2 ** 20, catchUpTimeout = "15m", switchTimeout = "1m" } = upgrade;
  const nodes = Object.entries<PostgresServer>(upgrade.servers).map(([name, server]) => ({ ...server, name }));

  const { accept = [] } = upgrade;
  const roles = await wf.step("find the primary", (context) => findRoles(context, nodes, { accept, updated: false }), {
    timeout: catchUpTimeout,
  });
  const members = nodes.map((node) => {
    const { folders, slot } = roles.found[node.name] as Running;
    return { ...node, folders, slot };
  });
  const primary = members.find(({ name }) => name === roles.primary) as Member & { name: Name };
  const replica = members.find(({ name }) => name !== roles.primary) as Member & { name: Name };
  const sendClientsTo = ({ name }: Member): Promise<void> => wf.apply(route(name as Name));
  const switchover = new Switchover(wf, { maxLag, catchUpTimeout, switchTimeout }, primary, replica, sendClientsTo);

  await wf.step(
    `check the lag of ${replica.name}`,
    async (context) => {
      const lag = await lagOf(context, primary, replica, maxLag);
      if (lag && upgrade.force) context.log(`${lag} Going on, as forced.\n`);
      else if (lag) throw new ChangeoverError(lag, { fix: "Let it catch up, or force the upgrade to start." });
    },
    { timeout: catchUpTimeout },
  );

  await update(replica.name);
  // Planned now, so that clients do not wait for a preview.
  const move = await wf.plan(route(replica.name));
  await switchover.awaitReplica(`${replica.name} has caught up`, primary, replica);

  await switchover.swap((context) => findRoles(context, nodes, { accept, updated: true }));
  await wf.apply(move, { recheck: false }).catch(async (error) => {
    // Handlers wait until the cloud has undone a failed apply. If the cloud is down, clients must not wait with them.
    await switchover.regainPrimary().catch(() => {});
    throw error;
  });
  wf.onAbort("send clients back", () => sendClientsTo(primary));
  if (confirm) await wf.check(`clients reach ${replica.name}`, confirm, { timeout: switchTimeout });
  await wf.commit();

  await switchover.rejoin();
  await update(primary.name);
  await switchover.awaitReplica(`${primary.name} is back`, replica, primary);
  return replica.name;
}

function check(upgrade: PairUpgrade<string>): void {
  const refuse = (problem: string, fix: string): never => {
    throw new ChangeoverError(`upgradePair ${problem}.`, { fix });
  };
  const stray = Object.keys(upgrade ?? {}).find((key) => !options.includes(key));
  if (stray) refuse(`has no option "${stray}"`, `Its options are ${options.join(", ")}.`);
  const servers = Object.entries(upgrade?.servers ?? {});
  if (servers.length !== 2) refuse(`needs two servers, and has ${servers.length}`, "Give servers: { a: …, b: … }.");
  for (const [name, server] of servers) {
    if (!server?.connection) refuse(`has no connection for ${name}`, "Give one as for ssh.run.");
    if (typeof server.service !== "string" || !/^\w[\w@.:\\-]*$/.test(server.service))
      refuse(`has no valid service for ${name}`, 'Name the systemd unit of the cluster, such as "postgresql@15-main".');
    const { port = 5432 } = server;
    if (!Number.isInteger(port) || port < 1 || port > 65535)
      refuse(`has the port ${JSON.stringify(port)} for ${name}`, "Give a whole number from 1 to 65535.");
  }
  for (const key of ["update", "route"] as const)
    if (typeof upgrade[key] !== "function") refuse(`has no ${key} function`, "Give one that takes a server's name.");
  checkAccept("upgradePair", upgrade.accept);
  const { maxLag = 0 } = upgrade;
  if (typeof maxLag !== "number" || !(maxLag >= 0))
    refuse(`has the maxLag ${JSON.stringify(maxLag)}`, "Give a number of bytes, 0 or more.");
}
