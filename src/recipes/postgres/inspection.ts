// The one inspection of both recipes: what a server holds that some kind of replication does not carry.
// It only reads. physical.ts and logical.ts decide what stands in the way.
import { type ActionContext, sh } from "../../index";
import { type Node, run } from "./server";

/** Each query gives a name and, if there is more to say, a value. */
const ofServer = {
  database: "select datname, datallowconn from pg_database where datname <> 'template0' and datconnlimit <> -2",
  setting: `select name, setting from pg_settings where name in ('server_version_num', 'wal_level', 'max_connections',
    'max_worker_processes', 'max_wal_senders', 'max_prepared_transactions', 'max_locks_per_transaction',
    'max_replication_slots', 'archive_mode', 'shared_preload_libraries', 'default_transaction_read_only')`,
  // A value may hold a password, so only a salted hash leaves the server.
  "written setting": `select distinct on (lower(name)) lower(name),
      left(encode(sha256(convert_to(:'salt' || setting, 'UTF8')), 'hex'), 8)
    from pg_file_settings where name is not null order by lower(name), seqno desc`,
  "login rule": `select concat_ws(' ', type, array_to_string(database, ','), array_to_string(user_name, ','),
      address || coalesce('/' || netmask, ''), auth_method)
    from pg_hba_file_rules where error is null`,
  "broken login rule": "select line_number from pg_hba_file_rules where error is not null",
  slot: "select slot_name from pg_replication_slots where not temporary",
  standby: `select coalesce(host(client_addr), application_name) from pg_stat_replication
    where state <> 'backup' and usename <> 'changeover_move'
      and pid not in (select active_pid from pg_replication_slots where active)`,
  superuser: "select rolname from pg_roles where rolsuper and rolcanlogin",
  tablespace: "select spcname from pg_tablespace where spcname !~ '^pg_'",
  "prepared transaction": "select gid from pg_prepared_xacts",
  "available extension": "select name from pg_available_extensions",
};

const qualified = (oid: string): string => `format('%I.%s', current_database(), ${oid}::regclass)`;

// Replication finds the rows of these tables by comparing all their columns.
const keyless = `select oid from pg_class where relkind = 'r' and pg_relation_is_publishable(oid) and not exists (
  select from pg_index where indrelid = pg_class.oid and (indisprimary or indisreplident) and indimmediate)`;

