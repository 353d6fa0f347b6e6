// What a dump of one database's schema and logical replication of its tables do not carry to a new server.
import { randomUUID } from "node:crypto";
import { type ActionContext, ChangeoverError } from "../../index";
import { type Facts, inspect } from "./inspection";
import { checkAccept, each, mayAccept, mustMend, type Obstacle, refuse } from "./obstacles";
import type { PostgresServer } from "./server";

export interface MoveInspection {
  /** The server that has the database. */
  from: Omit<PostgresServer, "service">;
  /** The new server, once PostgreSQL runs on it. Its settings, login rules and extensions are then compared too. */
  to?: Omit<PostgresServer, "service"> | undefined;
  database: string;
  /** What may be left behind or put at risk, each as a refusal names it: "unlogged table app.public.cache". */
  accept?: readonly string[] | undefined;
}

/** The name of the role and the slot that a move makes for itself. */
const own = "changeover_move";
const builtIn = ["postgres", "template1"];
/** These say where a cluster is, so they differ between any two. */
const places = ["cluster_name", "data_directory", "external_pid_file", "hba_file", "ident_file"];

const ofServer = ["setting", "slot", "standby", "superuser", "tablespace", "prepared transaction", "contents"] as const;
const ofDatabase = [
  "unlogged table",
  "materialized view",
  "large objects",
  "file table",
  "subscription",
  "trigger",
  "constraint",
  "keyless table",
  "keyless table with a generated column",
  "extension",
] as const;

/** Throws, naming each, if the server has things that a move by logical replication would not carry. It only reads. */
export async function inspectMove(context: ActionContext, move: MoveInspection): Promise<void> {
  const { database, accept } = move;
  checkAccept("inspectMove", accept);
  const from = { ...move.from, name: "the old server" };
  const server = await inspect(context, from, ofServer, { databases: builtIn });
  if (builtIn.includes(database) || server.database.get(database) !== "true") {
    throw new ChangeoverError(`The old server has no database ${JSON.stringify(database)} that can be moved.`, {
      fix: "Name one that allows connections, and that is neither postgres nor a template of PostgreSQL's own.",
    });
  }
  const moved = await inspect(context, from, ofDatabase, { databases: [database] });
  const version = Math.floor(Number(server.setting.get("server_version_num")) / 10000);
  const found = [...besideDatabase(server, database), ...inDatabase(moved, version), ...unfit(server, version)];

  if (move.to) {
    const options = { salt: randomUUID() };
    const setup = ["written setting", "login rule"] as const;
    const old = await inspect(context, from, setup, options);
    const to = { ...move.to, name: "the new server" };
    const fresh = await inspect(context, to, [...setup, "available extension"], options);
    const written = [...old["written setting"]].filter(([name]) => !places.includes(name));
    const differing = written.filter(([name, hash]) => fresh["written setting"].get(name) !== hash);
    const absent = (name: string): Obstacle =>
      mayAccept(name, "The new server's files lack it, or have another value. Add it where that server is installed.");
    const missing = (name: string): Obstacle =>
      mustMend(name, "The new server lacks it. Install it there, or drop it.");
    found.push(
      ...differing.map(([name]) => absent(`setting ${name}`)),
      ...each(old, "login rule", absent, fresh["login rule"].keys()),
      ...each(moved, "extension", missing, fresh["available extension"].keys()),
    );
  }
  refuse(context, "The move", found, accept);
}

type ServerFacts = Facts<(typeof ofServer)[number] | "database">;

function besideDatabase(server: ServerFacts, database: string): Obstacle[] {
  const left = (name: string): Obstacle => mayAccept(name, "It would be left behind. Move or drop it.");
  const lost = (name: string): Obstacle => mayAccept(name, "Its reader would not find it on the new server. Drop it.");
  const cutOff = (name: string): Obstacle => mayAccept(name, "It cannot follow the new server. Stop it.");
  const writer = (name: string): Obstacle =>
    mustMend(name, "Nothing would keep it from writing to the old server. Take its LOGIN or SUPERUSER away.");
  return [
    ...each(server, "database", left, [database, ...builtIn]),
    ...[...server.contents].map(([name, objects]) =>
      mayAccept(`database ${name}`, `What it holds would be left behind: ${objects}. Move or drop that.`),
    ),
    ...each(server, "slot", lost, [...server.slot.keys()].filter(isOwnSlot)),
    ...each(server, "standby", cutOff),
    ...each(server, "superuser", writer, ["postgres", own]),
    ...each(server, "tablespace", (name) => mustMend(name, "It is not copied. Move what is in it, and drop it.")),
    ...each(server, "prepared transaction", (name) => mustMend(name, "It is not copied. Commit it or roll it back.")),
  ];
}

function inDatabase(moved: Facts<(typeof ofDatabase)[number]>, version: number): Obstacle[] {
  const unpublishable = (name: string): Obstacle =>
    mustMend(name, "It would refuse updates while it is published. Give it a primary key as its replica identity.");
  return [
    ...each(moved, "unlogged table", (name) =>
      mayAccept(name, "Its rows are not replicated, so it would be empty. Use ALTER TABLE … SET LOGGED."),
    ),
    ...each(moved, "materialized view", (name) =>
      mayAccept(name, "Its rows are not replicated. It would be refreshed, and hold what its query gives then."),
    ),
    ...[...moved["large objects"]].map(([name, count]) =>
      mustMend(`large objects in ${name}`, `They are not replicated, and there are ${count}. Store them as bytea.`),
    ),
    ...each(moved, "file table", (name) => mayAccept(name, "The file that it reads is not copied.")),
    ...each(moved, "subscription", (name) => mustMend(name, "It would go on writing to the old server. Drop it.")),
    ...each(moved, "trigger", (name) =>
      mayAccept(name, "It would fire again for each row that is replicated. Use a plain ENABLE TRIGGER."),
    ),
    ...each(moved, "constraint", (name) =>
      mayAccept(name, "It is NOT VALID, and an old row that breaks it could not be copied. Validate it."),
    ),
    ...each(moved, "keyless table", (name, columns) =>
      mayAccept(name, `An update or a delete would stop the move, as ${columns} has no equality. Add a primary key.`),
    ),
    ...(version >= 18 ? each(moved, "keyless table with a generated column", unpublishable) : []),
  ];
}

function unfit({ setting, slot }: ServerFacts, version: number): Obstacle[] {
  const found: Obstacle[] = [];
  if (version < 15) found.push(mustMend(`PostgreSQL ${version}`, "The move needs version 15 or later."));
  if (setting.get("wal_level") !== "logical")
    found.push(mustMend("setting wal_level", "Set it to logical, and restart."));
  // One for the stream of changes, and two for the tables that are being copied.
  const needed = 3 + [...slot.keys()].filter((name) => !isOwnSlot(name)).length;
  for (const name of ["max_replication_slots", "max_wal_senders"]) {
    if (Number(setting.get(name)) < needed)
      found.push(mustMend(`setting ${name}`, `Set it to ${needed} or more, and restart.`));
  }
  return found;
}

function isOwnSlot(name: string): boolean {
  return name === own || /^pg_\d+_sync_/.test(name);
}
