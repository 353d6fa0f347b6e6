import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { attempt } from "../../lab/system.js";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { recipePage } from "../support/recipe.js";

test.runIf(allCases)("web, worker and PostgreSQL, as the page says", { timeout: 1_800_000 }, async () => {
  const cloud = await startCloud();
  const [oldPassword, newPassword] = [`it's "old" \\ $HOME`, `the new; %s :'one'`];
  const app = recipePage(cloud, "web-worker-postgres", { "dbPasswords.app_1": oldPassword });
  let printed = await app.follow();
  const url = `http://${app.address()}/`;
  const load = cloud.load(`${url}health`, { intervalMs: 500, durationMs: 1_800_000 });
  const writer = cloud.write(url, { intervalMs: 500, durationMs: 1_800_000 });
  const database = cloud.servers().find(({ name }) => name.startsWith("database"));
  const sql = async (query) => (await database.run("runuser -u postgres -- psql -At app", query)).trim();
  const applied = () => sql("SELECT string_agg(name, ' ' ORDER BY name) FROM migrations");
  const web = readFileSync(join(app.folder, "app/web.py"), "utf8");
  const worker = readFileSync(join(app.folder, "app/worker.py"), "utf8");

  // The new code cannot pass its verify step without the migration.
  app.write({
    "app/migrations/002-owner.sql": "ALTER TABLE jobs ADD owner text;",
    "app/web.py": web.replace("text FROM jobs LIMIT", "owner FROM jobs LIMIT").replace("release 1", "release 2"),
  });
  await app.up();
  const second = cloud.serving().name;

  // A migration that fails changes nothing.
  app.write({ "app/migrations/003-due.sql": "ALTER TABLE jobs ADD due date; SELECT 1 / 0;" });
  expect.soft((await app.up(1)).text).toContain("division by zero");
  expect.soft(await applied()).toBe("001-jobs.sql 002-owner.sql");

  // A worker that crashes sends the release back, and its migration stays.
  app.write({ "app/migrations/003-due.sql": "ALTER TABLE jobs ADD due date;", "app/worker.py": "raise SystemExit(1)" });
  expect.soft((await app.up(1)).text).toContain('confirm "worker" failed');
  expect.soft(cloud.serving().name).toBe(second);
  expect.soft(await applied()).toBe("001-jobs.sql 002-owner.sql 003-due.sql");
  await cloud.serving().run("systemctl is-active worker");
  app.write({ "app/worker.py": worker });

  const logsIn = async (user, password) => {
    const script = `read -r PGPASSWORD; export PGPASSWORD; psql -h ${database.address} -U ${user} app -c 'TABLE jobs'`;
    return (await cloud.serving().exec(script, `${password}\n`)).code === 0;
  };
  expect.soft(await logsIn("app_1", oldPassword)).toBe(true);
  app.turnTo("Rotate the database's password", { "dbPasswords.app_2": newPassword });
  printed += await app.follow();
  expect.soft([await logsIn("app_1", oldPassword), await logsIn("app_2", newPassword)]).toEqual([false, true]);
  for (const password of [oldPassword, newPassword]) expect.soft(printed).not.toContain(password);

  const oldKey = join(cloud.folder, "old-key");
  await attempt("cp", ["-p", join(app.folder, "deploy-key"), oldKey]);
  app.turnTo("Rotate the SSH key");
  await app.follow();
  const options = ["BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"];
  const codeOf = async (key, { address }) =>
    (await attempt("ssh", ["-F", "none", ...options.map((each) => `-o${each}`), "-i", key, `root@${address}`, ":"]))
      .code;
  for (const server of cloud.servers())
    expect.soft([await codeOf(oldKey, server), await codeOf(join(app.folder, "deploy-key"), server)]).toEqual([255, 0]);

  expect.soft(cloud.servers().map(({ id }) => id)).toEqual([database.id, cloud.serving().id]);
  expect.soft(await load.stop()).toMatchObject({ errors: [], sequence: ["release 1", "release 2"] });
  const { acknowledged, refused } = await writer.stop();
  console.log(`${load.report.requests} requests and ${acknowledged} writes`);
  expect.soft([refused, await writer.lost(), cloud.overlaps("worker")]).toEqual([0, [], []]);
  await expect.poll(() => sql("SELECT count(*) FROM jobs WHERE done")).toBe(String(acknowledged));
});
