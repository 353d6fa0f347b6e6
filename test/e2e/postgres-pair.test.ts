import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import {
  type Example,
  everything,
  expectNoRowLost,
  password,
  sql,
  startExample,
  type Writer,
} from "../support/postgres.js";

// P is the primary at the start, and R the replica.
const beforeCommit = [
  "find the primary",
  "check the lag of R",
  "cloud update Server",
  "R has caught up",
  "add a slot on R",
  "checkpoint P",
  "demote P",
  "R has all that P wrote",
  "promote R",
  "cloud update FloatingIp",
  "clients reach R",
];
const afterCommit = ["start P as a replica", "P follows R", "drop the slot on P", "cloud update Server", "P is back"];
const wayBack = [
  "cloud update FloatingIp",
  "look at R",
  "start both servers",
  "P has caught up",
  "demote R",
  "start R as a replica",
  "P has all that R wrote",
  "promote P",
  "drop the slot on R",
  "cloud update Server",
];
const pointsAfter = (steps: string[]) => steps.map((step) => `after ${step}`);
const pointsAround = (steps: string[]) => steps.flatMap((step) => [`before ${step}`, `after ${step}`]);

let example: Example;
let client: Writer;
let writers: Writer[];
let [P, R] = ["a", "b"];
let size = 1;

const named = (text: string) => text.replace(/\b[PR]\b/g, (role) => (role === "P" ? P : R));
const server = (name: string) => example.cloud.servers().find((each) => each.name.startsWith(`db-${name}`));
const upgrade = () => ["run", "upgrade", "--arg", `size=s-${size + 1}vcpu-1gb`];
const failAt = (point: string, ...rest) => example.failAt(named(point), ...rest);
const role = (name: string) =>
  sql(server(name), "select case when pg_is_in_recovery() then 'standby' else 'primary' end").catch(() => "down");

async function killAt(point: string, ...command: string[]) {
  await example.killAt(named(point), ...command);
  expect([await role(P), await role(R)]).not.toEqual(["primary", "primary"]);
}

async function reboot(name: string) {
  const { boots } = server(name);
  await server(name).reboot();
  await expect.poll(async () => server(name).boots > boots && (await role(name)) !== "down").toBe(true);
}

/** P serves, R follows it, both have `size`, and nothing is left over. */
async function expectSettled() {
  const { cloud } = example;
  expect(cloud.serving().name).toBe(server(P).name);
  expect(cloud.servers().map(({ inputs }) => inputs.size)).toEqual(Array(2).fill(`s-${size}vcpu-1gb`));
  expect(await role(P)).toBe("primary");
  await client.writes();
  await expectNoRowLost(server(P), writers);
  const newest = `select count(*) from orders where note = ${client.acknowledged.at(-1)}`;
  await expect.poll(() => sql(server(R), newest).catch(String), { interval: 500 }).toBe("1");
  const traces =
    "select pg_stat_file('standby.signal', true) is distinct from null, count(*) from pg_replication_slots";
  expect([await sql(server(P), traces), await sql(server(R), traces)]).toEqual(["f|1", "t|0"]);
}

async function expectFinished() {
  [P, R, size] = [R, P, size + 1];
  await expectSettled();
}

async function startPair() {
  example = await startExample("postgres-pair", { replicationPassword: password });
  await sql(server("a"), "set role app; create table orders (id serial primary key, note int)");
  const insert = "insert into orders (note) values ($1)";
  client = example.writer(example.address(), insert);
  // If both servers ever took writes, one of these would lose a row.
  const direct = ["a", "b"].map((name) =>
    example.writer(server(name).address, insert, { interval: 200, direct: true }),
  );
  writers = [client, ...direct];
  await client.writes();
}

