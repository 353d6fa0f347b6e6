import { expect, test } from "vitest";
import { request, startCloud } from "../support/lab.js";

const field = (xml, name) => new RegExp(`<${name}>(.*?)</`).exec(xml)?.[1];

test("an instance gives up its own address for an Elastic IP, and gets a fresh one when that leaves", async () => {
  const cloud = await startCloud();
  const { ec2 } = await cloud.startAws();
  const launch = async (page) => {
    const network = { "NetworkInterface.1.DeviceIndex": "0", "NetworkInterface.1.AssociatePublicIpAddress": "true" };
    const ImageId = field(await ec2("DescribeImages"), "imageId");
    const id = field(await ec2("RunInstances", { ImageId, MinCount: "1", MaxCount: "1", ...network }), "instanceId");
    await cloud.server(id).run(`apt-get install -y nginx; printf ${page} >/var/www/html/index.html`);
    return id;
  };
  const addressOf = async (id) => field(await ec2("DescribeInstances", { "InstanceId.1": id }), "ipAddress");
  const pageAt = async (address, timeoutMs?) => (await request(`http://${address}/`, { timeoutMs })).body;
  const [blue, green] = [await launch("blue"), await launch("green")];
  const own = await addressOf(blue);
  expect(await pageAt(own)).toBe("blue");

  const allocated = await ec2("AllocateAddress", { Domain: "vpc" });
  const [AllocationId, elastic] = [field(allocated, "allocationId"), field(allocated, "publicIp")];
  const associate = (InstanceId) => ec2("AssociateAddress", { AllocationId, InstanceId, AllowReassociation: "true" });
  const AssociationId = field(await associate(blue), "associationId");
  expect(await addressOf(blue)).toBe(elastic);
  expect(await pageAt(elastic)).toBe("blue");
  await expect(pageAt(own, 300)).rejects.toThrow("aborted");

  await associate(green);
  await expect(ec2("DisassociateAddress", { AssociationId })).rejects.toThrow("InvalidAssociationID.NotFound");
  expect(await pageAt(elastic)).toBe("green");
  const fresh = await addressOf(blue);
  expect([own, elastic]).not.toContain(fresh);
  expect(await pageAt(fresh)).toBe("blue");

  await ec2("TerminateInstances", { "InstanceId.1": green });
  expect(cloud.servers().map(({ id }) => id)).toEqual([blue]);
  expect(cloud.moves.map(({ to }) => to)).toEqual([blue, green, undefined]);
});
