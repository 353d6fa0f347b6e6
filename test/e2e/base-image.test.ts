// Base images on the lab's DigitalOcean, whose snapshots are copies of real servers' disks. The tests are one story.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { Cloud, request } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

const colleague = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIColleague colleague";
const program = `
const digitalocean = require("@pulumi/digitalocean");
const { DropletImage } = require("changeover/digitalocean");
const { publicKey, privateKey } = lab.keyPair();
const login = { user: "root", privateKey };
const droplet = { size: "s", region: "fra1", sshKeys: [publicKey] };
const image = new DropletImage("image", {
  server: { ...droplet, image: "debian-12-x64" },
  login,
  maxAge: settings.maxAge,
  async build(base, host) {
    base.provision("install", ssh.run(host, "apt-get install -y nginx; echo '${colleague}' >>/root/.ssh/authorized_keys"));
    await null;
    base.provision("mark", ssh.run(host, pulumi.interpolate\`echo \${settings.base ?? 1} \${host.host} >/etc/base\`));
    base.provision("note", note("base"));
  },
});
const web = new Unit("web", {
  keepPrevious: settings.keep,
  build(gen) {
    const vm = new digitalocean.Droplet("vm", { ...droplet, name: "web-" + gen.number, image: image.id }, { parent: gen });
    const host = gen.host({ ...login, host: vm.ipv4Address });
    gen.provision("token", ssh.write(host, "/etc/token", pulumi.secret("a-later-secret")));
    gen.provision("site", ssh.run(host, "echo " + settings.release + " >/var/www/html/index.html"));
    gen.verify("check", note("verify"), once);
    return { id: vm.id.apply(Number) };
  },
});
const ip = new digitalocean.ReservedIp("ip", { region: "fra1", dropletId: web.outputs.id });
web.confirm("confirm", note("confirm"), once);
exports.address = ip.ipAddress;
`;

let cloud: Cloud;
let app: ReturnType<typeof sketch>;
let settings: object = { release: 1 };

const change = (more) => {
  settings = { ...settings, ...more };
  app.set(settings);
  app.notes();
};
const short = (name) => name.replace(/-dev-(\d+)-\w+/, " $1");
const names = (type) => cloud.resources(type).map(({ name }) => short(name));
const up = async (code = 0, ...flags) => {
  const { calls, text } = await app.up(code, ...flags);
  return { calls: calls.map(short), text };
};
const page = async () => (await request(`http://${cloud.resources("FloatingIp")[0].outputs.address}/`)).body.trim();
const identityOf = async (server) => [server.hostKey, await server.readFile("/etc/machine-id")];

beforeAll(async () => {
  cloud = await Cloud.start();
  app = sketch(cloud, program);
});
afterAll(() => cloud?.stop());

test("the base is built once on a server that then goes, and each release starts from its snapshot", async () => {
  const taking = cloud.faults.pause({ op: "create", type: "Snapshot" });
  const running = up();
  await Promise.race([taking.reached, running]);
  expect(names("Server"), "nothing starts before the snapshot is whole").toEqual(["image 1"]);
  const builderKey = cloud.servers()[0].hostKey;
  taking.release();
  expect((await running).calls).toEqual([
    "create Server image 1",
    "create Snapshot image 1",
    "create Server web-1",
    "create FloatingIp ip",
    "delete Server image 1",
  ]);
  const first = await identityOf(cloud.serving());

  change({ release: 2 });
  expect((await up()).calls).toEqual(["create Server web-2", "update FloatingIp ip", "delete Server web-1"]);
  expect(app.notes()).not.toContain("base");
  expect(await page()).toBe("2");
  const second = await identityOf(cloud.serving());
  expect(new Set([builderKey, ...first, ...second]).size).toBe(5);
  expect(second[1]).toMatch(/^\w{32}\n$/);

  const folder = String(cloud.resources("Snapshot")[0].outputs.folder);
  const paths = execFileSync("find", [folder], { encoding: "utf8" });
  expect(paths).toContain("/etc/base");
  expect(paths).not.toMatch(/\/etc\/token|ssh_host_|changeover-first-keys/);
  expect(readFileSync(`${folder}/upper/root/.ssh/authorized_keys`, "utf8")).toBe(`${colleague}\n`);
});

