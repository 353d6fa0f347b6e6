// The inspection and the workflows of examples/postgres-move on two real servers, without Pulumi.
import { transformSync } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as changeover from "../../src/index";
import * as postgres from "../../src/recipes/postgres";
import { allCases } from "../support/all-cases.js";
import { Cloud } from "../support/lab.js";
import { sql } from "../support/postgres.js";
import { errorOf, exampleFile, install, login, named, play } from "../support/postgres-direct.js";

const database = `shop's "db" \\ $(x); a=b`;
const quoted = `"${database.replaceAll('"', '""')}"`;
const servers = {};
let cloud: Cloud;

const on = (version, text, name = database) => sql(servers[version], text, name);
const reach = (version) => ({ connection: login(cloud, servers[version]) });
/** The names in the refusal, with the odd name of the database as "db". */
async function obstacles(more = {}) {
  const error = await errorOf((context) => postgres.inspectMove(context, { from: reach(15), database, ...more }));
  expect(error ?? "is refused").toContain("is refused");
  return named(error).map((name) => name.replace(quoted, "db").replace(database, "db"));
}

/** Runs a workflow of the example's own index.ts. Its resources are empty objects, and its servers are this file's. */
function run(name, { accept = [], ...world } = {}) {
  const workflows = {};
  const config = { database, accept, clients: "10.0.0.0/8", appPassword: "a password" };
  const setting = (key) => config[key];
  function Config() {
    return { get: setting, getObject: setting, require: setting, requireSecret: setting };
  }
  function Resource() {
    return { id: { apply() {} } };
  }
  function Param(param, value) {
    return { value, to: (next) => ({ [param]: next }) };
  }
  function Workflow(key, _options, work) {
    workflows[key] = work;
  }
  const modules = {
    "node:fs": {
      readFileSync: (file) =>
        file.startsWith("deploy-key") ? cloud.key.privateKey : exampleFile(`postgres-move/${file}`),
    },
    "@pulumi/digitalocean": { Droplet: Resource, ReservedIp: Resource, SshKey: Resource },
    "@pulumi/pulumi": { Config },
    changeover: { ...changeover, Param, Workflow },
    "changeover/postgres": postgres,
  };
  const { code } = transformSync(exampleFile("postgres-move/index.ts"), { loader: "ts", format: "cjs" });
  new Function("require", "module", code)((module) => modules[module], {});
  const host = ({ address }) => ({ public: address, private: address });
  const outputs = { hosts: { 15: host(servers[15]), 18: host(servers[18]) } };
  return play((wf) => workflows[name](wf, { to: 18 }), { outputs, ...world });
}

/** An abort deletes the new server, so the next move gets another. */
async function replaceNewServer() {
  await servers[18]?.kill();
  servers[18] = await cloud.createServer(`new-${cloud.log.length}-${cloud.servers().length}`);
}

beforeAll(async () => {
  cloud = await Cloud.start();
  servers[15] = await cloud.createServer("old");
  await replaceNewServer();
  expect((await run("install")).error).toBeUndefined();
  await install(cloud, servers[18], "postgres-move", { VERSION: 18, CLIENTS: "10.0.0.0/8" });
});
afterAll(() => cloud?.stop());