describe.runIf(allCases)("upgradePair", { timeout: 1_800_000 }, () => {
  beforeAll(startPair);
  afterAll(() => example?.stop());

  test("a lagging replica is refused; when forced, it is promoted only once it has the shutdown checkpoint", async () => {
    const replay = (verb: string) => sql(server(R), `select pg_wal_replay_${verb}()`);
    await replay("pause");
    await sql(server(P), "select pg_logical_emit_message(true, 'filler', repeat('x', 17000000))");
    const calls = example.cloud.log.length;
    expect(await example.exits(1, ...upgrade())).toMatch(new RegExp(`${R} is \\d+ bytes behind ${P}`));
    expect(example.cloud.transcript(calls)).toEqual([]);

    // The last writes never reach the replica's tables until the test lets them.
    let whileBehind: string[];
    example.at(named("before demote P"), () => replay("pause").then(() => client.writes()));
    example.at(named("before R has all that P wrote"), () =>
      example.at(named("before R has all that P wrote"), async () => {
        whileBehind = [await role(P), await role(R)];
        await replay("resume");
      }),
    );
    example.steps.clear();
    await example.exits(0, ...upgrade(), "--arg", "force=true");
    expect(whileBehind).toEqual(["down", "standby"]);
    const listed = [...beforeCommit, ...afterCommit].filter((step) => !step.startsWith("cloud"));
    expect([...example.steps]).toEqual(listed.map(named));
    await expectFinished();
  });

  test("a slow shutdown is waited for, a reboot leaves the demoted server read-only, and a late failure swaps back", async () => {
    const checkpointer = await sql(server(P), "select pid from pg_stat_activity where backend_type = 'checkpointer'");
    example.steps.clear();
    example.configure({ switchTimeout: "15s" });
    example.at(named("before demote P"), () => server(P).run(`kill -STOP ${checkpointer}`));
    example.at(named("before wait for the slow shutdown of P"), () => server(P).run(`kill -CONT ${checkpointer}`));
    await killAt("after wait for the slow shutdown of P", ...upgrade());
    example.configure({ switchTimeout: "1m" });
    await reboot(P);
    expect(await role(P)).toBe("standby");
    // The address moves, though the cloud says that it did not.
    await failAt("after cloud update FloatingIp", 1, "resume");
    expect([...example.steps]).toContain(named("promote P"));
    await expectSettled();
  });

  test("if the former primary does not start, the new one serves until a person approves the way back", async () => {
    const file = "/etc/postgresql/15/main/conf.d/broken.conf";
    example.at(named("before promote R"), () => server(P).run(`echo 'work_mem = plenty' >${file}`));
    example.at(named("before clients reach R"), () => "fail");
    expect(await example.exits(4, ...upgrade())).toContain(named("R is the primary, and clients are sent to it."));
    expect(example.cloud.serving().name).toBe(server(R).name);
    await client.writes();

    await server(P).run(`rm ${file}`);
    await example.exits(1, "approve");
    await expectSettled();
  });

  describe.runIf(everything)("the whole matrix", () => {
    test.each([1, 2, 3])("undisturbed, round %i", async () => {
      client.longestPause = 0;
      await example.exits(0, ...upgrade());
      await expectFinished();
      console.log(`Pause in writes, pair: ${Math.round(client.longestPause)} ms`);
    });

    test("a kill before and after every step ends finished", async () => {
      for (const [index, point] of pointsAround([...beforeCommit, ...afterCommit]).entries())
        await killAt(point, ...(index === 0 ? upgrade() : ["resume"]));
      await example.exits(0, "resume");
      await expectFinished();
    });

    test("a failure at every step after the commit ends finished", async () => {
      for (const [index, point] of pointsAfter(afterCommit).entries())
        await failAt(point, 4, ...(index === 0 ? upgrade() : ["resume"]));
      await example.exits(0, "resume");
      await expectFinished();
    });

    test.each(pointsAfter(["demote P", "promote R", "cloud update FloatingIp"]))(
      "a kill %s and an abort undo all",
      async (point) => {
        await killAt(point, ...upgrade());
        await example.exits(0, "abort");
        await expectSettled();
      },
    );

    test("a kill at every step of the way back ends undone, with what the new primary was given", async () => {
      await killAt("after clients reach R", ...upgrade());
      await client.writes();
      for (const [index, point] of pointsAfter(wayBack).entries())
        await killAt(point, index === 0 ? "abort" : "resume");
      await example.exits(1, "resume");
      await expectSettled();
    });

    test.each([...pointsAfter(beforeCommit), "before promote R", "before cloud update FloatingIp"])(
      "a failure %s is wholly undone",
      async (point) => {
        await failAt(point, 1, ...upgrade());
        await expectSettled();
      },
    );

    test("the replica is not promoted if someone has made the demoted server a primary again", async () => {
      await killAt("before promote R", ...upgrade());
      await server(P).run("systemctl start postgresql@15-main");
      await sql(server(P), "select pg_promote()");
      await client.writes();
      expect(await example.exits(1, "resume")).toContain(named("P has been made a primary again"));
      await expectSettled();
    });

    test("a primary that crashes in place of shutting down loses nothing", async () => {
      example.at(named("before demote P"), () =>
        server(P).run(
          "cd /; runuser -u postgres -- /usr/lib/postgresql/15/bin/pg_ctl -D /var/lib/postgresql/15/main -m immediate stop",
        ),
      );
      await example.exits(0, ...upgrade());
      await expectFinished();
    });

    test("a primary that could not rejoin is refused", async () => {
      await sql(server(P), "alter system set primary_conninfo = 'host=127.0.0.1 port=1'; select pg_reload_conf()");
      expect(await example.exits(1, ...upgrade())).toContain(named("P could not follow R"));
      await sql(server(P), "alter system reset primary_conninfo; select pg_reload_conf()");
      await expectSettled();
    });
  });
});
