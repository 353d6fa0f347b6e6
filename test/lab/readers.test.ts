// Each kind of resource that leads traffic to a server, with the trap that its real counterpart has.
import { expect } from "vitest";
import * as lab from "../../lab/sdk/index.js";
import { request, test } from "../support/lab.js";
import { inlineStack } from "../support/lab-pulumi.js";

/** Two servers, each of which serves its own name. */
const pair = (cloud) =>
  Promise.all(
    ["blue", "green"].map(async (name) => {
      const server = await cloud.createServer(name);
      await server.run(`apt-get install -y nginx; printf ${name} >/var/www/html/index.html`);
      return server;
    }),
  );
const pageAt = async (address) => (await request(`http://${address}/`)).body;

test("Pulumi moves each kind in its own way, and a refresh sees attachments that were undone", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  let live = blue;
  const stack = await inlineStack(cloud, async () => {
    const serverId = live.id;
    new lab.FloatingIp("in-place", { serverId });
    new lab.FloatingIpAssociation("by-id", { floatingIpId: new lab.FloatingIp("ip").id, serverId });
    new lab.BalancerTarget("by-target", { loadBalancerId: new lab.LoadBalancer("balancer").id, serverId });
    const volumeId = new lab.Volume("data").id;
    new lab.VolumeAttachment("delete-first", { volumeId, serverId }, { deleteBeforeReplace: true });
    new lab.DnsRecord("cached", { name: "cached", value: live.address, ttl: 60 });
    new lab.StaticIp("with-gap", { serverId, gapMs: 0 });
  });
  await stack.up();
  const from = cloud.log.length;
  live = green;
  await stack.up();

  const calls = {};
  for (const { name, op, moves } of cloud.log.slice(from)) {
    calls[name] = [...(calls[name] ?? []), [op, ...moves.map(({ to }) => to ?? "none")].join(" ")];
  }
  expect(calls).toEqual({
    "in-place": ["update green"],
    "by-id": ["create green", "delete"],
    "by-target": ["create", "delete"],
    "delete-first": ["delete", "create"],
    cached: ["update"],
    "with-gap": ["update none green"],
  });
  expect(cloud.targets().map(({ name }) => name)).toEqual(["green"]);
  expect(cloud.resources("Volume")[0].holder.name).toBe("green");

  await cloud.delete(green.id);
  await stack.refresh();
  const names = (await stack.exportStack()).deployment.resources.map(({ urn }) => urn.split("::").at(-1));
  expect(names.filter((name) => name in calls).sort()).toEqual(["cached", "in-place", "with-gap"]);
});

test("deleting an association frees the address only if no later one has taken it", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  const ip = await cloud.create("FloatingIp");
  const associate = ({ id }) => cloud.create("FloatingIpAssociation", { floatingIpId: ip.id, serverId: id });
  const [first, , back] = [await associate(blue), await associate(green), await associate(blue)];

  await cloud.delete(first.id);
  expect(await pageAt(ip.outputs.address)).toBe("blue");
  await cloud.delete(back.id);
  await expect(pageAt(ip.outputs.address)).rejects.toThrow("ECONNREFUSED");
});

test("a balancer serves a target until any copy of its attachment is deleted", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  const balancer = await cloud.create("LoadBalancer");
  const attach = ({ id }) => cloud.create("BalancerTarget", { loadBalancerId: balancer.id, serverId: id });
  const twoPages = async () => [await pageAt(balancer.outputs.address), await pageAt(balancer.outputs.address)].sort();
  const first = await attach(blue);
  await attach(green);
  expect(await twoPages()).toEqual(["blue", "green"]);

  await attach(blue);
  await cloud.delete(first.id);
  expect(await twoPages()).toEqual(["green", "green"]);
});

test("clients reach the old server by name until the TTL is over", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  const record = await cloud.create("DnsRecord", { name: "www", value: blue.address, ttl: 2 });
  const asked = Date.now();
  const load = cloud.load("http://www/");
  await cloud.update(record.id, { value: green.address });
  expect(cloud.resolve("www")).toBe(blue.address);

  await expect.poll(() => load.report.sequence).toEqual(["blue", "green"]);
  expect(Date.now() - asked).toBeGreaterThanOrEqual(2000);
  expect(await load.stop()).toMatchObject({ failures: 0 });
});

test("a static address has a gap when it moves, and no server if the attach fails", async ({ cloud }) => {
  const [blue, green] = await pair(cloud);
  const ip = await cloud.create("StaticIp", { serverId: blue.id, gapMs: 500 });
  const moving = cloud.update(ip.id, { serverId: green.id });
  await expect.poll(() => cloud.moves, { interval: 5 }).toHaveLength(2);
  await expect(pageAt(ip.outputs.address)).rejects.toThrow("ECONNREFUSED");
  await moving;
  expect(await pageAt(ip.outputs.address)).toBe("green");

  await expect(cloud.update(ip.id, { serverId: "missing", gapMs: 0 })).rejects.toThrow("was not found");
  expect(cloud.serving()).toBeUndefined();
});