describe("the inspection", () => {
  test("finds nothing on the servers that the example installs", async () => {
    expect(await obstacles({ to: reach(18) })).toEqual([]);
  });

  test("names what is on the server beside the database", async () => {
    await servers[15].run("install -d -o postgres /srv/fast");
    await on(
      15,
      `create database reports; create database mould is_template true; create role boss superuser login;
      select pg_create_logical_replication_slot('change_feed', 'test_decoding');
      select pg_create_physical_replication_slot('backups'); create tablespace fast location '/srv/fast'`,
    );
    await on(15, "create table nightly_jobs ()", "postgres");
    await on(15, "create function helper() returns int return 1", "template1");
    expect((await obstacles({ accept: ["database reports", "superuser boss"] })).sort()).toEqual([
      "database mould",
      "database postgres",
      "database template1",
      "slot backups",
      "slot change_feed",
      "superuser boss",
      "tablespace fast",
    ]);
    const { steps, error } = await run("move");
    expect(steps).toEqual(["inspect the old server"]);
    expect(error).toMatch(/database postgres: .*table public\.nightly_jobs/);

    await on(
      15,
      `alter database mould is_template false; drop database mould; drop database reports; drop role boss;
      select pg_drop_replication_slot(slot_name) from pg_replication_slots; drop tablespace fast`,
    );
    await on(15, "drop table nightly_jobs", "postgres");
    await on(15, "drop function helper", "template1");
  });

  test("names a standby that has no slot", async () => {
    const rules = "/etc/postgresql/15/main/pg_hba.conf";
    await servers[15].run(`echo 'local replication postgres peer' >>${rules}; systemctl reload postgresql@15-main
      install -d -o postgres /srv/log; cd /
      setsid -f runuser -u postgres -- /usr/lib/postgresql/15/bin/pg_receivewal -nD /srv/log &>/dev/null </dev/null`);
    await expect.poll(() => on(15, "select state from pg_stat_replication")).toBe("streaming");
    expect(await obstacles()).toEqual(["standby pg_receivewal"]);
    await on(15, "select pg_terminate_backend(pid, 10000) from pg_stat_replication");
    await servers[15].run(`sed -i /replication/d ${rules}`);
  });

  test("names what replication does not carry within the database", async () => {
    await on(
      15,
      `create schema s; set search_path = s; create unlogged table cache (); select lo_create(1);
      create materialized view totals as select 1; create materialized view empty as select 1 with no data;
      create extension file_fdw; create server files foreign data wrapper file_fdw;
      create foreign table prices (line text) server files options (filename '/srv/prices.csv');
      create subscription feed connection 'host=127.0.0.1' publication other with (connect = false, slot_name = none);
      create table orders (id int primary key, body json); alter table orders add constraint positive check (id > 0) not valid;
      create trigger audit before update on orders for each row execute function suppress_redundant_updates_trigger();
      alter table orders enable always trigger audit;
      create domain place as point; create type pair as (n int, places place[]); create type mood as enum ();
      create table events (body json); create table visits (at pair);
      create table comparable (a varchar, b jsonb, c int[], d mood, e int4range, f cidr, g name, h xid, i regclass)`,
    );
    expect(await obstacles()).toEqual([
      "unlogged table db.s.cache",
      "materialized view db.s.totals",
      "large objects in db",
      "file table db.s.prices",
      "subscription feed",
      "trigger audit on db.s.orders",
      "constraint positive on db.s.orders",
      "keyless table db.s.events",
      "keyless table db.s.visits",
    ]);
    await on(15, "drop subscription feed; drop schema s cascade; select lo_unlink(1)");
  });

  test("names what the new server lacks, and prints no setting's value", async () => {
    await on(15, "create extension adminpack; set app.token = ''; alter system set app.token = 'hush hush'");
    await on(15, "alter system set max_connections = 300");
    await servers[15].run("echo 'host all reader 10.9.0.0/16 scram-sha-256' >>/etc/postgresql/15/main/pg_hba.conf");
    const printed = [];
    const error = await errorOf((context) => {
      const run = (action) => context.run(action).then((result) => printed.push(result.stdout) && result);
      return postgres.inspectMove({ ...context, run }, { from: reach(15), to: reach(18), database });
    });
    expect(named(error)).toEqual([
      "setting app.token",
      "setting max_connections",
      "login rule host all reader 10.9.0.0/255.255.0.0 scram-sha-256",
      "extension adminpack",
    ]);
    expect(printed.join() + error).not.toContain("hush");
    await on(15, "drop extension adminpack; alter system reset all");
    await servers[15].run("sed -i /reader/d /etc/postgresql/15/main/pg_hba.conf");
  });

  test("names what keeps a server from publishing", async () => {
    const restart = () => servers[18].run("systemctl restart postgresql@18-main");
    const conf = "/etc/postgresql/18/main/conf.d/test.conf";
    await servers[18].run(
      `cat >${conf}`,
      "wal_level = replica\nmax_replication_slots = 1\nmax_prepared_transactions = 1",
    );
    await restart();
    await on(18, "create database app", "postgres");
    await on(
      18,
      "create table sums (a int, b int generated always as (a) stored); begin; prepare transaction 'half'",
      "app",
    );
    expect(await obstacles({ from: reach(18), database: "app" })).toEqual([
      "prepared transaction half",
      "keyless table with a generated column app.public.sums",
      "setting wal_level",
      "setting max_replication_slots",
    ]);
    await replaceNewServer();
  });

  test.each([
    [{ database: "typo" }, 'no database "typo"'],
    [{ database: "postgres" }, 'no database "postgres"'],
    [{ database, accept: "slot feed" }, "Give a list of names"],
  ])("refuses %j", async (move, message) => {
    expect(await errorOf((context) => postgres.inspectMove(context, { from: reach(15), ...move }))).toContain(message);
  });
});

