// upgradePair on two real servers, without Pulumi.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { upgradePair } from "../../src/recipes/postgres";
import { inspectMember, obstaclesToSwitchover } from "../../src/recipes/postgres/physical";
import { discover } from "../../src/recipes/postgres/server";
import { allCases } from "../support/all-cases.js";
import { Cloud } from "../support/lab.js";
import { sql } from "../support/postgres.js";
import { errorOf, install, login, named, play } from "../support/postgres-direct.js";

const service = "postgresql@15-main";
const odd = `shop's "db" \\ $(x); a=b`;
const servers = {};
let cloud: Cloud;
/** The primary and the replica, and the server that clients are sent to. */
let [P, R, routed] = ["a", "b", "a"];
let rows = 0;

const on = (name, text, database?) => sql(servers[name], text, database);
const role = (name) =>
  on(name, "select case when pg_is_in_recovery() then 'standby' else 'primary' end").catch(() => "down");
const write = (name) => on(name, `insert into orders values (${++rows})`);
const restart = (name) => servers[name].run(`systemctl restart ${service}`);
/** Replaces the test's own settings in a server's files. They take effect at its next start. */
const configure = (name, text) => servers[name].run("cat >/etc/postgresql/15/main/conf.d/test.conf", `${text}\n`);
const neverStarts = "shared_preload_libraries = 'uninstalled'";
const failsAfter = (act) => async () => {
  await act();
  throw new Error("the application is broken");
};

function upgrade({ update = (_name, _wf) => {}, ...options } = {}, world = {}) {
  const pair = Object.fromEntries([P, R].map((name) => [name, { connection: login(cloud, servers[name]), service }]));
  return play(
    (wf) => upgradePair(wf, { servers: pair, update: (name) => update(name, wf), route: (name) => [name], ...options }),
    { apply: ([name]) => (routed = name), ...world },
  );
}

/** P takes writes and has the clients, R follows it, and both have every row. */
async function expectSettled() {
  expect([routed, await role(P), await role(R)]).toEqual([P, "primary", "standby"]);
  await write(P);
  await expect.poll(() => on(R, "select count(*) from orders"), { interval: 300 }).toBe(String(rows));
}

beforeAll(async () => {
  cloud = await Cloud.start();
  for (const name of [P, R]) servers[name] = await cloud.createServer(name);
  const shared = { CLIENTS: "127.0.0.1/32", APP_PASSWORD: "one", REPLICATION_PASSWORD: "two" };
  await install(cloud, servers.a, "postgres-pair", { ...shared, ROLE: "primary", PEER: servers.b.address });
  await install(cloud, servers.b, "postgres-pair", { ...shared, ROLE: "replica", PEER: servers.a.address });
  // A standby that finds no primary tries again after this long.
  for (const name of [P, R])
    await on(name, "alter system set wal_retrieve_retry_interval = 200; select pg_reload_conf()");
  await on(P, "create table orders (id int)");
});
afterAll(() => cloud?.stop());

