import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";
import { attempt } from "../../lab/system.js";
import { Cloud, request } from "../support/lab.js";

let cloud: Cloud;
beforeAll(async () => {
  cloud = await Cloud.start();
});
afterAll(() => cloud.stop());

function ssh(server, script) {
  const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes", "LogLevel=error"];
  const flags = ["-F", "none", "-i", cloud.key.privateKeyPath, ...options.map((option) => `-o${option}`)];
  return attempt("ssh", [...flags, `root@${server.address}`, script]);
}

const page = async (address) => (await request(`http://${address}/`)).body.trim();

async function webServer(name, program = "nginx") {
  const server = await cloud.createServer(name);
  await expect(page(server.address)).rejects.toThrow("ECONNREFUSED");
  const script = `apt-get update && apt-get install -y ${program} && hostname >/var/www/html/index.html`;
  expect(await ssh(server, script)).toMatchObject({ code: 0, stderr: "" });
  await expect.poll(() => page(server.address)).toBe(name);
  return server;
}

test("a floating address moves from nginx to Apache and loses no request", async () => {
  const [blue, green] = await Promise.all([webServer("blue"), webServer("green", "apache2")]);
  const ip = await cloud.create("FloatingIp", { serverId: blue.id });
  const url = `http://${ip.outputs.address}/`;
  const load = cloud.load(url, { intervalMs: 2 });
  expect((await request(url)).server).toContain("nginx");
  expect(await blue.run(`curl -sm 20 ${url}`)).toBe("blue\n");
  expect(await green.run(`curl -sm 20 ${url} ${blue.address}`)).toBe("blue\nblue\n");

  await cloud.update(ip.id, { serverId: green.id });
  expect((await request(url)).server).toContain("Apache");
  await expect.poll(() => load.report.bodies.green).toBeGreaterThan(0);
  await cloud.delete(blue.id);
  expect(await load.stop()).toMatchObject({ failures: 0, sequence: ["blue", "green"] });

  await cloud.delete(green.id);
  await expect(request(url)).rejects.toThrow("ECONNREFUSED");
  expect(cloud.moves.map(({ from, to }) => [from, to])).toEqual([
    [undefined, "blue"],
    ["blue", "green"],
    ["green", undefined],
  ]);
});

test("a script cannot change the real machine", async () => {
  const server = await cloud.createServer("careless");
  const paths = ["/", "/etc/", "/usr/bin/", "/usr/local/bin/", "/tmp/", "/root/", "/var/lib/"].map(
    (f) => `${f}lab-trace`,
  );
  await server.run(`touch ${paths.join(" ")}`);
  expect(paths.filter(existsSync)).toEqual([]);
  expect((await server.exec(`touch ${process.env.CHANGEOVER_TOOLS}/lab-trace`)).stderr).toContain("Read-only");
  expect((await server.exec("test -w /proc/sys/vm/swappiness")).code).toBe(1);
  expect((await server.exec("test -w /proc/sys/net/ipv4/ip_forward")).code).toBe(0);
  expect(await server.exec("apt-get install -y ngnix")).toMatchObject({
    code: 100,
    stderr: "E: Unable to locate package ngnix\n",
  });
  expect((await server.exec("systemctl start nginx")).stderr).toContain("not found");
});

test("a reboot stops processes, keeps files and brings enabled services back", async () => {
  const server = await webServer("rebooted");
  const unit = `[Service]\nUser=www-data\nEnvironment="WORD=two words"\nExecStart=/bin/sh -c 'echo "$WORD $USER" >>/tmp/starts; exec sleep 600'`;
  await server.run("cat >/etc/systemd/system/app.service; systemctl enable --now app; touch /run/lost", unit);
  await expect.poll(() => server.readFile("/tmp/starts")).toBe("two words www-data\n");

  await ssh(server, "reboot");
  await expect.poll(() => server.boots).toBe(2);
  await expect.poll(() => page(server.address)).toBe("rebooted");
  await expect.poll(() => server.readFile("/tmp/starts")).toBe("two words www-data\n".repeat(2));
  expect((await ssh(server, "test ! -e /run/lost && systemctl stop app nginx && systemctl is-active app")).code).toBe(
    3,
  );
  await expect(page(server.address)).rejects.toThrow("ECONNREFUSED");

  await cloud.update(server.id, { size: "large" });
  expect(server.running).toBe(false);
});