describe("the move", () => {
  const accept = ["a_top", "z_base"].map((name) => `materialized view ${quoted}.public.${name}`);
  accept.push(`unlogged table ${quoted}.public.cache`);
  const traces = `select datconnlimit from pg_database where datname = current_database();
    select relname from pg_class where relreplident = 'f';
    select pubname from pg_publication where pubname <> 'mine'; select subname from pg_subscription;
    select slot_name from pg_replication_slots; select rolname from pg_roles where rolname ~ 'changeover'`;
  const change = `insert into orders (note) values (1); update keyless set hits = hits + 1; insert into private values (1)`;

  /** An extension that fills a table of its own, as PostGIS does. Version 18 has its files in a read-only place. */
  async function addExtension(version) {
    const folder = version === 15 ? "/usr/share/postgresql/15/extension" : "/srv/extension";
    await servers[version].run(`mkdir -p ${folder}; cd ${folder}
      echo "default_version = '1'" >units.control
      echo "create table units (name text primary key); insert into units values ('metre')" >units--1.sql`);
    if (version === 18)
      await on(18, "alter system set extension_control_path = '$system:/srv'; select pg_reload_conf()", "postgres");
  }
  const move = ({ before = {}, ...world } = {}) =>
    run("move", { accept, before: { "inspect both servers": () => addExtension(18), ...before }, ...world });

  beforeAll(async () => {
    await addExtension(15);
    await on(
      15,
      `create extension units; insert into units values ('league'); alter database ${quoted} set work_mem = '8MB';
      create publication mine; set role app; create unlogged table cache as select 1;
      create table orders (id serial primary key, note int);
      create table keyless (t text, hits int, twice int generated always as (hits * 2) stored);
      insert into keyless values ('twin', 0), ('twin', 0), (null, null);
      create table private (id int); alter table private enable row level security, force row level security;
      create table "odd ""name""; --%s" (id int generated always as identity, at timestamptz, x float8, b bytea, j jsonb)
        partition by range (id);
      create table part partition of "odd ""name""; --%s" default;
      insert into "odd ""name""; --%s" (at, x, b, j) values (now(), 0.1, '\\x00ff', '{"é": 1}');
      create sequence unused start 7;
      -- The older view reads the newer one.
      create view middle as select 0::bigint as n; create materialized view a_top as table middle;
      create materialized view z_base as select count(*) as n from orders; create or replace view middle as table z_base`,
    );
  });

  async function expectUndone() {
    expect(await on(15, traces)).toBe("-1");
    await on(15, change);
    await replaceNewServer();
  }

  test("what appears during the copy is refused before clients wait", async () => {
    const slot = "select pg_create_physical_replication_slot('late')";
    const { steps, error } = await move({ before: { "test the new database": () => on(15, slot) } });
    expect(named(error)).toEqual(["slot late"]);
    expect(steps).not.toContain("stop writes");
    await on(15, "select pg_drop_replication_slot('late')");
    await expectUndone();
  });

  test.runIf(allCases).each([
    ["a row", 18, "update keyless set hits = -1", "The data differs"],
    ["a sequence", 18, "select nextval('unused')", "The data differs"],
    ["the schema", 15, "create index on orders (note)", "The schema or the roles changed"],
    ["the database's settings", 15, `alter database ${quoted} set jit = off`, "The schema or the roles changed"],
  ])("a difference in %s stops the switch", async (_, version, statement, message) => {
    expect((await move({ before: { compare: () => on(version, statement) } })).error).toContain(message);
    await expectUndone();
  });

  test.runIf(allCases)("if the address cannot move, the old database opens before any handler runs", async () => {
    const apply = ([{ serving }]) => (serving ? Promise.reject(new Error("the cloud is down")) : undefined);
    const { steps, error } = await move({ apply });
    expect(error).toBe("the cloud is down");
    expect(steps.slice(-3)).toEqual(["open the old database", "open the old database", "unpublish"]);
    await expectUndone();
  });

  test("carries every kind of table, and leaves nothing of its own", async () => {
    const before = { "test the new database": () => on(15, change), "stop writes": () => on(15, change) };
    expect((await move({ before })).error).toBeUndefined();
    const contents = `table orders; select * from keyless order by t; table private; table part; select * from units order by 1;
      select sequencename, last_value from pg_sequences order by 1; show work_mem; select pubname from pg_publication`;
    expect(await on(18, contents)).toBe(await on(15, contents));
    expect(await on(18, "table a_top")).toBe(await on(15, "select count(*) from orders"));
    expect([await on(15, traces), await on(18, traces)]).toEqual(["0", "-1"]);
    await on(18, change);
  });
});
