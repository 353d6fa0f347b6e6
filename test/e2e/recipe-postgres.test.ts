// Both PostgreSQL examples, exactly as their pages say, while a client writes through the address.
import { expect, onTestFinished, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { expectNoRowLost, password, sql, Writer } from "../support/postgres.js";
import { recipePage } from "../support/recipe.js";

const own = { clients: "10.0.0.0/8", appPassword: password };

/** Follows the page, with an application that starts once PostgreSQL is installed. */
async function followUnderLoad(name: string, values) {
  const cloud = await startCloud();
  const app = recipePage(cloud, name, values);
  let printed = await app.follow("run install");
  const first = cloud.serving().name;
  await sql(cloud.serving(), "set role app; create table orders (id serial primary key, note int)");
  const client = new Writer(app.address(), "insert into orders (note) values ($1)");
  onTestFinished(() => client.stop());
  await client.writes();

  printed += await app.follow();
  await client.writes();
  await expectNoRowLost(cloud.serving(), [client]);
  expect(cloud.serving().name).not.toBe(first);
  expect(printed).not.toContain(password);
  console.log(`Pause in writes, ${name}: ${Math.round(client.longestPause)} ms`);
  return cloud;
}

test.runIf(allCases)("the move ends with version 18 as the only server", async () => {
  const cloud = await followUnderLoad("postgres-move", own);
  expect(await sql(cloud.serving(), "show server_version")).toMatch(/^18\./);
  expect(cloud.servers()).toHaveLength(1);
});

test.runIf(allCases)("the upgrade ends with both servers resized, and the former primary following", async () => {
  const cloud = await followUnderLoad("postgres-pair", { ...own, replicationPassword: password });
  expect(cloud.servers().map(({ inputs }) => inputs.size)).toEqual(["s-2vcpu-4gb", "s-2vcpu-4gb"]);
  expect(await sql(cloud.serving(), "select state from pg_stat_replication")).toBe("streaming");
});
