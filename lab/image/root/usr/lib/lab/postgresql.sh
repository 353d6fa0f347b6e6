# shellcheck shell=bash
# Makes the cluster "main" of one major version, and a unit that runs it. Usage: create_cluster VERSION UNIT
create_cluster() {
  local bin=/usr/lib/postgresql/$1/bin data=/var/lib/postgresql/$1/main
  install -d -o postgres -g postgres /var/lib/postgresql /var/log/postgresql /etc/postgresql /run/postgresql
  # The real machine's TLS key is not on the server.
  pg_createcluster --locale C.UTF-8 -o ssl=off "$1" main -- --no-sync >/dev/null
  # Debian's own units need templates.
  cat >"/etc/systemd/system/$2.service" <<UNIT
[Service]
Type=forking
User=postgres
RuntimeDirectory=postgresql
PIDFile=/run/postgresql/$1-main.pid
ExecStart=$bin/pg_ctl -D $data -l /var/log/postgresql/postgresql-$1-main.log -o --config-file=/etc/postgresql/$1/main/postgresql.conf start
ExecStop=$bin/pg_ctl -D $data -m fast -t 3600 stop
ExecReload=$bin/pg_ctl -D $data reload
UNIT
}
