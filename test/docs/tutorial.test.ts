import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli } from "../support/changeover.js";
import { startCloud, until } from "../support/lab.js";
import { reader } from "../support/tutorial.js";
import { unchecked } from "../support/unchecked.js";

const name = "www.example.com";

test.runIf(allCases)("the tutorial leads from nothing to a database and HTTPS", { timeout: 1_800_000 }, async () => {
  const cloud = await startCloud();
  const acme = await cloud.startAcme();
  const env = unchecked({ ...cloud.env, NODE_EXTRA_CA_CERTS: acme.caFile });
  const { follow, type } = reader(cloud.project({}).folder, env, { command: cli });
  const names = () => cloud.servers().map((server) => server.name.replace(/-dev-(\d+).*/, " $1"));

  await follow(1);
  expect.soft((await follow(2)).at(-1)).toContain("<h1>Hello from changeover</h1>");
  const { address } = cloud.resources("FloatingIp")[0].outputs;
  const pace = { intervalMs: 500, timeoutMs: 30_000, durationMs: 1_800_000 };
  const load = cloud.load(`http://${address}/`, pace);

  await follow(3);
  expect.soft(names()).toEqual(["web 2"]);

  const [, , status, page] = await follow(4);
  expect.soft(status).toMatch(/web 3 +tainted.*web 2 +live/s);
  expect.soft(page).toContain("Oops");

  const withDatabase = await follow(5);
  expect.soft(withDatabase.at(-1)).toContain("Notes:\nBuy milk\n");
  expect.soft(withDatabase.join()).not.toContain((await type("pulumi config get dbPassword")).trim());
  expect.soft(names().sort()).toEqual(["database 1", "web 4"]);

  // The reader's A record, and the lab's authority in place of Let's Encrypt.
  await acme.point(name, address);
  writeFileSync(join(env.HOME, ".curlrc"), `resolve = ${name}:443:${address}\ncacert = ${acme.caFile}\n`);
  await type(`pulumi config set acmeServer ${acme.directory}`);
  expect.soft((await follow(6)).at(-1)).toContain("Notes:\nBuy milk\n");
  expect.soft(names().sort()).toEqual(["database 1", "web 6"]);
  expect.soft(acme.counts().certificates).toBe(1);
  await until("the last release", () => load.report.sequence.length === 3);
  const { errors, sequence } = await load.stop();
  expect.soft(errors).toEqual([]);
  expect.soft(sequence.slice(1)).toEqual(["<h1>Notes</h1>", "<h1>Notes, over HTTPS</h1>"]);

  // The runs above leave types unchecked, which costs seconds in each pass.
  expect.soft(await type("tsc")).toBe("");
  await follow(7);
  expect(cloud.resources()).toEqual([]);
});