describe("the inspection", () => {
  test("names what no replica receives, in every database, before the first change", async () => {
    await on(
      P,
      `create unlogged table jobs (id serial); create unlogged sequence tickets; create temp table mine ();
      create table parted (id int) partition by list (id); create unlogged table part partition of parted default;
      select pg_create_physical_replication_slot('backups'); create database closed allow_connections false;
      create database "${odd.replaceAll('"', '""')}"`,
    );
    await on(P, `create unlogged table "Été" ()`, odd);
    const { steps, error } = await upgrade({ accept: ["unlogged table app.public.parted"] });
    expect(steps).toEqual(["find the primary"]);
    expect(named(error)).toEqual([
      "unlogged table app.public.jobs",
      `unlogged table "${odd.replaceAll('"', '""')}".public."Été"`,
      "unlogged sequence app.public.tickets",
      "slot backups",
      "database closed",
    ]);
    await on(
      P,
      `drop table jobs, parted; drop sequence tickets; select pg_drop_replication_slot('backups'); drop database closed;
      drop database "${odd.replaceAll('"', '""')}"`,
    );
  });

  test("names settings that take effect only at the next start, and lets nobody accept those that stop a standby", async () => {
    await configure(P, "max_connections = 150\nrecovery_min_apply_delay = 1h\nrecovery_target_name = 'old'");
    await configure(R, "max_locks_per_transaction = 32\nhot_standby = off\nsynchronous_standby_names = '*'");
    await servers[P].run("echo 'host nonsense' >>/etc/postgresql/15/main/pg_hba.conf");
    expect(named((await upgrade({ accept: ["setting max_connections"] })).error)).toEqual([
      "setting max_connections",
      "setting max_locks_per_transaction",
      "setting recovery_min_apply_delay",
      "setting recovery_target_name",
      "pg_hba.conf line 4",
      "setting hot_standby",
      "setting synchronous_standby_names",
    ]);
    await servers[P].run("sed -i /nonsense/d /etc/postgresql/15/main/pg_hba.conf");
    await configure(R, "");

    await configure(P, "work_mem = plenty");
    expect((await upgrade()).error).toMatch(/^find the primary: .*"work_mem".*would not start again/s);
    await configure(P, "");
  });

  test("names what the updated replica lacks", async () => {
    await on(P, `create extension citext; create table words (word text collate "de-x-icu" primary key)`);
    await expectSettled();
    let [primary, replica] = [];
    await errorOf(async (context) => {
      const nodes = [P, R].map((name) => ({ name, connection: login(cloud, servers[name]), service }));
      const inspected = async (node) => inspectMember(context, { ...node, ...(await discover(context, node)) });
      [primary, replica] = await Promise.all(nodes.map(inspected));
    });
    const found = () => obstaclesToSwitchover(primary, replica, true).map(({ name }) => name);
    expect(found()).toEqual([]);

    // Both servers have the lab's one set of libraries, so the differences are made here.
    const collation = 'app."de-x-icu"';
    expect(replica.collation.get(collation)).toMatch(/^\d+\./);
    replica.collation.set(collation, "999.1");
    replica["available extension"].delete("citext");
    replica.setting.set("default_transaction_read_only", "on");
    primary.setting.set("archive_mode", "on").set("wal_level", "logical").set("shared_preload_libraries", "pg_cron");
    expect(found()).toEqual([
      "setting archive_mode",
      "setting wal_level",
      "setting default_transaction_read_only",
      "setting shared_preload_libraries",
      `collation ${collation}`,
      "extension citext",
    ]);
    expect(obstaclesToSwitchover(primary, replica, false)).toEqual([]);
  });

  test("looks again after the update, before the primary is demoted", async () => {
    const { steps, error } = await upgrade({
      async update(name) {
        await on(P, "create unlogged table late ()");
        await configure(name, "max_connections = 200");
        await restart(name);
      },
    });
    expect(named(error)).toEqual(["unlogged table app.public.late", "setting max_connections"]);
    expect(steps).not.toContain(`demote ${P}`);
    await expectSettled();
  });

  test("lets a limit be raised as the refusal says, and an unlogged table be emptied once it is named", async () => {
    await configure(P, "max_connections = 200");
    expect((await upgrade({ accept: ["unlogged table app.public.late"] })).error).toBeUndefined();
    [P, R] = [R, P];
    await expectSettled();
    expect(await on(P, "drop table late; show max_connections")).toBe("200");
    for (const name of [P, R]) {
      await servers[name].run("cd /etc/postgresql/15/main/conf.d; mv test.conf limit.conf");
    }
  });

  test("names a limit that the update lowered, for which the replica does not start", async () => {
    const { error } = await upgrade({
      async update(name, wf) {
        wf.onAbort("put it back", () => configure(name, "").then(() => restart(name)));
        await configure(name, "max_wal_senders = 2");
        await restart(name).catch(() => {});
      },
    });
    expect(named(error)).toEqual(["setting max_wal_senders"]);
    await expectSettled();
  });
});

