// One month of a watched site, with its quiet days left out.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { commitAll, git, startGitServer } from "../support/git.js";
import { request, startCloud } from "../support/lab.js";
import { startRegistry } from "../support/registry.js";
import { deliver, secret, serve, startWatcher } from "../support/watcher.js";

const program = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, http, sh, ssh, watch } = require("changeover");
const { edition, fails, extra } = require("./edition.json");
const { registry, notes } = process.env;
const [publicKey, privateKey] = [process.env.LAB_PUBLIC_KEY, pulumi.secret(fs.readFileSync("deploy-key", "utf8"))];
const once = { retries: 1, interval: "200ms", timeout: "20s" };

const web = new Unit("web", {
  heal: true,
  keepPrevious: "1d",
  inputs: { image: watch.image(registry + "/app:main", { insecure: true }), digest: watch.url(notes), edition: require("label")(edition) },
  build(gen, { image, digest, edition }) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    const host = { host: vm.address, user: "root", privateKey };
    gen.provision("install", ssh.run(host, sh\`
      apt-get install -y nginx
      image=\${image}; base=http://\${registry}/v2/app
      layer=$(curl -fsS -H "accept: application/vnd.oci.image.manifest.v1+json" "$base/manifests/\\\${image#*@}" | grep -o "sha256:[0-9a-f]*" | tail -1)
      curl -fsS "$base/blobs/$layer" | tar -x -C /var/www/html --strip-components=2 ./www
      echo -n \${edition} >/var/www/html/edition\`));
    gen.provision("notes", watch.download(notes, digest, { host, path: "/var/www/html/notes" }));
    gen.verify("page", http.get(pulumi.interpolate\`http://\${vm.address}/\${fails ? "nothing" : "release"}\`), once);
    return { id: vm.id };
  },
});
const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
if (extra) new lab.Thing("extra", { name: "extra" });
web.confirm("public", http.get(pulumi.interpolate\`http://\${ip.address}/release\`), once);
`;

/** The lab has no npm registry. So npm installs a package from the repository, and its last script links the lab's own. */
async function repositoryOf(cloud, env) {
  const modules = join(cloud.project().folder, "node_modules");
  const scripts = {
    postinstall: `ln -s ${modules}/changeover ${modules}/@pulumi ${modules}/@changeover node_modules/`,
  };
  const laptop = deployment(
    cloud,
    {
      "index.js": program,
      "edition.json": '{ "edition": 1 }',
      "package.json": JSON.stringify({ name: "app", private: true, scripts, dependencies: { label: "file:label" } }),
      "label/package.json": '{ "name": "label", "version": "1.0.0" }',
      "label/index.js": 'module.exports = (edition) => "edition " + edition;',
      ".gitignore": "node_modules/\ndeploy-key\n",
      "deploy-key": cloud.key.privateKey,
    },
    env,
  );
  const npm = (cwd, command) => promisify(execFile)("npm", [command, "--offline", "--no-audit"], { cwd, env });
  rmSync(join(laptop.folder, "node_modules"), { recursive: true });
  await npm(laptop.folder, "install");
  await laptop.pulumi("stack", "init");
  const url = await startGitServer(cloud.folder);
  await git(laptop.folder, "init", "--initial-branch=main");
  await git(laptop.folder, "remote", "add", "origin", url);
  await commitAll(laptop.folder, "first");
  await git(laptop.folder, "push", "origin", "main");

  const clone = mkdtempSync(join(cloud.folder, "watcher-"));
  await git(clone, "clone", "--depth=1", url, ".");
  writeFileSync(join(clone, "deploy-key"), cloud.key.privateKey);
  // Whatever is in the watcher's own folder is never run.
  writeFileSync(join(clone, "index.js"), "An edit that somebody has left half done.");
  return { laptop, clone };
}

test.runIf(allCases)("a month in the lab, with a real git server and registry", { timeout: 3_000_000 }, async () => {
  const cloud = await startCloud();
  const registry = await startRegistry(cloud);
  const release = async (name, files = { "www/release": name }) => (await registry.push("app:main", files)).digest;
  const world = { notes: "first notes", isChatUp: true, posts: [], beats: 0 };
  const notes = await serve((_, response) => response.writeHead(world.notes ? 200 : 404).end(world.notes));
  const chat = await serve(async (incoming, response) => {
    const body = await text(incoming);
    if (incoming.url === "/beat") world.beats++;
    else if (world.isChatUp) world.posts.push(JSON.parse(body));
    response.writeHead(world.isChatUp ? 200 : 502).end();
  });
  const more = { registry: registry.host, notes, CHANGEOVER_WEBHOOK_SECRET: secret };
  const { laptop, clone } = await repositoryOf(cloud, { ...cloud.env, ...more });
  await release("one");
  await laptop.up();

  const env = { ...cloud.freshEnv(), ...more };
  const machine = { start: (...args) => launch(process.execPath, [cli, ...args, "--stack", "dev"], clone, env) };
  const flags = [
    "--follow=main",
    "--interval=8s",
    "--drift-interval=1h",
    "--heal-after=2",
    "--tries=1",
    "--backoff=1s",
  ];
  const start = () =>
    startWatcher(machine, ...flags, `--notify=${chat}`, `--heartbeat=${chat}/beat`, "--listen=0", "--webhook=/push=up");
  let watcher = start();
  const { address } = cloud.resources("FloatingIp")[0].outputs;
  const site = async () =>
    (await Promise.all(["release", "edition", "notes"].map((page) => request(`http://${address}/${page}`))))
      .map(({ body }) => body)
      .join(", ");
  const built = () => cloud.calls({ op: "create", type: "Server" }).length;
  const edit = (settings) => {
    laptop.write({ "edition.json": JSON.stringify(settings) });
    return commitAll(laptop.folder, "an edit");
  };
  const push = () => git(laptop.folder, "push", "origin", "main");
  const status = async () => (await laptop.json("status")).last.status.watch;
  const reported = () =>
    expect.poll(async () => JSON.stringify((await status()).watcher?.problems), { interval: 8000 });
  const done = (why) => watcher.says("ran", new RegExp(`^Done: ${why}`));

  // A push to a feature branch starts nothing. One to main is deployed from a clean checkout.
  const url = /http:\S+/.exec((await watcher.says("started")).text)[0];
  const pushed = (branch) => ({
    body: JSON.stringify({ ref: `refs/heads/${branch}` }),
    headers: { "x-github-event": "push" },
  });
  expect.soft(await deliver(`${url}/push`, pushed("feature"))).toBe(200);
  await edit({ edition: 2 });
  await push();
  await done("main is at");
  expect.soft(await site()).toBe("one, edition 2, first notes");
  expect.soft([(await request(`${url}/healthz`)).status, world.beats > 0]).toEqual([200, true]);

  // A release passes its checks and then crashes. The kept server takes over, and nothing is built.
  const crashing = await release("two");
  await done("image");
  await cloud.serving().run("systemctl stop nginx");
  await done("web 3 keeps failing.*is skipped");
  expect.soft([await site(), built(), cloud.servers().length]).toEqual(["one, edition 2, first notes", 3, 1]);
  expect.soft((await status()).values).toContainEqual(expect.objectContaining({ skipped: [crashing] }));

  // The server that was gone back to is deleted while upstream and the chat are down, and the watcher is killed.
  Object.assign(world, { notes: "", isChatUp: false });
  await watcher.says("problem", /url .* cannot be read/);
  await watcher.kill();
  await cloud.delete(cloud.serving().id);
  watcher = start();
  await done("(web 2 keeps failing|the cloud no longer has all of web 2)");
  expect.soft(await site()).toBe("one, edition 2, first notes");
  Object.assign(world, { notes: "first notes", isChatUp: true });
  await expect
    .poll(() => world.posts.map(({ text }) => text).join("\n"))
    .toMatch(/cannot be read.*web 4 is live, and passes/s);

  // The address is taken off in the console.
  await cloud.update(cloud.resources("FloatingIp")[0].id, { serverId: undefined });
  await done("the readers of web were changed");
  expect.soft(await site()).toBe("one, edition 2, first notes");

  // A broken release is given up, and another machine can see that. The next is taken, and a person rolls it back.
  await release("broken", { "www/other": "" });
  await reported().toMatch(/given-up.*answered 404/);
  await release("three");
  await done("image");
  expect.soft(await site()).toBe("three, edition 2, first notes");
  expect
    .soft(await laptop.run("rollback", "web", "--yes", "--wait-for-lock=5m"))
    .toMatchObject({ code: 0, text: expect.stringContaining("is skipped") });

  // A person deploys a commit that is not pushed, and the watcher does not put the branch's older one back.
  const before = built();
  await edit({ edition: 3 });
  await laptop.up(0, "--wait-for-lock=5m");
  await watcher.says("problem", /of main is not deployed, because it does not contain/);
  expect.soft([await site(), built()]).toEqual(["one, edition 3, first notes", before + 1]);

  // A broken commit is half applied. When both servers die, the good commit builds the next, and undoes nothing.
  await edit({ edition: 4, fails: true, extra: true });
  await push();
  await watcher.says("problem", /^Given up.*main is at/);
  for (const server of cloud.servers()) await server.run("systemctl stop nginx");
  await done("web 7 keeps failing");
  expect.soft([await site(), cloud.resources("Thing").length]).toEqual(["one, edition 3, first notes", 1]);

  await watcher.stop();
  expect.soft((await status()).watcher).toMatchObject({ state: "stopped", follow: "main" });
  expect.soft(await git(clone, "status", "--porcelain")).toBe("M index.js");
});
