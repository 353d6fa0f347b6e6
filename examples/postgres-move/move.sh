#!/bin/bash
# The steps of the move, one function each. They run as the user postgres, and each is safe to run twice.
# PGDATABASE names the database, and OLD is the old server's private address.
cd ~
umask 077
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
export PGHOST=/var/run/postgresql
# Values then print the same on both servers, whatever their settings.
export PGOPTIONS='-c search_path=pg_catalog -c statement_timeout=0 -c client_min_messages=warning -c timezone=UTC
  -c datestyle=ISO -c intervalstyle=postgres -c extra_float_digits=3 -c bytea_output=hex'

sql() { psql -XAtq -v ON_ERROR_STOP=1 -v db="$PGDATABASE" "$@"; }
from_old() { PGHOST=$OLD PGUSER=changeover_move "$@"; }
fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# On the first server.
create() {
  sql -d postgres <<'SQL'
\getenv password PASSWORD
select 'create role app login' where to_regrole('app') is null \gexec
alter role app password :'password';
select format('create database %I owner app', :'db') where not exists (select from pg_database where datname = :'db') \gexec
SQL
}

# On the new server. Makes a password that never leaves it, and prints the verifier that the old server needs.
make_password() {
  PASSWORD=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  echo "*:*:*:changeover_move:$PASSWORD" >.pgpass
  PASSWORD=$PASSWORD sql -d postgres <<'SQL'
\getenv password PASSWORD
begin;
create role changeover_move password :'password';
select rolpassword from pg_authid where rolname = 'changeover_move';
rollback;
SQL
}

# On the old server. A published table with no key refuses updates, so those identify their rows by all columns.
# The statements that undo this are kept as the publication's comment.
publish() {
  sql -v verifier="$VERIFIER" <<'SQL'
select not exists (select from pg_publication where pubname = 'changeover_move') as missing \gset
\if :missing
  begin;
  set local lock_timeout = '1s';
  create role changeover_move superuser login password :'verifier';
  create publication changeover_move for all tables;
  select
    coalesce(string_agg(format('alter table %s replica identity full;', oid::regclass), ''), '') as change,
    coalesce(string_agg(format('alter table if exists %s replica identity %s;', oid::regclass,
      case relreplident when 'd' then 'default' else 'nothing' end), ''), '') as undo
  from pg_class
  where relkind = 'r' and pg_relation_is_publishable(oid) and relreplident <> 'f'
    and pg_get_replica_identity_index(oid) is null \gset
  :change
  comment on publication changeover_move is :'undo';
  commit;
\endif
select pg_create_logical_replication_slot('changeover_move', 'pgoutput')
  where not exists (select from pg_replication_slots where slot_name = 'changeover_move');
SQL
}

# On either server. Leaves nothing of publish, which reaches the new one with the schema.
unpublish() {
  sql >/dev/null <<'SQL'
select 'alter role changeover_move nologin' from pg_roles where rolname = 'changeover_move' \gexec
select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = 'changeover_move';
select pg_drop_replication_slot(slot_name) from pg_replication_slots
  where database = :'db' and slot_name ~ '^(changeover_move$|pg_\d+_sync_)';
begin;
set local lock_timeout = '1s';
select obj_description(oid, 'pg_publication') from pg_publication where pubname = 'changeover_move' \gexec
drop publication if exists changeover_move;
drop role if exists changeover_move;
commit;
SQL
}

# On the new server. Its database stays closed to clients until set_limit opens it.
copy_schema() {
  from_old definitions >move-definitions.txt
  from_old pg_dumpall --roles-only >move-roles.sql
  from_old pg_dump --schema-only --create >move-schema.sql
  # Some of the roles exist. If another could not be made, the next command fails.
  grep '^CREATE ROLE ' move-roles.sql | psql -Xq -d postgres 2>/dev/null
  grep -v '^CREATE ROLE ' move-roles.sql | sql -d postgres >/dev/null
  sql -d postgres <<<'drop database if exists :"db" with (force)'
  sql -d postgres -f move-schema.sql >/dev/null
  LIMIT=0 set_limit
  unpublish
  # An extension may have filled tables of its own. The old server's rows take the place of those.
  sql <<'SQL'
set session_replication_role = replica;
select format('delete from only %s', oid::regclass) from pg_class join pg_depend on objid = oid
  where classid = 'pg_class'::regclass and deptype = 'e' and relkind = 'r' and relpersistence = 'p' \gexec
SQL
}

# All that copy_schema copies, but for the connection limit, which the move itself changes.
definitions() {
  { pg_dumpall --roles-only && pg_dump --schema-only; } | grep -av '^\\\(un\)\?restrict '
  sql <<'SQL'
select datdba::regrole, datacl, shobj_description(oid, 'pg_database') from pg_database where datname = :'db';
select setrole::regrole, setconfig from pg_db_role_setting join pg_database on setdatabase = oid
  where datname = :'db' order by 1;
SQL
}

# On the new server. PostgreSQL copies a snapshot of each table, and then streams what changed since.
# It writes as postgres, as a restore does: a table's owner may be held back by row security, or have given up a right.
subscribe() {
  sql -v old="$OLD" <<'SQL'
select format('create subscription changeover_move connection %L publication changeover_move
    with (create_slot = false, disable_on_error = true, run_as_owner = true)',
  format('host=%s user=changeover_move dbname=''%s''', :'old', regexp_replace(:'db', '[''\\]', '\\\&', 'g')))
  where not exists (select from pg_subscription) \gexec
SQL
}

