// The traps of Hetzner's floating IP, Linode's NodeBalancer and a caching resolver, as the lab has them.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect } from "vitest";
import { request, test } from "../support/lab.js";

const pageAt = async (address) => (await request(`http://${address}/`, { timeoutMs: 500 })).body;

const pair = (cloud) =>
  Promise.all(
    ["blue", "green"].map(async (name) => {
      const server = await cloud.createServer(name);
      await server.run(`apt-get install -y nginx; printf ${name} >/var/www/html/index.html`);
      return server;
    }),
  );

test("a Hetzner floating IP reaches only a server that has configured it", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  const ip = await cloud.create("hcloud:index/floatingIp:FloatingIp", { name: "ip", type: "ipv4" });
  const { address } = ip.outputs;
  await blue.run(`ip address add ${address}/32 dev eth0`);
  const assignment = await cloud.create("hcloud:index/floatingIpAssignment:FloatingIpAssignment", {
    floatingIpId: Number(ip.id),
    serverId: Number(blue.id),
  });
  expect(await pageAt(address)).toBe("blue");

  await cloud.update(assignment.id, { serverId: Number(green.id) });
  await expect(pageAt(address)).rejects.toThrow();
  await green.run(`ip address add ${address}/32 dev eth0`);
  expect(await pageAt(address)).toBe("green");
});

test("a NodeBalancer goes on using a node for a while after it is deleted", async ({ cloud }) => {
  const [blue] = await pair(cloud);
  const balancer = await cloud.create("linode:index/nodeBalancer:NodeBalancer");
  const nodebalancerId = Number(balancer.id);
  const config = await cloud.create("linode:index/nodeBalancerConfig:NodeBalancerConfig", { nodebalancerId });
  const node = await cloud.create("linode:index/nodeBalancerNode:NodeBalancerNode", {
    ...{ nodebalancerId, configId: Number(config.id) },
    ...{ label: "blue", address: `${blue.address}:80` },
  });
  const page = () => pageAt(balancer.outputs.ipv4);
  expect(await page()).toContain("503");
  await expect.poll(page).toBe("blue");

  await cloud.delete(node.id);
  expect(await page()).toBe("blue");
  await expect.poll(page).toContain("503");
});

test("the resolver keeps an answer for its TTL, for the lab's client and for a command", async ({ cloud }) => {
  const dns = await cloud.startDns();
  const name = `www.${dns.zone}`;
  const record = await cloud.create("DnsRecord", { name, value: "10.0.0.1", ttl: 4 });
  const asked = Date.now();
  expect(await dns.resolve(name)).toBe("10.0.0.1");

  await cloud.update(record.id, { value: "10.0.0.2" });
  const [program, ...args] = [...dns.prefix, "getent", "ahostsv4", name];
  expect(await dns.resolve(name)).toBe("10.0.0.1");
  await expect.poll(() => dns.resolve(name)).toBe("10.0.0.2");
  expect(Date.now() - asked).toBeGreaterThan(3000);
  expect((await promisify(execFile)(program, args)).stdout).toContain("10.0.0.2");
  await expect(dns.resolve("www.other.example")).rejects.toThrow("EREFUSED");
});
