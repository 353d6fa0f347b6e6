#!/bin/bash
# Installs PostgreSQL as ROLE. Both servers get the same settings, so that either can follow the other, its PEER.
cd /
done=/var/lib/postgresql/installed
[ ! -e $done ] || exit 0
apt-get update
apt-get install -y postgresql-15

etc=/etc/postgresql/15/main data=/var/lib/postgresql/15/main
as_postgres() { runuser -u postgres -- "$@"; }

cat >$etc/conf.d/pair.conf <<CONF
listen_addresses = '*'
primary_conninfo = 'host=$PEER user=replicator'
primary_slot_name = 'peer'
CONF
cat >$etc/pg_hba.conf <<CONF
local all         all                 peer
host  replication replicator $PEER/32 scram-sha-256
host  app         app        $CLIENTS scram-sha-256
CONF
sed 's/[\\:]/\\&/g; s/^/*:*:*:replicator:/' <<<"$REPLICATION_PASSWORD" |
  as_postgres sh -c 'umask 077; cat >/var/lib/postgresql/.pgpass'

if [ "$ROLE" = primary ]; then
  systemctl restart postgresql@15-main
  as_postgres psql -Xq -v ON_ERROR_STOP=1 <<'SQL'
\getenv app APP_PASSWORD
\getenv replicator REPLICATION_PASSWORD
select 'create role app login; create role replicator login replication' where to_regrole('app') is null \gexec
alter role app password :'app';
alter role replicator password :'replicator';
select 'create database app owner app' where not exists (select from pg_database where datname = 'app') \gexec
select pg_create_physical_replication_slot('peer', true) where not exists (select from pg_replication_slots);
SQL
else
  systemctl stop postgresql@15-main
  rm -rf $data
  as_postgres pg_basebackup --host "$PEER" --username replicator --slot peer --checkpoint fast --pgdata $data
  as_postgres touch $data/standby.signal
  systemctl start postgresql@15-main
fi
touch $done
sync
