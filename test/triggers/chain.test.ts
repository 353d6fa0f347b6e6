import { execFile } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { request, startCloud } from "../support/lab.js";
import { recipe } from "../support/recipe.js";
import { startRegistry } from "../support/registry.js";
import { serve, startWatcher } from "../support/watcher.js";

/** Packs the example's package, and installs the tarball. npm works in a folder of its own: it would prune the lab's links. */
async function installSupplyChain({ folder, env }) {
  const cwd = join(folder, "installing");
  mkdirSync(cwd);
  const npm = (...args) => promisify(execFile)("npm", [...args, "--offline"], { cwd, env });
  const tarball = (await npm("pack", "--silent", "../supply-chain")).stdout.trim();
  await npm("install", "--prefix", cwd, "--legacy-peer-deps", `./${tarball}`);
  const installed = "node_modules/changeover-supply-chain-example";
  renameSync(join(cwd, installed), join(folder, installed));
}

async function imageChain(cloud, registry) {
  // It stands in for a vulnerability scanner, whose database is on the internet.
  const scan = 'podman pull -q "$1" && podman save "$1" >image.tar && ! grep -a -o "CVE-0000-[0-9]*" image.tar';
  const scanner = ["sh", "-c", scan, "scan"];
  const config = { base: `${registry.host}/base:stable`, repository: `${registry.host}/app`, insecure: true, scanner };
  const app = recipe(cloud, "image-chain", config);
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  const place = join(app.folder, "podman");
  app.write({
    "signing-key": privateKey.export({ type: "pkcs8", format: "pem" }),
    "signing-key.pub": publicKey.export({ type: "spki", format: "pem" }),
    "podman/storage.conf": `[storage]\ndriver = "vfs"\nrunroot = "/run/lab/podman"\ngraphroot = "${place}/images"\n`,
    "podman/registries.conf": `[[registry]]\nlocation = "${cloud.gateway}"\ninsecure = true\n`,
    "podman/containers.conf": `[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nlock_type = "file"\n[network]\nnetwork_config_dir = "${place}/net"\n`,
  });
  Object.assign(app.env, {
    CONTAINERS_STORAGE_CONF: `${place}/storage.conf`,
    CONTAINERS_REGISTRIES_CONF: `${place}/registries.conf`,
    CONTAINERS_CONF: `${place}/containers.conf`,
  });
  await installSupplyChain(app);
  return app;
}

test.runIf(allCases)(
  "the watcher rolls out a new base image, gives up on broken ones, and heals",
  { timeout: 1_200_000 },
  async () => {
    const cloud = await startCloud();
    const registry = await startRegistry(cloud);
    const release = (base, files = {}) => registry.push("base:stable", { "www/base": base, ...files });
    await release("one");
    const app = await imageChain(cloud, registry);
    await app.up();
    const posts = [];
    const notify = await serve(async (incoming, response) =>
      response.end(void posts.push(JSON.parse(await text(incoming)))),
    );
    const flags = ["--interval=3s", "--backoff=1ms", "--tries=2", "--heal-after=2", `--notify=${notify}`];
    let watcher = startWatcher(app, ...flags);
    const url = `http://${app.address()}/base`;
    const load = cloud.load(url, { intervalMs: 100, durationMs: 1_200_000 });
    const created = () => cloud.calls({ op: "create", type: "Server" }).length;

    await release("two");
    await watcher.says("ran", /^Done: image \S+base:stable \(linux\/amd64\) moved\. Serving now: image 2, web 2\.$/);
    expect(watcher.events().find(({ type }) => type === "plan").plan.units).toMatchObject([
      { unit: "image", reason: "watched", why: [expect.stringMatching(/base:stable .* moved$/)] },
      { unit: "web", reason: "watched", why: ["it reads image"] },
    ]);

    await release("forbids everything", { "etc/httpd.conf": "D:*\n" });
    await watcher.says("problem", /^Given up until a watched value moves again/);
    expect(watcher.said("failed")).toEqual(Array(2).fill(expect.stringMatching(/answered 403.*: image 2.*web 2/)));
    expect(created()).toBe(4);
    expect(await load.stop()).toMatchObject({ errors: [], sequence: ["one", "two"] });

    // A new watcher knows that, and heals with the image that was good.
    await watcher.stop();
    watcher = startWatcher(app, ...flags);
    await watcher.says("problem", /^Given up/);
    await cloud.serving().run("systemctl stop nginx");
    await watcher.says("ran", /^Done: web 2 keeps failing its checks\. Serving now: image 2, web 5\.$/);
    expect((await request(url)).body).toBe("two");
    expect([created(), cloud.servers().length]).toEqual([5, 1]);

    await release("vulnerable", { "etc/advisory": "CVE-0000-1234" });
    await watcher.says("failed", /image \d+: build: .*As recorded.*image 2, web 5/);
    await watcher.stop();
    expect(watcher.seen.stdout).toContain("CVE-0000-1234");
    expect(created()).toBe(5);
    expect(posts[0]).toMatchObject({ version: 1, project: "image-chain", stack: "dev", status: "ran" });
    expect(posts.map(({ text }) => text)).toContainEqual("image-chain/dev: web 2 keeps failing its checks.");
  },
);