describe.runIf(allCases)("and then", () => {
  test("a refresh, long after the temporary server went, changes nothing", async () => {
    expect((await up(0, "--refresh")).calls).toEqual([]);
  });

  test("a base step that fails leaves no snapshot, and its server stays until the next run", async () => {
    change({ base: 2, keep: "1h", failing: ["base"] });
    const { calls, text } = await up(1);
    expect.soft(text).toContain("base went wrong");
    expect.soft(calls).toEqual(["create Server image 2"]);
    expect(await page()).toBe("2");
  });

  test("after a release that goes back, the new snapshot waits for the next try, without its server", async () => {
    change({ failing: ["confirm"] });
    await up(1);
    expect.soft(names("Server")).toEqual(["web-2"]);
    expect.soft(names("Snapshot")).toEqual(["image 1", "image 3"]);
    change({ failing: [], release: 3 });
    expect.soft((await up()).calls).toEqual(["create Server web-5", "update FloatingIp ip"]);
    expect(await cloud.serving().readFile("/etc/base")).toMatch(/^2 /);
  });

  test("a snapshot stays while a kept generation came from it, and goes with that", async () => {
    expect.soft(names("Snapshot")).toEqual(["image 1", "image 3"]);
    change({ release: 4, keep: undefined });
    await up();
    expect.soft(names("Server")).toEqual(["web-6"]);
    expect(names("Snapshot")).toEqual(["image 3"]);
  });

  /** Kills a run at this call. The next run must leave one server, started from the one snapshot. */
  async function killedAt(match, afterwards = {}) {
    const pause = cloud.faults.pause(match);
    const running = app.start("up", "--yes");
    await Promise.race([pause.reached, running.done.then(({ text }) => Promise.reject(new Error(text)))]);
    await running.kill();
    await pause.abandoned;
    change(afterwards);
    const next = await up();
    expect
      .soft(cloud.servers().map(({ inputs }) => inputs.image))
      .toEqual(cloud.resources("Snapshot").map(({ id }) => id));
    expect.soft(cloud.servers()).toHaveLength(1);
    expect.soft(await page()).toBe("4");
    return next;
  }

  test("after a kill before the snapshot, the base is built again", async () => {
    change({ base: 3 });
    const { calls } = await killedAt({ op: "create", type: "Snapshot" });
    expect(calls).toEqual(expect.arrayContaining(["delete Server image 4", "create Snapshot image 5"]));
  });

  test("after a kill once the snapshot is sealed, it is used, and the plan shows that its server goes", async () => {
    change({ base: 4 });
    const { calls, text } = await killedAt({ op: "create", type: "Server", name: /^web-/ });
    expect.soft(calls.filter((call) => call.startsWith("create"))).toEqual([expect.stringContaining("web-")]);
    expect(text.split("create")[0]).toContain("builder");
  });

  test("maxAge builds a new one, and a kill in the delete of its server loses nothing", async () => {
    change({ maxAge: "1ms" });
    const deleting = { op: "delete", type: "Server", name: /^image-/ };
    const { calls } = await killedAt(deleting, { maxAge: undefined });
    expect.soft(calls.filter((call) => call.startsWith("create"))).toEqual([]);
    expect(names("Snapshot")).toEqual(["image 7"]);
  });

  test("a snapshot that was deleted by hand is built again after a refresh, and destroy leaves nothing", async () => {
    await cloud.delete(cloud.resources("Snapshot")[0].id);
    expect.soft((await up(0, "--refresh")).calls).toContain("create Snapshot image 8");
    const { code, text } = await app.run("destroy", "--yes");
    expect(code, text).toBe(0);
    expect(cloud.resources()).toEqual([]);
  });
});
