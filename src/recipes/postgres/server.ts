// What the recipe can see and do on one server. Every operation may run twice, and may follow one that was cut short.
import { type ActionContext, ChangeoverError, type Connection, sh, ssh } from "../../index";

export interface PostgresServer {
  /** How to reach it. The user is root, or can `sudo` with no password. */
  connection: Connection;
  /** The systemd unit of the cluster itself: on Debian "postgresql@15-main", and not "postgresql". */
  service: string;
  /** Defaults to 5432. */
  port?: number;
}

/** Where a server keeps its programs and its data. It can say so only while it runs. */
export interface Folders {
  bin: string;
  data: string;
  config: string;
}

/** Only what starts or stops a server needs its service. */
export interface Node extends Omit<PostgresServer, "service"> {
  name: string;
  service?: string;
  folders?: Folders;
}

export interface Running {
  role: "primary" | "standby";
  /** The same on all copies of one cluster. */
  system: string;
  /** In bytes: how far a primary has flushed its log, or a standby has replayed it. */
  position: number;
  /** The timeline that a primary writes, or a standby is receiving. Null for a standby that is not streaming. */
  timeline: number | null;
  /** Whether it is a standby that has stopped replaying. */
  paused: boolean;
  /** The slot that it asks for as a standby, or "". */
  slot: string;
  folders: Folders;
}

export type State = (Running | { role: "stopped" }) & {
  /** Whether its next start is as a standby. */
  fenced: boolean;
};

const helpers = `
cd /
export PGCLIENTENCODING=UTF8 PGOPTIONS='-c search_path=pg_catalog -c statement_timeout=0'
# psql looks for the socket in the folder that it was built with, which need not be the server's.
[ ! -S "/run/postgresql/.s.PGSQL.$port" ] || export PGHOST=/run/postgresql
as_postgres() { runuser -u postgres -- "$@"; }
# psql would take a name with "=" in it for a connection string, if it were an argument.
sql() { PGDATABASE=\${database:-postgres} as_postgres "\${bin:+$bin/}psql" -XAtq -v ON_ERROR_STOP=1 -p "$port" "$@"; }
stopped() { local status=0; as_postgres "$bin/pg_ctl" -D "$data" status >/dev/null || status=$?; [ $status = 3 ]; }
# A server that is starting or shutting down has no role yet, so this waits.
role() {
  until sql -c "select case when pg_is_in_recovery() then 'standby' else 'primary' end" 2>/dev/null; do
    if stopped; then echo stopped; return; fi
    [ -n "$waiting" ] || echo "PostgreSQL is starting, shutting down or refusing connections." >&2
    local waiting=1
    sleep 0.2
  done
}
start() {
  [ "$(role)" != stopped ] || systemctl start "$service" 7>&-
  [ "$(role)" != stopped ] || { echo "$service did not start. See PostgreSQL's log." >&2; exit 1; }
}
fence() { as_postgres touch "$data/standby.signal"; sync "$data/standby.signal" "$data"; }
# A script whose step was given up may still be running.
lock() { exec 7>"/run/changeover-postgres-$port.lock"; flock 7; }
`;

const describe = `sql <<'SQL'
select json_build_object(
  'role', case when standby then 'standby' else 'primary' end,
  'fenced', pg_stat_file('standby.signal', true) is distinct from null,
  'system', (pg_control_system()).system_identifier::text,
  'position', case when standby then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end - '0/0',
  'timeline', case when standby then (select received_tli from pg_stat_wal_receiver where status = 'streaming')
    else ('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::int end,
  'paused', case when standby then pg_is_wal_replay_paused() else false end,
  'slot', current_setting('primary_slot_name'),
  'folders', json_build_object(
    'bin', (select setting from pg_config where name = 'BINDIR'),
    'data', current_setting('data_directory'), 'config', current_setting('config_file')))
from pg_is_in_recovery() as standby
SQL`;

/** Runs a script as root, with the helpers above, and gives all that it printed. */
export async function run(context: ActionContext, node: Node, script: string): Promise<string> {
  const { connection, service = "", port = 5432, folders } = node;
  const settings = sh`service=${service} port=${port} bin=${folders?.bin ?? ""} data=${folders?.data ?? ""}`;
  const { stdout, truncated } = await context.run(
    ssh.run(connection, `#!/bin/bash\n${settings}${helpers}${script}`, { sudo: true }),
  );
  if (truncated) {
    throw new ChangeoverError(`The inspection of ${node.name} found more objects than it can read.`, {
      fix: "The step's log names them all. Drop those that you do not need, or make unlogged tables logged.",
    });
  }
  return stdout.trim();
}

/** The first look at a server, which must be running as the service that was named. */
export async function discover(context: ActionContext, node: Node): Promise<Running> {
  const script = `
    pid=$(sql -c "select split_part(pg_read_file('postmaster.pid'), chr(10), 1)")
    if ! grep -qx "MainPID=$pid" <<<"$(systemctl show -p MainPID "$service")"; then
      echo "PostgreSQL on port $port is not run by the service $service. Name the cluster's own unit." >&2
      exit 1
    fi
    ${describe}`;
  return JSON.parse(await run(context, node, script));
}

