import { randomUUID } from "node:crypto";
import { association, floatingIp, staticIp } from "./floating-ip.js";
import { defineKind, type Kind, listOf } from "./kind.js";
import { balancerTarget, loadBalancer } from "./load-balancer.js";
import { server, sshKey } from "./server.js";
import { volume, volumeAttachment } from "./volume.js";

const dnsRecord: Kind = {
  type: "DnsRecord",
  inputs: {
    name: { type: "string", required: true },
    value: { type: "string", required: true },
    ttl: { type: "number" },
  },
  outputs: [],
};

const securityGroup = defineKind<{ name: string }>({
  type: "SecurityGroup",
  inputs: { name: { type: "string", replaces: true }, description: { type: "string", replaces: true } },
  outputs: [],
  autoName: true,
  uniqueName: (inputs) => inputs.name,
  delete({ id, name }, world): void {
    const user = [
      ...world.all("Server").filter(({ inputs }) => listOf(inputs.securityGroupIds).includes(id)),
      ...world.all("Rule").filter(({ inputs }) => inputs.source === id && inputs.securityGroupId !== id),
    ][0];
    if (user) throw new Error(`security group "${name}" is in use by ${user.type} "${user.name}"`);
  },
});

const rule = defineKind<{ securityGroupId: string }>({
  type: "Rule",
  inputs: {
    securityGroupId: { type: "string", required: true, replaces: true },
    port: { type: "number", required: true, replaces: true },
    source: { type: "string", replaces: true },
  },
  outputs: [],
  create({ inputs }, world): void {
    world.get("SecurityGroup", inputs.securityGroupId);
  },
});

const thing = defineKind<{
  name?: string;
  key?: string;
  deleteBeforeReplace?: boolean;
  rewrite?: boolean;
  restless?: boolean;
  module?: boolean;
}>({
  type: "Thing",
  inputs: {
    name: { type: "string", replaces: true },
    key: { type: "string", replaces: true },
    value: { type: "any" },
    deleteBeforeReplace: { type: "boolean" },
    rewrite: { type: "boolean" },
    restless: { type: "boolean" },
    module: { type: "boolean" },
  },
  outputs: ["secret", "revision"],
  secretOutputs: ["secret"],
  unstableOutputs: ["revision"],
  uniqueName: (inputs) => inputs.name,
  deleteBeforeReplace: (inputs) => inputs.deleteBeforeReplace === true,
  // Checking its own result changes it again, as with providers that store a hash of an input.
  rewrite: ({ rewrite, key }) => (rewrite && key !== undefined ? { key: `checked:${key}` } : {}),
  restless: ({ restless }) => (restless ? ["key"] : []),
  refreshesFirst: ({ module }) => module === true,
  create(resource): void {
    resource.outputs = { secret: `secret-${randomUUID()}`, revision: 1 };
  },
  update({ outputs }): void {
    outputs.revision = Number(outputs.revision) + 1;
  },
});

export const labKinds: Record<string, Kind> = {
  "lab:index:Server": defineKind(server),
  "lab:index:SshKey": sshKey,
  "lab:index:FloatingIp": floatingIp("serverId", { name: { type: "string" }, serverId: { type: "string" } }),
  "lab:index:FloatingIpAssociation": association,
  "lab:index:StaticIp": staticIp,
  "lab:index:DnsRecord": dnsRecord,
  "lab:index:SecurityGroup": securityGroup,
  "lab:index:Rule": rule,
  "lab:index:Volume": volume({ serverId: { type: "string" } }, (name) => name),
  "lab:index:VolumeAttachment": volumeAttachment("serverId", "string"),
  "lab:index:LoadBalancer": loadBalancer,
  "lab:index:BalancerTarget": balancerTarget,
  "lab:index:Thing": thing,
};
