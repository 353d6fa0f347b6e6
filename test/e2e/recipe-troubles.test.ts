import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { generateKey } from "../../lab/cloud/machine.js";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const program = (units) => `
  const lab = require("@changeover/lab");
  const { Unit, files, local, ssh } = require("changeover");
  const { publicKey, privateKey } = lab.keyPair();
  const login = (host) => ({ host, user: "root", privateKey });
  const unit = (name, steps) =>
    new Unit(name, {
      build(gen) {
        const vm = new lab.Server("vm", { name: gen.name, image: "debian-12", sshKeys: [publicKey] }, { parent: gen });
        gen.provision("log in", ssh.run(login(vm.address), "true"));
        steps(gen, login(vm.address));
      },
    });
  ${units}
`;

/** The command lines of the processes that descend from a deployment, known by its home folder. */
function processesOf({ env }) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const ours = readFileSync(`/proc/${pid}/environ`, "utf8").includes(`HOME=${env.HOME}`);
      return ours ? [readFileSync(`/proc/${pid}/cmdline`, "utf8")] : [];
    } catch {
      return [];
    }
  });
}

test.runIf(allCases)("troubles with servers", { timeout: 600_000 }, async () => {
  const cloud = await startCloud();
  const { publicKey } = await generateKey(`${cloud.folder}/other-key`);
  const stranger = await cloud.createServer("stranger", { sshKeys: [publicKey] });
  const dead = await cloud.createServer("dead");
  await dead.kill();
  const app = deployment(cloud, {
    "big/file": "x".repeat(1 << 20),
    "index.js": program(`
      const visit = (name, host) => new Unit(name, { build: (gen) => void gen.provision("try", ssh.run(host, "true")) });
      visit("key", login("${stranger.address}"));
      visit("host", { ...login("${dead.address}"), connectTimeout: "5s" });
      unit("disk", (gen, host) => {
        gen.provision("shrink", ssh.run(host, "mount -t tmpfs -o size=64k small /srv"));
        gen.provision("try", ssh.upload(host, files("./big"), "/srv/big"));
      });
      unit("program", (gen, host) => gen.provision("try", ssh.run(host, "frobnicate --all")));
      unit("slow", (gen, host) => gen.provision("try", ssh.run(host, "sleep 600"), { timeout: "2s" }));
    `),
  });

  // Each has an error of its own, and the run leaves no process behind.
  const { text } = await app.up(1);
  const errors = Object.fromEntries(
    [...text.matchAll(/^(\w+) 1: provision "try" failed\n +(.*)/gm)].map((m) => m.slice(1)),
  );
  expect(errors).toEqual({
    key: expect.stringContaining(`${stranger.address} refused the connection's privateKey for the user root`),
    host: expect.stringContaining(`Cannot reach ${dead.address} over SSH after 5s`),
    disk: expect.stringMatching(/^The disk on [\d.]+ is full/),
    program: expect.stringMatching(/^The program "frobnicate" is missing on [\d.]+/),
    slow: expect.stringContaining("Timed out after 2s"),
  });
  await expect.poll(() => processesOf(app)).toEqual([]);

  // A new server gets the lowest free address. So this unit's next server gets that of its tainted one.
  const built = () => cloud.servers().filter(({ id }) => id !== stranger.id && id !== dead.id);
  const [{ name, address, hostKey }] = built().sort((a, b) => a.address.localeCompare(b.address));
  // The first try hangs. A later one passes only once the first one's child has been ended.
  const hangsOnce = `
    if [ -e child ]; then
      while kill -0 $(cat child); do sleep 0.1; done
    else
      sleep 600 & echo $! >child
      wait
    fi`;
  app.write({
    "index.js": program(`
      unit("${/disk|program|slow/.exec(name)}", (gen, host) => {
        gen.provision("before", ssh.run(host, "touch /run/forgotten /root/kept"));
        gen.provision("reboot", ssh.reboot(host));
        gen.provision("after", ssh.run(host, "test ! -e /run/forgotten && test -e /root/kept"));
        gen.provision("hang", local.run(${JSON.stringify(hangsOnce)}), { timeout: "3s", retries: 5 });
      });
    `),
  });
  await app.up();
  expect(built().map((server) => [server.address, server.boots])).toEqual([[address, 2]]);
  expect(built()[0].hostKey).not.toBe(hostKey);
});
