#!/bin/bash
# Makes PostgreSQL listen on the private ADDRESS, with exactly the logins in PASSWORDS. It can run again.
# The role "app" owns the data and has no password. Each login acts as that role, so a login can be dropped.

cd /etc/postgresql/15/main
echo "listen_addresses = 'localhost, $ADDRESS'" >conf.d/app.conf
rule="host app +app 10.0.0.0/8 scram-sha-256"
grep -qxF "$rule" pg_hba.conf || echo "$rule" >>pg_hba.conf
[ -n "$(ss -Hltn src "$ADDRESS:5432")" ] || systemctl restart postgresql

runuser -u postgres -- psql --quiet -v ON_ERROR_STOP=1 <<'SQL'
\getenv passwords PASSWORDS
\getenv app_user APP_USER
SELECT 'CREATE ROLE app' WHERE to_regrole('app') IS NULL \gexec
SELECT 'CREATE DATABASE app OWNER app' WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'app') \gexec

BEGIN;
SELECT $$DO 'BEGIN RAISE ''dbPasswords has no password for dbUser.''; END'$$
  WHERE NOT :'passwords'::jsonb ? :'app_user' \gexec
SELECT format('CREATE ROLE %I IN ROLE app', key) FROM jsonb_each_text(:'passwords')
  WHERE key NOT IN (SELECT rolname FROM pg_roles) \gexec
SELECT format('ALTER ROLE %I LOGIN PASSWORD %L', key, value), format('ALTER ROLE %I SET role app', key)
  FROM jsonb_each_text(:'passwords') \gexec
SELECT format('DROP ROLE %I', rolname) FROM pg_roles JOIN pg_auth_members ON member = pg_roles.oid
  WHERE roleid = 'app'::regrole AND NOT :'passwords'::jsonb ? rolname \gexec
COMMIT;
SQL
