#!/bin/bash
# Installs the major VERSION from PostgreSQL's own apt repository.
apt-get update
apt-get install -y postgresql-common
/usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
apt-get install -y "postgresql-$VERSION"

cd "/etc/postgresql/$VERSION/main"
cat >conf.d/move.conf <<CONF
listen_addresses = '*'
wal_level = logical
CONF
cat >pg_hba.conf <<CONF
local all all                        peer
host  all changeover_move 10.0.0.0/8 scram-sha-256
host  all app             $CLIENTS   scram-sha-256
CONF
systemctl restart "postgresql@$VERSION-main"