test("a packaged service runs from its own unit, and says why it cannot start", async () => {
  const server = await cloud.createServer("proxy");
  expect(await server.run("apt-get install -y haproxy >/dev/null; systemctl is-active haproxy")).toBe("active\n");
  const { code, stderr } = await server.exec("echo nonsense >/etc/haproxy/haproxy.cfg; systemctl restart haproxy");
  expect(code).toBe(1);
  expect(stderr).toContain("unknown keyword 'nonsense'");
});

test("a server runs its user data, reaches the gateway, and can boot slowly", async () => {
  const service = createServer((_, response) => response.end("from the test"));
  await new Promise((resolve) => service.listen(8000, cloud.gateway, resolve));
  const userData = `#!/bin/sh\ncurl -so /root/fetched ${cloud.gateway}:8000`;
  const server = await cloud.createServer("eager", { userData });
  expect(await server.run("cloud-init status --wait; cat /root/fetched")).toBe("status: done\nfrom the test");
  service.close();

  const slow = await cloud.createServer("slow", { bootDelayMs: 600_000 });
  expect((await ssh(slow, "true")).stderr).toContain("Connection refused");
});

test("a dead host is unreachable, and its address comes back with another host key", async () => {
  const [first, silent] = [await cloud.createServer("first"), await cloud.createServer("silent")];
  await Promise.all([first.kill(), silent.kill({ silent: true })]);
  await expect(page(first.address)).rejects.toThrow("EHOSTUNREACH");
  await expect(request(`http://${silent.address}/`, { timeoutMs: 200 })).rejects.toThrow("aborted");

  await cloud.delete(first.id);
  const second = await cloud.createServer("second", { sshKeys: [] });
  expect(second.address).toBe(first.address);
  expect(second.hostKey).not.toBe(first.hostKey);
  expect((await attempt("ssh-keyscan", ["-t", "ed25519", second.address])).stdout).toContain(second.hostKey);
  expect((await ssh(second, "true")).stderr).toContain("Permission denied");
});

test("a volume outlives its server and has one at a time", async () => {
  const volume = await cloud.create("Volume", { name: "data" });
  const old = await cloud.createServer("writer", { volumeIds: [volume.id] });
  await old.run("echo kept >/mnt/data/file");
  await expect(cloud.createServer("rival", { volumeIds: [volume.id] })).rejects.toThrow('attached to server "writer"');
  await expect(cloud.delete(volume.id)).rejects.toThrow("attached");

  const next = await cloud.createServer("reader");
  await cloud.delete(old.id);
  await cloud.update(volume.id, { serverId: next.id });
  expect(await next.readFile("/mnt/data/file")).toBe("kept\n");
});

test("a balancer's update is in effect when it returns, and loses no request", async () => {
  const [a, b] = await Promise.all([webServer("a"), webServer("b")]);
  const { id, outputs } = await cloud.create("LoadBalancer", { backends: [{ address: a.address }] });
  const load = cloud.load(`http://${outputs.address}/`, { intervalMs: 2 });
  for (const [chosen, other] of [
    [b, a],
    [a, b],
    [b, a],
  ]) {
    await cloud.update(id, { backends: [{ address: chosen.address }, { address: other.address, weight: 0 }] });
    expect(await page(outputs.address)).toBe(chosen.name);
  }
  expect(await load.stop()).toMatchObject({ errors: [] });

  await cloud.update(id, { backends: [{ address: a.address, weight: 3 }, { address: b.address }] });
  const pages = await Promise.all(Array.from({ length: 8 }, () => page(outputs.address)));
  expect(pages.sort().join("")).toBe("aaaaaabb");
});
