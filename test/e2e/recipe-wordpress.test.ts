import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, fetch } from "undici";
import { expect, test } from "vitest";
import { run } from "../../lab/system.js";
import { allCases } from "../support/all-cases.js";
import { request, startCloud } from "../support/lab.js";
import { recipePage, serveOnGateway, withAcme } from "../support/recipe.js";

/** Debian's WordPress, packed as wordpress.org packs a release, and labelled with this version. */
async function pack(folder, version) {
  const script = `cd "$1"
    [ -d wordpress ] || cp -RL /usr/share/wordpress .
    rm -f wordpress/wp-config.php
    sed -i "s/^\\(.wp_version = \\).*/\\1'$2';/" wordpress/wp-includes/version.php
    tar -c wordpress | gzip -1 >release.tar.gz`;
  await run("bash", ["-ec", script, "pack", folder, version]);
  return readFileSync(join(folder, "release.tar.gz"));
}

/** Logs in as a browser does, and gives a function that calls the REST API in that session. */
async function logIn(address, { name, ca }, password) {
  const site = `https://${name}`;
  const lookup = (_name, _options, found) => found(null, [{ address, family: 4 }]);
  const dispatcher = new Agent({ connect: { ca, lookup, autoSelectFamily: true } });
  const body = new URLSearchParams({ log: "admin", pwd: password });
  const login = await fetch(`${site}/wp-login.php`, { method: "POST", body, redirect: "manual", dispatcher });
  expect(login.status).toBe(302);
  const cookies = login.headers.getSetCookie().map((line) => line.split(";")[0]);
  // A kept connection would outlive the server that it was made to.
  const headers = { cookie: cookies.join("; "), connection: "close" };
  const nonce = await (
    await fetch(`${site}/wp-admin/admin-ajax.php?action=rest-nonce`, { headers, dispatcher })
  ).text();
  return async (route, body, more = {}) => {
    const options = { method: "POST", body, dispatcher, headers: { ...headers, "x-wp-nonce": nonce, ...more } };
    const response = await fetch(`${site}/?rest_route=/wp/v2/${route}`, options);
    const text = await response.text();
    expect(response.status, text).toBe(201);
    return JSON.parse(text);
  };
}

test.runIf(allCases)("WordPress by Ansible", { timeout: 900_000 }, async () => {
  const cloud = await startCloud();
  const s3 = await cloud.startS3({ buckets: ["uploads"] });
  const downloads = {};
  const origin = await serveOnGateway(cloud, ({ url }, response) => response.end(downloads[url]));
  const release = async (version) => {
    const path = `/wordpress-${version}.tar.gz`;
    downloads[path] = await pack(cloud.folder, version);
    return { releaseUrl: origin + path, releaseSha1: createHash("sha1").update(downloads[path]).digest("hex") };
  };
  const secrets = { dbPassword: `db's "{{ 1 }}" \\ $HOME`, adminPassword: `admin's \\ $word`, secretKey: s3.secretKey };
  const app = recipePage(cloud, "wordpress", {
    endpoint: s3.endpoint,
    bucket: "uploads",
    accessKey: s3.accessKey,
    ...secrets,
    ...(await release("6.1.100")),
  });
  await app.follow("stack init");
  const { point, tls, counts } = await withAcme(cloud, app, "blog.example.com");
  const [text] = await Promise.all([app.follow(), point()]);
  for (const secret of Object.values(secrets)) expect(text).not.toContain(secret);
  const site = `https://${app.address()}`;
  const page = async (path) => (await request(site + path, { tls })).body;
  expect(await page("/")).toContain("WordPress 6.1.100");

  const create = await logIn(app.address(), tls, secrets.adminPassword);
  const publish = (title) => create("posts", new URLSearchParams({ title, status: "publish" }));
  const upload = async (name) => {
    const headers = { "content-type": "text/plain", "content-disposition": `attachment; filename=${name}` };
    return new URL((await create("media", `This is ${name}`, headers)).source_url).pathname;
  };
  await publish("Written before the upgrade");
  const attachment = await upload("before.txt");
  const stored = join(s3.folder, attachment.replace("/wp-content/", ""));
  expect(readFileSync(stored, "utf8")).toBe("This is before.txt");
  writeFileSync(join(s3.folder, "uploads/planted.php"), "<?php echo 6 * 7;");
  await expect.poll(() => page("/wp-content/uploads/planted.php")).toBe("<?php echo 6 * 7;");
  const pages = cloud.load(`${site}/`, { intervalMs: 1000, timeoutMs: 60_000, tls });
  const attachments = cloud.load(site + attachment, { intervalMs: 200, timeoutMs: 60_000, tls });
  const first = cloud.serving().name;

  // The download ends halfway.
  app.configure(await release("6.1.101"));
  const whole = downloads["/wordpress-6.1.101.tar.gz"];
  downloads["/wordpress-6.1.101.tar.gz"] = whole.subarray(0, whole.length >> 1);
  expect((await app.up(1)).text).toMatch(/The task "Download WordPress" failed.*checksum/);
  expect(cloud.serving().name).toBe(first);
  expect(await page("/")).toContain("WordPress 6.1.100");

  downloads["/wordpress-6.1.101.tar.gz"] = whole;
  await app.up();
  expect(cloud.serving().name).not.toBe(first);
  const database = cloud.servers().find(({ name }) => name !== cloud.serving().name);
  expect(cloud.servers()).toHaveLength(2);
  expect(cloud.calls({ type: "Server", where: ({ id }) => id === database.id }).map(({ op }) => op)).toEqual([
    "create",
  ]);

  // The login from before the upgrade still works.
  await publish("Written after the upgrade");
  expect(await page(await upload("after.txt"))).toBe("This is after.txt");
  const home = await page("/");
  for (const part of ["WordPress 6.1.101", "Written before the upgrade", "Written after the upgrade"])
    expect(home).toContain(part);
  expect(await page(attachment)).toBe("This is before.txt");

  expect(await pages.stop()).toMatchObject({ errors: [], sequence: [expect.stringContaining("<!DOCTYPE html>")] });
  expect(await attachments.stop()).toMatchObject({ errors: [], sequence: ["This is before.txt"] });
  expect(counts().certificates).toBe(1);
});
