import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { expect } from "vitest";
import * as lab from "../../lab/sdk/index.js";
import { test } from "../support/lab.js";
import { inlineStack } from "../support/lab-pulumi.js";

test("Pulumi creates, imports, refreshes, previews and replaces through both plugins", async ({ cloud }) => {
  const existing = await cloud.create("SecurityGroup", { name: "web" });
  let release = 1;
  const known = [];
  const stack = await inlineStack(cloud, async () => {
    const key = new digitalocean.SshKey("key", { name: "key", publicKey: cloud.key.publicKey });
    const vm = new digitalocean.Droplet("vm", {
      name: `vm-${release}`,
      image: `image-${release}`,
      size: "s-1vcpu-1gb",
      sshKeys: [key.fingerprint],
    });
    const ip = new digitalocean.ReservedIp("ip", { region: "fra1", dropletId: vm.id.apply(Number) });
    const group = new lab.SecurityGroup("group", { name: "web" }, { import: existing.id });
    new lab.Server(
      "bare",
      { bare: true, securityGroupIds: [group.id], tags: [`r${release}`] },
      { ignoreChanges: ["tags"] },
    );
    const thing = new lab.Thing("thing", { key: "k", rewrite: true, value: pulumi.secret("hidden") });
    if (pulumi.runtime.isDryRun()) {
      for (const [name, output] of Object.entries({ vm: vm.ipv4Address, ip: ip.ipAddress }))
        output.apply(() => known.push(name));
    }
    return { address: ip.ipAddress, key: thing.key, value: thing.value, secret: thing.secret };
  });

  const { outputs } = await stack.up();
  expect(outputs).toMatchObject({
    key: { value: "checked:k", secret: false },
    value: { value: "hidden", secret: true },
    secret: { secret: true },
  });
  expect(await cloud.server(outputs.address.value).readFile("/root/.ssh/authorized_keys")).toContain(
    cloud.key.publicKey,
  );
  expect(cloud.calls({ type: "SecurityGroup" })).toHaveLength(1);
  await expect(cloud.delete(existing.id)).rejects.toThrow("in use");

  release = 2;
  const start = cloud.log.length;
  expect((await stack.preview()).changeSummary).toMatchObject({ replace: 1, update: 1 });
  expect(known).toEqual(["ip"]);

  await cloud.update(cloud.resources("Thing")[0].id, { value: "drifted" });
  await stack.up({ refresh: true });
  expect(cloud.transcript(start).filter((line) => !line.includes("Thing"))).toEqual([
    "create Server vm-2",
    "update FloatingIp ip",
    "delete Server vm-1",
  ]);
  expect(cloud.resources("Thing")[0].inputs.value).toBe("hidden");
  expect(cloud.moves.at(-1)).toMatchObject({ address: outputs.address.value, from: "vm-1", to: "vm-2" });
  expect(cloud.peakServers).toBe(3);
});
