import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { type Example, everything, expectNoRowLost, sql, startExample, type Writer } from "../support/postgres.js";

const beforeCommit = [
  "inspect the old server",
  "read the connection limit",
  "cloud create Server",
  "install",
  "inspect both servers",
  "make a password",
  "publish",
  "copy the schema",
  "copy the data",
  "test the new database",
  "inspect again",
  "catch up",
  "stop writes",
  "apply the last changes",
  "compare",
  "cloud update FloatingIp",
  "see that both databases are closed",
];
const afterCommit = ["open the new database", "unsubscribe", "unpublish"];
// After a create, the cloud would hold a server whose ID nobody was told.
const pointOf = (step: string) => `${step === "cloud create Server" ? "before" : "after"} ${step}`;

const database = `shop's "db" \\ $(x); a=b`;
const move = ["run", "move", "--arg", "to=18"];
const schema = `
  select format('alter database %I connection limit 50', current_database()) \\gexec
  set role app;
  create table orders (id serial primary key, note int);
  create table keyless (t text, hits int);
  create table "odd ""name""; --%s" (id int generated always as identity, at timestamptz, x float8, b bytea, j jsonb,
    twice float8 generated always as (x * 2) stored) partition by range (id);
  create table part partition of "odd ""name""; --%s" default;
  create sequence unused start 7;
  insert into orders (note) select -n from generate_series(1, 5000) as n;
  insert into keyless values ('twin', 0), ('twin', 0), (null, null);
  insert into "odd ""name""; --%s" (at, x, b, j) values (now(), 0.1, '\\x00ff', '{"é": 1}');
  create materialized view totals as select count(*) from keyless;`;
const write = `with hit as (update keyless set hits = hits + 1 where t = 'twin') insert into orders (note) values ($1)`;
const contents = `select * from orders order by id; select * from keyless order by t; select * from part; table totals;
  select sequencename, last_value from pg_sequences order by 1;`;
const traces = `select datconnlimit from pg_database where datname = current_database();
  select relname from pg_class where relreplident = 'f';
  select pubname from pg_publication; select subname from pg_subscription; select slot_name from pg_replication_slots;
  select rolname from pg_roles where rolname ~ 'changeover';`;

let example: Example;
let client: Writer;
let writers: Writer[];

const server = (version: number) => example.cloud.servers().find(({ name }) => name.startsWith(`db-${version}`));
const on = (version: number, text: string) => sql(server(version), text, database);

async function startAfresh() {
  await example?.stop();
  const accept = [`materialized view "${database.replaceAll('"', '""')}".public.totals`];
  example = await startExample("postgres-move", { database, accept });
  await on(15, schema);
  client = example.writer(example.address(), write, { database });
  // Moving the address would not stop this one.
  writers = [client, example.writer(server(15).address, write, { database, interval: 200 })];
  await client.writes();
}

async function expectServing(version: number) {
  expect(example.cloud.serving().name).toBe(server(version).name);
  expect(await on(version, traces)).toBe("50");
  await client.writes();
  await expectNoRowLost(server(version), writers, database);
}

async function expectUndone() {
  expect(example.cloud.servers()).toHaveLength(1);
  await expectServing(15);
}

/** Takes the move to its end by `play`, and compares both sides at the last moment before the new one is opened. */
async function expectMoved(play) {
  let sides: string[];
  example.at("before open the new database", async () => {
    sides = [await on(15, contents), await on(18, contents)];
  });
  await play();
  expect(sides[0]).toContain("orders_id_seq|");
  expect(sides[1]).toBe(sides[0]);
  expect(await on(18, "show server_version")).toMatch(/^18\./);
  expect(await on(15, traces)).toBe("0");
  await expectServing(18);
}

describe.runIf(allCases)("the move to a newer major version", { timeout: 1_800_000 }, () => {
  beforeAll(startAfresh);
  afterAll(() => example?.stop());

  test("a failed test leaves the old database serving, with no pause", async () => {
    // PostgreSQL 17 took this column away.
    const query = "select checkpoints_timed from pg_stat_bgwriter;";
    await on(15, query);
    example.write({ "test.sql": query });
    example.steps.clear();
    expect(await example.exits(1, ...move)).toContain('column "checkpoints_timed" does not exist');
    expect([...example.steps]).not.toContain("stop writes");
    example.write({ "test.sql": "insert into orders (note) values (0); table totals;" });
    await expectUndone();
  });

  const kills = everything ? [...beforeCommit, ...afterCommit] : ["stop writes", "cloud update FloatingIp"];
  test("kills, and a reboot while writes are stopped, end with the data equal and the new database serving", () =>
    expectMoved(async () => {
      example.steps.clear();
      for (const [index, step] of kills.entries()) {
        await example.killAt(pointOf(step), ...(index === 0 ? move : ["resume"]));
        if (step !== "stop writes") continue;
        const { boots } = server(15);
        await server(15).reboot();
        await expect.poll(async () => server(15).boots > boots && (await on(15, "select 1").catch(String))).toBe("1");
      }
      await example.exits(0, "resume");
      expect([...example.steps]).toEqual([...beforeCommit, ...afterCommit].filter((step) => !step.startsWith("cloud")));
    }));

  describe.runIf(everything)("from the start again", () => {
    test("a failure at every step after the commit ends finished", async () => {
      await startAfresh();
      await expectMoved(async () => {
        for (const [index, step] of afterCommit.entries())
          await example.failAt(pointOf(step), 4, ...(index === 0 ? move : ["resume"]));
        await example.exits(0, "resume");
      });
    });

    test.each([1, 2, 3])("undisturbed, round %i", async () => {
      await startAfresh();
      await example.exits(0, ...move);
      await expectServing(18);
      console.log(`Pause in writes, move: ${Math.round(client.longestPause)} ms`);
      await example.exits(0, "run", "retire");
      expect(example.cloud.servers()).toEqual([server(18)]);
    });
  });

  describe.runIf(everything)("the whole matrix", () => {
    beforeAll(startAfresh);

    test.each([...beforeCommit.map(pointOf), "before cloud update FloatingIp"])(
      "a failure %s is wholly undone",
      async (point) => {
        await example.failAt(point, 1, ...move);
        await expectUndone();
      },
    );

    test("a kill after the address moved, an abort, and a kill at every step of the way back undo all", async () => {
      await example.killAt("after cloud update FloatingIp", ...move);
      await example.killAt("after cloud update FloatingIp", "abort");
      for (const step of ["open the old database", "unpublish", "cloud delete Server"])
        await example.killAt(`after ${step}`, "resume");
      await example.exits(1, "resume");
      await expectUndone();
    });
  });
});
