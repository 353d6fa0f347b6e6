// What actions leave behind and what stored steps need, through the real command.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { folder, listen } from "../support/action-fixtures.js";
import { Cloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

async function startCloud(options) {
  const cloud = await Cloud.start(options);
  onTestFinished(() => cloud.stop());
  return cloud;
}

test("with an abandoned try and a shared socket left open, chained confirm steps and retire wait for a slow reader", async () => {
  const cloud = await startCloud({ bare: true });
  const received = [];
  const port = await listen(
    createServer((socket) => socket.toArray().then((chunks) => received.push(chunks.join("")))),
  );
  const app = sketch(
    cloud,
    `
    const { setTimeout: sleep } = require("node:timers/promises");
    const deaf = defineAction("deaf", async (_, { attempt }) => {
      while (settings.release === 2 && attempt === 1) await sleep(100);
    });
    const send = defineAction("send", async (text, { share }) => {
      const open = async () => require("node:net").connect(${port}, "127.0.0.1");
      const socket = await share("line", open, (socket) => new Promise((resolve) => socket.end(resolve)));
      await new Promise((resolve) => socket.write(text, resolve));
    });
    const echo = defineAction("echo", (text) => text);
    const web = new Unit("web", {
      inputs: { release: settings.release },
      build(gen) {
        const vm = new lab.Server("vm", { name: "web-" + gen.number }, { parent: gen });
        gen.provision("deaf", deaf(null), { timeout: "100ms", retries: 1, interval: "1ms" });
        for (const text of ["a", "b"]) gen.provision(text, send(text + gen.number));
        gen.retire("retire", note("retire " + gen.number));
        return { id: vm.id };
      },
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    const first = web.confirm("first", echo("confirm"));
    web.confirm("second", note(first.apply((text) => sleep(50, text + " " + settings.release))));`,
  );
  await app.up();
  expect(app.notes()).toEqual(["confirm 1"]);

  app.set({ release: 2 });
  const moving = cloud.faults.pause({ op: "update", type: "FloatingIp" });
  const release = app.up();
  await Promise.race([moving.reached, release]);
  await new Promise((resolve) => setTimeout(resolve, 3000));
  expect(app.notes()).toEqual([]);
  moving.release();
  await release;
  expect(app.notes()).toEqual(["confirm 2", "retire 1"]);
  expect(cloud.servers().map(({ name }) => name)).toEqual(["web-2"]);
  expect(received).toEqual(["a1b1", "a2b2"]);
});

test("a retire step logs in with the key of today, when its server no longer takes the stored one", async () => {
  const cloud = await startCloud();
  const app = sketch(
    cloud,
    `
    new Unit("web", {
      build(gen) {
        const vm = new lab.Server("vm", { name: "web-" + gen.number, sshKeys: [settings.publicKey] }, { parent: gen });
        const host = gen.host({ host: vm.address, user: "root", privateKey: pulumi.secret(settings.privateKey) });
        gen.retire("drain", ssh.run(host, "echo drained $(hostname)"));
      },
    });`,
  );
  app.set({ publicKey: cloud.key.publicKey, privateKey: cloud.key.privateKey });
  await app.up();

  const path = join(folder(), "key");
  execFileSync("ssh-keygen", ["-q", "-f", path, "-t", "ed25519", "-N", ""]);
  const rotated = { publicKey: readFileSync(`${path}.pub`, "utf8"), privateKey: readFileSync(path, "utf8") };
  await cloud.servers()[0].run("cat > /root/.ssh/authorized_keys", rotated.publicKey);
  app.set(rotated);
  const { code, events, text } = await app.json("up", "--yes");
  expect(code, text).toBe(0);
  expect(events).toContainEqual(expect.objectContaining({ step: "drain", status: "passed", output: "drained web-1" }));
  expect(cloud.servers().map(({ name }) => name)).toEqual(["web-2"]);
});