/** Waits until the server has a role or has stopped. With `afterOthers`, it also waits for scripts that change either. */
export async function look(context: ActionContext, node: Node, { afterOthers = false } = {}): Promise<State> {
  const script = `
    ${afterOthers ? "lock" : ""}
    if [ "$(role)" = stopped ]; then
      [ -e "$data/standby.signal" ] && fenced=true || fenced=false
      echo '{ "role": "stopped", "fenced": '$fenced' }'
      exit
    fi
    ${describe}`;
  return JSON.parse(await run(context, node, script));
}

/** Logs in as the server would if it were a standby, and gives the system identifier of the standby that answers. */
export async function upstreamStandby(context: ActionContext, node: Node): Promise<string | undefined> {
  // The setting may hold a password, so it never leaves psql.
  const script = `sql <<'SQL'
select current_setting('primary_conninfo') as target, current_setting('hot_standby') as readable \\gset
select :'target' <> '' and :'readable' as ready, :'target' || case
  when :'target' !~ '^postgres(ql)?://' then ' replication=true connect_timeout=10'
  when :'target' ~ '[?]' then '&replication=true' else '?replication=true' end as target \\gset
\\if :ready
  \\connect -reuse-previous=off :target
  SHOW in_hot_standby;
  IDENTIFY_SYSTEM;
\\endif
SQL`;
  return /^on\n(\d+)\|/.exec(await run(context, node, script))?.[1];
}

/** The values that the server's files give these settings, but for those that its command line overrides. */
export async function settingsAtStart(
  context: ActionContext,
  node: Node,
  names: readonly string[],
): Promise<Record<string, string>> {
  const script = sh`
    for name in ${names}; do
      ! grep -qF "$name=" "$data/postmaster.opts" || continue
      value=$(as_postgres "$bin/postgres" -D "$data" --config-file=${node.folders?.config ?? ""} -C "$name") ||
        { echo "PostgreSQL would not start again. Mend its configuration." >&2; exit 1; }
      echo "$name=$value"
    done`;
  const lines = (await run(context, node, script)).matchAll(/^(\w+)=(.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
}

export async function start(context: ActionContext, node: Node): Promise<void> {
  await run(context, node, "lock; start");
}

/** Writes out dirty pages while clients still work, so that the shutdown has little to do. */
export async function checkpoint(context: ActionContext, node: Node): Promise<void> {
  await run(context, node, "sql -c checkpoint");
}

/**
 * Makes the server unable to take writes, now and after any restart.
 * Returns the position that a standby has passed once it has all that this server ever wrote.
 */
export async function demote(context: ActionContext, node: Node): Promise<number> {
  const script = `
    lock
    fence
    systemctl stop "$service" 7>&-
    [ "$(role)" = stopped ] || { echo "PostgreSQL still runs, though $service was stopped." >&2; exit 1; }
    # A promotion that was under way has removed the file.
    fence
    control=$(as_postgres env LC_ALL=C "$bin/pg_controldata" "$data")
    if grep -qx 'Database cluster state: *shut down' <<<"$control"; then
      # This is where the shutdown checkpoint starts, and replay passes it only with the whole record.
      checkpoint=$(sed -n 's/^Latest checkpoint location: *//p' <<<"$control")
      echo $(((16#\${checkpoint%/*} << 32) + 16#\${checkpoint#*/} + 1))
    else
      # It crashed, or has restarted as a standby. It answers only once it has replayed all its own log.
      start >&2
      sql -c "select pg_last_wal_replay_lsn() - '0/0'"
    fi`;
  const printed = await run(context, node, script);
  if (!/^\d+$/.test(printed)) throw new Error(`${node.name} did not say where its log ends: ${printed}`);
  return Number(printed);
}

/** Makes the server a running primary. The caller has seen that the other is not one. */
export async function promote(context: ActionContext, node: Node): Promise<void> {
  const script = `
    lock
    start
    if [ "$(role)" = standby ]; then sql -c "select pg_promote(wait => false) where pg_is_in_recovery()" >/dev/null; fi
    while [ "$(role)" = standby ]; do sleep 0.05; done
    [ "$(role)" = primary ]
    rm -f "$data/standby.signal"
    sync "$data"`;
  await run(context, node, script);
}

/** Makes the server keep its log for a standby that will ask for `slot`. */
export async function addSlot(context: ActionContext, node: Node, slot: string): Promise<void> {
  const query = `select pg_create_physical_replication_slot(:'slot', true)
    where not exists (select from pg_replication_slots where slot_name = :'slot')`;
  await run(context, node, sh`sql -v slot=${slot} <<<${query}`);
}

export async function dropSlot(context: ActionContext, node: Node, slot: string): Promise<void> {
  const query = "select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = :'slot'";
  await run(context, node, sh`sql -v slot=${slot} <<<${query}`);
}
