import { EventEmitter, once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { request as forward } from "node:http";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../../lab/system.js";
import { allCases } from "../support/all-cases.js";
import { request, startCloud } from "../support/lab.js";
import { during, recipe, recipePage, serveOnGateway, withAcme } from "../support/recipe.js";

const domain = "files.example.com";

/** A private bucket on a real S3 server, behind a proxy at which a test can hold or refuse the download of an object. */
async function startBucket(cloud) {
  const s3 = await cloud.startS3({ buckets: ["assets"] });
  const downloads = new EventEmitter();
  const requested = [];
  const endpoint = await serveOnGateway(cloud, (incoming, response) => {
    const { method, headers, url } = incoming;
    const pass = () =>
      incoming.pipe(
        forward(s3.endpoint + url, { method, headers, agent: false }, (answer) => {
          answer.pipe(response.writeHead(answer.statusCode, answer.headers));
        }).on("error", () => response.destroy()),
      );
    const refuse = () => response.writeHead(403).end();
    const key = new URL(url, s3.endpoint).pathname.replace("/assets/", "");
    requested.push(key);
    if (method !== "GET" || !downloads.emit(key, { pass, refuse })) pass();
  });
  const path = (key) => join(s3.folder, "assets", key);
  const remote = `:s3,provider=Other,env_auth=true,endpoint="${s3.endpoint}":assets`;
  const variables = Object.entries(s3.env).map(([name, value]) => `${name}=${value}`);
  return {
    config: { endpoint, bucket: "assets", accessKey: s3.accessKey, secretKey: s3.secretKey },
    downloads,
    requested,
    list: () => run("env", ["-u", "AWS_CA_BUNDLE", ...variables, "rclone", "lsf", "--config", "", remote]),
    remove: (key) => rmSync(path(key)),
    put(key, text) {
      mkdirSync(dirname(path(key)), { recursive: true });
      writeFileSync(path(key), text);
    },
  };
}

test("the bucket mirror, as its page says", async () => {
  const cloud = await startCloud();
  const bucket = await startBucket(cloud);
  bucket.put("index.html", "home");
  bucket.put("photos/cat.txt", "cat");
  const { endpoint, accessKey, secretKey } = bucket.config;
  const app = recipePage(cloud, "bucket-mirror", { endpoint, accessKey, secretKey });
  await app.follow("stack init");
  const { point, tls } = await withAcme(cloud, app, domain);
  const [text] = await Promise.all([app.follow(), point()]);
  expect(text).not.toContain(secretKey);
  expect((await request(`https://${app.address()}/`, { tls })).body).toBe("home");
  expect((await request(`https://${app.address()}/photos/cat.txt`, { tls })).body).toBe("cat");
});

test.runIf(allCases)("the bucket mirror, through changes and faults", { timeout: 900_000 }, async () => {
  const cloud = await startCloud();
  const bucket = await startBucket(cloud);
  const objects = { "read me.txt": "hello", "slow.txt": "slow", "news.txt": "old news", "doomed.txt": "doomed" };
  for (let index = 0; index < 50; index++) objects[`photos/${index}.txt`] = `photo ${index}`;
  for (const [key, text] of Object.entries(objects)) bucket.put(key, text);
  const app = recipe(cloud, "bucket-mirror", {
    ...bucket.config,
    domain,
    knownObject: "read me.txt",
    refreshSeconds: 2,
  });
  const { point, tls, counts } = await withAcme(cloud, app, domain);
  const [{ text }] = await Promise.all([app.up(), point()]);
  expect(text).not.toContain(bucket.config.secretKey);
  const get = (key) => request(`https://${app.address()}/${key}`, { tls });
  const load = cloud.load(`https://${app.address()}/read me.txt`, { intervalMs: 200, tls });
  const first = cloud.serving().name;

  // A live mirror follows the bucket, and fetches only what changed.
  const since = bucket.requested.length;
  objects["news.txt"] = "new news";
  delete objects["doomed.txt"];
  bucket.put("news.txt", "new news");
  bucket.remove("doomed.txt");
  await expect.poll(async () => (await get("news.txt")).body, { interval: 1000 }).toBe("new news");
  await expect.poll(async () => (await get("doomed.txt")).status, { interval: 1000 }).toBe(404);
  expect(bucket.requested.slice(since).filter((key) => key.startsWith("photos/"))).toEqual([]);

  // The address waits for the copy. With so rare a refresh, only the activate step can bring an object added meanwhile.
  app.configure({ refreshSeconds: 3600 });
  const move = cloud.faults.pause({ op: "create", type: "FloatingIpAssociation" });
  const replacing = app.up();
  const [held] = await during(replacing, once(bucket.downloads, "slow.txt"));
  objects["late.txt"] = "added during the build";
  bucket.put("late.txt", objects["late.txt"]);
  await expect.poll(bucket.list, { interval: 1000 }).toContain("late.txt");
  expect(move.hits).toBe(0);
  held.pass();
  await during(replacing, move.reached);
  const second = cloud.servers().find(({ name }) => name !== first);
  const copy = (await second.run("cd /srv/mirror && grep -r ''")).trim().split("\n");
  expect(Object.fromEntries(copy.map((line) => line.split(":")))).toEqual(objects);
  move.release();
  await replacing;
  expect(cloud.servers().map(({ name }) => name)).toEqual([second.name]);
  expect((await get("late.txt")).body).toBe(objects["late.txt"]);

  // A flood gets 429, while the load, from another address, is served.
  const flooder = await cloud.createServer("flooder");
  const flood = `curl -s -o /dev/null -w '%{http_code}\\n' 'https://${domain}/slow.txt?[1-500]'`;
  const statuses = (await flooder.run(flood)).trim().split("\n");
  expect(new Set(statuses)).toEqual(new Set(["200", "429"]));

  // A failed copy leaves the old mirror serving.
  bucket.downloads.on("slow.txt", ({ refuse }) => refuse());
  app.configure({ requestsPerSecond: 20 });
  const moves = cloud.moves.length;
  expect((await app.up(1)).text).toMatch(/slow\.txt: Failed to copy/);
  expect(cloud.moves).toHaveLength(moves);
  expect(cloud.serving().name).toBe(second.name);

  expect(await load.stop()).toMatchObject({ errors: [], sequence: ["hello"] });
  expect(counts().certificates).toBe(1);
});