const ofDatabase = {
  "unlogged table": `select ${qualified("coalesce(pg_partition_root(oid), oid)")} from pg_class
    where relkind = 'r' and relpersistence = 'u'`,
  "unlogged sequence": `select ${qualified("oid")} from pg_class where relkind = 'S' and relpersistence = 'u'
    and not exists (select from pg_depend join pg_class as owner on refobjid = owner.oid
      where objid = pg_class.oid and classid = 'pg_class'::regclass and refclassid = classid
        and owner.relpersistence = 'u')`,
  "materialized view": `select ${qualified("oid")} from pg_class where relkind = 'm' and relispopulated`,
  "large objects": "select current_database(), count(*) from pg_largeobject_metadata having count(*) > 0",
  "file table": `select ${qualified("ftrelid")} from pg_foreign_table
    join pg_foreign_server as server on ftserver = server.oid
    join pg_foreign_data_wrapper as wrapper on srvfdw = wrapper.oid where fdwname = 'file_fdw'`,
  subscription: `select subname from pg_subscription join pg_database on subdbid = pg_database.oid
    where datname = current_database()`,
  trigger: `select format('%I on %s', tgname, ${qualified("tgrelid")}) from pg_trigger where tgenabled in ('A', 'R')`,
  constraint: `select format('%I on %s', conname, case when conrelid <> 0 then ${qualified("conrelid")}
      else format('%I.%s', current_database(), contypid::regtype) end)
    from pg_constraint where contype in ('c', 'n') and not convalidated`,
  // A domain, an array or a composite type has an equality if all that it is made of has one.
  "keyless table": `with recursive parts (relation, name, type) as (
      select attrelid, attname, atttypid from pg_attribute
        where attrelid in (${keyless}) and attnum > 0 and not attisdropped and attgenerated = ''
      union
      select relation, name, part from parts join pg_type on type = pg_type.oid, lateral (
        select typbasetype where typtype = 'd'
        union all select typelem where typsubscript = 'array_subscript_handler'::regproc and typtype = 'b'
        union all select atttypid from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped
      ) as inside (part))
    select ${qualified("relation")}, string_agg(distinct quote_ident(name), ', ')
    from parts join pg_type on type = pg_type.oid
    where typtype = 'b' and typsubscript <> 'array_subscript_handler'::regproc and not exists (
      select from pg_opclass join pg_am on opcmethod = pg_am.oid
      where opcdefault and amname in ('btree', 'hash') and (opcintype = type or opcintype in (
        select casttarget from pg_cast where castsource = type and castmethod = 'b' and castcontext = 'i')))
    group by relation`,
  "keyless table with a generated column": `select ${qualified("attrelid")} from pg_attribute
    where attgenerated <> '' and not attisdropped
      and (attrelid in (${keyless}) or attrelid in (select oid from pg_class where relreplident = 'f'))`,
  extension: "select extname from pg_extension",
  // PostgreSQL 14 has no function that gives the version of a database's own collation.
  collation: `select format('%I.%s', current_database(), oid::regcollation), pg_collation_actual_version(oid)
      from pg_collation where collprovider <> 'd' and oid in (select unnest(indcollation::oid[]) from pg_index)
    union select format('%I.default', datname), :collation_version from pg_database where datname = current_database()`,
  // initdb numbers its own objects below 16384.
  contents: `select current_database(), string_agg(description, ', ') from (
      select pg_describe_object(classid, objid, 0) from pg_depend as object
        where refclassid = 'pg_namespace'::regclass and objid >= 16384 and refobjid::regnamespace::text !~ '^pg_temp_'
          and not exists (select from pg_depend where (classid, objid, deptype) = (object.classid, object.objid, 'e'))
      union all (select 'large objects' from pg_largeobject_metadata limit 1)
      order by 1 desc limit 10) as objects (description)
    having count(*) > 0`,
};

export type Kind = keyof typeof ofServer | keyof typeof ofDatabase;

/** For each kind that was asked for, the names that the server has, each with its value or "". */
export type Facts<Asked extends Kind> = Record<Asked, Map<string, string>>;

export interface InspectionOptions {
  /** Which of the databases that allow connections are read. Defaults to all. */
  databases?: readonly string[];
  /** The same salt makes the written settings of two servers comparable. */
  salt?: string;
}

export async function inspect<Asked extends Kind>(
  context: ActionContext,
  node: Node,
  kinds: readonly Asked[],
  { databases, salt = "" }: InspectionOptions = {},
): Promise<Facts<Asked | "database">> {
  const asked: Kind[] = ["database", ...kinds];
  const facts = Object.fromEntries(asked.map((kind) => [kind, new Map()])) as Facts<Kind>;

  const read = async (database: string, queries: Partial<Record<Kind, string>>): Promise<void> => {
    const statements = asked.flatMap((kind) => (queries[kind] ? statementOf(kind, queries[kind]) : []));
    if (statements.length === 0) return;
    const text = [preamble, ...statements].join("\n");
    const printed = await run(context, node, sh`database=${database}; printf %s ${text} | sql -v salt=${salt}`);
    for (const line of printed.split("\n").filter(Boolean)) {
      const [kind, found] = JSON.parse(line) as [Kind, Record<string, string>];
      for (const [name, value] of Object.entries(found)) facts[kind].set(name, value);
    }
  };

  await read("postgres", ofServer);
  for (const [name, isOpen] of facts.database)
    if (isOpen === "true" && (databases?.includes(name) ?? true)) await read(name, ofDatabase);
  return facts;
}

const preamble = String.raw`set jit = off;
select case when :SERVER_VERSION_NUM < 150000 then 'null' else 'pg_database_collation_actual_version(oid)' end
  as collation_version \gset`;

/** Prints one line of JSON if the query finds anything. */
function statementOf(kind: Kind, query: string): string {
  return `select jsonb_build_array('${kind}', jsonb_object_agg(name, coalesce(value::text, '')))
    from (select *, null as nothing from (${query}) as found) as padded (name, value) having count(*) > 0;`;
}
