// What streaming replication does not carry to the replica, and what would keep either server from following the other.
import type { ActionContext } from "../../index";
import { type Facts, inspect } from "./inspection";
import { each, mayAccept, mustMend, type Obstacle } from "./obstacles";
import { type Node, type Running, settingsAtStart } from "./server";

/** A standby stops replaying, and does not start, if one of these is lower than on its primary. */
const limits = [
  "max_connections",
  "max_worker_processes",
  "max_wal_senders",
  "max_prepared_transactions",
  "max_locks_per_transaction",
];

/** The values with which a standby answers queries, and replays all of the log as it comes. */
const standbySettings = {
  hot_standby: "on",
  recovery_min_apply_delay: "0",
  recovery_target: "",
  recovery_target_lsn: "",
  recovery_target_name: "",
  recovery_target_time: "",
  recovery_target_xid: "",
  recovery_target_timeline: "latest",
};

const kinds = [
  "setting",
  "broken login rule",
  "slot",
  "available extension",
  "extension",
  "collation",
  "unlogged table",
  "unlogged sequence",
] as const;

export interface Inspected extends Facts<(typeof kinds)[number] | "database"> {
  name: string;
  /** The slot that it asks for as a standby. */
  ownSlot: string;
  /** Its settings after a restart, which a switchover gives the primary and a way back gives both. */
  next: Record<string, string>;
}

export async function inspectMember(
  context: ActionContext,
  node: Node & Pick<Running, "slot" | "folders">,
): Promise<Inspected> {
  const names = [...limits, ...Object.keys(standbySettings), "synchronous_standby_names", "synchronous_commit"];
  const next = await settingsAtStart(context, node, names);
  const facts = await inspect(context, node, kinds);
  return { ...facts, name: node.name, ownSlot: node.slot, next: { ...Object.fromEntries(facts.setting), ...next } };
}

/** `updated` says that the replica has had its update, and is promoted as it runs now. */
export function obstaclesToSwitchover(primary: Inspected, replica: Inspected, updated: boolean): Obstacle[] {
  return [
    ...leftBehind(primary, replica),
    ...limits.flatMap((limit) => unequalLimit(limit, primary, replica, updated)),
    ...[primary, replica].flatMap(unfitForEitherRole),
    // The update may be what installs or sets these.
    ...(updated ? lacking(primary, replica) : []),
  ];
}

function leftBehind(primary: Inspected, replica: Inspected): Obstacle[] {
  const closed = [...primary.database].filter(([, isOpen]) => isOpen !== "true");
  return [
    ...each(primary, "unlogged table", (name) =>
      mayAccept(name, "No replica receives its rows, so it would be emptied. Use ALTER TABLE … SET LOGGED."),
    ),
    ...each(primary, "unlogged sequence", (name) =>
      mayAccept(name, "No replica receives its value, so it would start again. Use ALTER SEQUENCE … SET LOGGED."),
    ),
    ...each(
      primary,
      "slot",
      (name) => mayAccept(name, `It would stay on ${primary.name}, and its reader would not find it. Drop it.`),
      [replica.ownSlot],
    ),
    ...closed.map(([name]) =>
      mayAccept(`database ${name}`, "It cannot be searched for unlogged tables. Allow connections to it."),
    ),
  ];
}

function unequalLimit(limit: string, primary: Inspected, replica: Inspected, updated: boolean): Obstacle[] {
  const [a, b] = [primary.name, replica.name];
  const [ours, theirs] = [Number(primary.next[limit]), Number(replica.next[limit])];
  const running = (server: Inspected): number => Number(server.setting.get(limit));
  const obstacle = (problem: string): Obstacle[] => [mustMend(`setting ${limit}`, problem)];
  if (theirs < running(primary)) return obstacle(tooLow(b, theirs, a, running(primary)));
  if (ours !== theirs) {
    return obstacle(
      `It is set to ${ours} on ${a} and ${theirs} on ${b}, and the lower one could not follow the other. ` +
        `Write the same value into the files of both first. The switchover restarts ${a}.`,
    );
  }
  if (updated && running(replica) !== theirs)
    return obstacle(
      `${b} runs with ${running(replica)}, and is set to ${theirs}. Restart it, or have its update do so.`,
    );
  return [];
}

function tooLow(standby: string, value: number, primary: string, needed: number): string {
  return `${standby} cannot follow with ${value} while ${primary} runs with ${needed}. To lower it, restart ${primary} with the lower value first.`;
}

function unfitForEitherRole(server: Inspected): Obstacle[] {
  const { name, next } = server;
  const found = Object.entries(standbySettings)
    .filter(([setting, needed]) => (next[setting] ?? needed) !== needed)
    .map(([setting]) => mustMend(`setting ${setting}`, `With it, ${name} could not take over as a standby. Reset it.`));
  if (next.synchronous_standby_names && !["off", "local"].includes(next.synchronous_commit ?? "")) {
    const problem = `Commits on ${name} would wait while the other server is down, unless a third one answers. Reset it.`;
    found.push(mayAccept("setting synchronous_standby_names", problem));
  }
  for (const line of server["broken login rule"].keys())
    found.push(mustMend(`pg_hba.conf line ${line}`, `With it, ${name} would not start again. Correct it.`));
  return found;
}

/** What clients have on the primary, and would not have on the replica. */
function lacking(primary: Inspected, replica: Inspected): Obstacle[] {
  const [a, b] = [primary.name, replica.name];
  const libraries = (value: string): string[] => value.match(/[^\s,"]+/g) ?? [];
  const isWorse: Record<string, (ours: string, theirs: string) => boolean> = {
    archive_mode: (ours, theirs) => ours !== "off" && theirs === "off",
    wal_level: (ours, theirs) => ours === "logical" && theirs !== ours,
    default_transaction_read_only: (ours, theirs) => ours === "off" && theirs === "on",
    shared_preload_libraries: (ours, theirs) => libraries(ours).some((name) => !libraries(theirs).includes(name)),
  };
  const settings = Object.entries(isWorse).flatMap(([name, test]) => {
    const [ours, theirs] = [primary.setting.get(name) ?? "", replica.setting.get(name) ?? ""];
    const problem = `It is "${ours}" on ${a} and "${theirs}" on ${b}. Set it on ${b} as on ${a}.`;
    return test(ours, theirs) ? mayAccept(`setting ${name}`, problem) : [];
  });
  const collations = [...primary.collation].flatMap(([name, ours]) => {
    const theirs = replica.collation.get(name) ?? ours;
    const problem = `Its library is version ${ours} on ${a} and ${theirs} on ${b}, so indexes on text could miss rows. Use the same version, or move the database.`;
    return theirs === ours ? [] : mayAccept(`collation ${name}`, problem);
  });
  const missing = (name: string): Obstacle => mayAccept(name, `${b} does not have its files. Install them.`);
  return [...settings, ...collations, ...each(primary, "extension", missing, replica["available extension"].keys())];
}

/** The settings for which a standby has stopped, or has paused its replay. */
export async function limitsTooLow(context: ActionContext, primary: Node, standby: Node): Promise<Obstacle[]> {
  const { setting } = await inspect(context, primary, ["setting"]);
  const values = await settingsAtStart(context, standby, limits);
  return limits.flatMap((limit) => {
    const [value, needed] = [Number(values[limit]), Number(setting.get(limit))];
    return value < needed ? mustMend(`setting ${limit}`, tooLow(standby.name, value, primary.name, needed)) : [];
  });
}