# On the new server. Returns once it has stored all that the old one had committed when this began.
catch_up() {
  until [ "$(sql -c "select count(*) from pg_subscription_rel where srsubstate <> 'r'")" = 0 ]; do pause 0.5; done
  mark=$(from_old sql -c 'set synchronous_commit = local' -c "select pg_logical_emit_message(true, 'move', '')")
  passed="select confirmed_flush_lsn >= :'mark' from pg_replication_slots where slot_name = 'changeover_move'"
  until [ "$(from_old sql -v mark="$mark" <<<"$passed")" = t ]; do pause 0.1; done
  # Replication leaves sequences out.
  from_old sequences | sql >/dev/null
}

# Any error disables the subscription. A lost connection passes, and a row that cannot be applied comes again.
pause() {
  if [ "$(sql -c 'select subenabled from pg_subscription')" != t ]; then
    ((++errors <= 3)) || fail "Replication keeps failing:" "$(grep -h ERROR /var/log/postgresql/*.log | tail -n 1)"
    sql -c 'alter subscription changeover_move enable'
  fi
  sleep "$1"
}

sequences() {
  sql <<'SQL'
select format($$select format('select setval(%%L, %%s, %%L);', %L, last_value, is_called) from %s$$, name, name)
  from (select oid::regclass::text collate "C" from pg_class where relkind = 'S' and relpersistence <> 't') as s (name)
  order by name \gexec
SQL
}

# On the new server. Runs TEST as the database's owner, in a transaction that is rolled back.
# Replication rests meanwhile, or the rows that it brings would collide with those that the test numbers.
run_test() {
  sql -c 'alter subscription changeover_move disable'
  until [ -z "$(sql -c 'select pid from pg_stat_subscription')" ]; do sleep 0.1; done
  from_old sequences | sql >/dev/null
  refresh_views
  sql -c analyze
  PGOPTIONS='' sql >/dev/null <<SQL
select datdba::regrole as owner from pg_database where datname = :'db' \gset
begin;
set local role :owner;
$TEST
;
rollback;
SQL
  sql -c 'alter subscription changeover_move enable'
}

# On the new server. Fills the materialized views that are filled on the old one.
# All are emptied first, so a view that reads another fails until that one is done, and is tried again.
refresh_views() {
  views=$(from_old sql -c "select array_agg(oid::regclass) from pg_class where relkind = 'm' and relispopulated")
  [ -n "$views" ] || return 0
  PGOPTIONS='-c statement_timeout=0' sql -v views="$views" <<'SQL'
set move.views = :'views';
do $$
declare
  pending regclass[] := current_setting('move.views');
  tried regclass[];
  view regclass;
begin
  foreach view in array pending loop execute format('refresh materialized view %s with no data', view); end loop;
  while pending <> '{}' loop
    tried := pending;
    foreach view in array tried loop
      begin
        execute format('refresh materialized view %s', view);
        pending := array_remove(pending, view);
      exception when object_not_in_prerequisite_state then null;
      end;
    end loop;
    if pending = tried then raise 'The materialized views % read one that is not populated.', pending; end if;
  end loop;
end $$;
SQL
}

get_limit() {
  sql -c 'select datconnlimit from pg_database where datname = current_database()'
}

# On either server. The limit survives a restart, and does not hold for superusers.
set_limit() {
  sql -v limit="$LIMIT" <<<'alter database :"db" connection limit :limit'
}

# On the old server. A session that is still logging in shows only by its lock on the database.
stop_writes() {
  LIMIT=0 set_limit
  while :; do
    ended=$(sql <<'SQL'
select pg_terminate_backend(pid) from pg_locks join pg_database on objid = oid
  where classid = 'pg_database'::regclass and datname = :'db';
select pg_terminate_backend(pid) from pg_stat_activity
  where datname = :'db' and backend_type not in ('walsender', 'autovacuum worker') and pid <> pg_backend_pid();
SQL
    )
    [ -n "$ended" ] || break
  done
  [ -z "$(sql -c 'select gid from pg_prepared_xacts')" ] || fail "A prepared transaction could still commit. End it."
}

# On the new server.
compare() {
  from_old contents >move-old.txt &
  old=$!
  contents >move-new.txt &
  new=$!
  from_old definitions >move-now.txt
  cmp -s move-definitions.txt move-now.txt ||
    fail "The schema or the roles changed during the move. Hold migrations back, and run it again."
  wait $old
  wait $new
  differences=$(diff move-old.txt move-new.txt) || fail "$differences" "The data differs: < is the old, > the new."
}

# A line for each table, with its count of rows and a sum of their hashes, and one for each sequence.
contents() {
  sql <<'SQL'
select format($$select %L, count(*), sum(('x' || left(md5(row(t.*)::text), 16))::bit(64)::bigint) from only %s t$$, name, name)
  from (select oid::regclass::text collate "C" from pg_class where relkind = 'r' and relpersistence = 'p'
    and relnamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)) as tables (name)
  order by name \gexec
select 'large objects', count(*) from pg_largeobject_metadata;
SQL
  sequences
}

# On the new server, so that it too is seen to answer. Either may have changed while the move was interrupted.
still_closed() {
  old=$(from_old get_limit)
  new=$(get_limit)
  [ "$old $new" = "0 0" ] || fail "A database was opened meanwhile, so the comparison no longer holds."
}

# On the new server.
unsubscribe() {
  sql <<'SQL'
select 'alter subscription changeover_move disable', 'alter subscription changeover_move set (slot_name = none)',
  'drop subscription changeover_move' from pg_subscription where subname = 'changeover_move' \gexec
SQL
  rm -f .pgpass move-*.sql move-*.txt
}