describe.runIf(allCases)("no way back ends without a primary", () => {
  /** Answers the question as a person would, having seen that the replica serves. */
  const mend = (asked) => async (question) => {
    asked.push(question);
    expect([routed, await role(P), await role(R)]).toEqual([R, expect.not.stringMatching("primary"), "primary"]);
    await write(R);
    await configure(P, "");
  };

  test("the former primary does not start: the new one keeps the clients until it is mended", async () => {
    const asked = [];
    const before = { [`clients reach ${R}`]: failsAfter(() => write(R).then(() => configure(P, neverStarts))) };
    const { error } = await upgrade({ confirm() {} }, { before, approve: mend(asked) });
    expect(error).toContain("the application is broken");
    expect(asked).toEqual([expect.stringContaining(`${R} is the primary, and clients are sent to it.`)]);
    await expectSettled();
  });

  test("the former primary does not start, and the replica has all but was not yet promoted", async () => {
    const asked = [];
    const before = { [`${R} has all that ${P} wrote`]: failsAfter(() => configure(P, neverStarts)) };
    await upgrade({}, { before, approve: mend(asked) });
    expect(asked).toHaveLength(1);
    await expectSettled();
  });

  test("a replica that lacks rows never stands in", async () => {
    const before = {
      [`demote ${P}`]: () => on(R, "select pg_wal_replay_pause()").then(() => write(P)),
      [`${R} has all that ${P} wrote`]: failsAfter(() => configure(P, neverStarts)),
    };
    await expect(upgrade({}, { before })).rejects.toThrow(`make ${P} the primary again`);
    expect(await role(R)).toBe("standby");

    await configure(P, "");
    await restart(P);
    await on(P, "select pg_promote()");
    await on(R, "select pg_wal_replay_resume()");
    await expectSettled();
  });

  test("the new primary does not start again as a replica: the former one serves all the same", async () => {
    const before = { [`clients reach ${R}`]: failsAfter(() => write(R).then(() => configure(R, neverStarts))) };
    await expect(upgrade({ confirm() {} }, { before })).rejects.toThrow(`start ${R} as a replica`);
    expect([routed, await role(P)]).toEqual([P, "primary"]);
    await configure(R, "");
    await restart(R);
    await expectSettled();
  });

  test("the former primary does not replay: the new one is promoted again", async () => {
    const asked = [];
    const before = {
      [`clients reach ${R}`]: failsAfter(() => write(R)),
      [`demote ${R}`]: () => on(P, "select pg_wal_replay_pause()").then(() => write(R)),
    };
    const approve = (question) => mend(asked)(question).then(() => on(P, "select pg_wal_replay_resume()"));
    await upgrade({ confirm() {}, switchTimeout: "10s" }, { before, approve });
    expect(asked).toEqual([expect.stringContaining(`${P} has all that ${R} wrote`)]);
    await expectSettled();
  });

  test("the cloud is down: the roles are swapped back before any handler has to wait for it", async () => {
    const world = {
      apply: () => Promise.reject(new Error("the cloud is down")),
      before: { [`look at ${R}`]: () => write(R) },
    };
    const { error, steps } = await upgrade({}, world);
    expect(error).toBe("the cloud is down");
    // The handler then finds nothing left to do.
    expect(steps.slice(steps.indexOf(`promote ${P}`) + 1)).toEqual([
      `look at ${R}`,
      "start both servers",
      `drop the slot on ${R}`,
    ]);
    await expectSettled();
  });

  test("the demoted server dies: the replica, which has all, is promoted", async () => {
    const before = { [`promote ${R}`]: () => servers[P].kill() };
    const approve = (question) => Promise.reject(new Error(question));
    await expect(upgrade({ switchTimeout: "20s" }, { before, approve })).rejects.toThrow(`${R} is the primary`);
    expect([routed, await role(R), await on(R, "select count(*) from orders")]).toEqual([R, "primary", String(rows)]);
  });
});
