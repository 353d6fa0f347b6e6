// These follow the source of Linode's Terraform provider, which @pulumi/linode wraps.
import { cloudServer } from "./cloud-server.js";
import { defineKind, type Input, type Kind, type World } from "./kind.js";
import { loadBalancer, steer } from "./load-balancer.js";

/** The provider returns from a change to a node once the API has it, and never asks whether the balancer has. */
const spreadMs = 2000;

const instance = cloudServer({
  inputs: {
    label: { type: "string", computed: true },
    region: { type: "string", required: true },
    type: { type: "string" },
    image: { type: "string", replaces: true },
    authorizedKeys: { type: "array", replaces: true },
    rootPass: { type: "string" },
    privateIp: { type: "boolean" },
    resizeDisk: { type: "boolean" },
    tags: { type: "array", computed: true },
  },
  outputs: ["ipAddress", "ipv4s", "privateIpAddress", "status"],
  asServer: ({ label = "linode", type, authorizedKeys }) => ({
    ...{ name: label, size: type },
    ...{ sshKeys: authorizedKeys, userData: undefined },
  }),
  outputsAt: (address, { privateIp }) => ({
    ...{ ipAddress: address, ipv4s: [address], status: "running" },
    privateIpAddress: privateIp ? address : "",
  }),
});

const nodeBalancer: Kind = {
  ...loadBalancer,
  inputs: { label: { type: "string" }, region: { type: "string", replaces: true }, tags: { type: "array" } },
  outputs: ["ipv4"],
  async create(resource, world): Promise<void> {
    await loadBalancer.create?.(resource, world);
    resource.outputs.ipv4 = resource.outputs.address;
  },
  update: undefined,
};

const parent: Input = { type: "number", required: true, replaces: true };
const setting = (type: Input["type"]): Input => ({ type, computed: true });

/** Only port 80 is served, and no health check is made, so the balancer hides no failed request. */
const config = defineKind<{ nodebalancerId: number }>({
  type: "Rule",
  inputs: {
    nodebalancerId: parent,
    ...{ port: setting("number"), protocol: setting("string"), algorithm: setting("string") },
    ...{ stickiness: setting("string"), check: setting("string"), checkPath: setting("string") },
    ...{ checkInterval: setting("number"), checkTimeout: setting("number"), checkAttempts: setting("number") },
  },
  outputs: [],
  create: ({ inputs }, world) => void world.get("LoadBalancer", inputs.nodebalancerId),
});

type Node = { nodebalancerId: number; configId: number; label: string; address: string; mode?: string };

function apply(node: Node, isThere: boolean, world: World): void {
  const accepts = isThere && (node.mode ?? "accept") === "accept";
  steer(world.get("LoadBalancer", node.nodebalancerId), node.address, accepts, spreadMs, world);
}

const node = defineKind<Node>({
  type: "BalancerTarget",
  inputs: {
    nodebalancerId: parent,
    configId: parent,
    label: { type: "string", required: true },
    address: { type: "string", required: true },
    mode: setting("string"),
  },
  outputs: [],
  create({ inputs }, world): void {
    world.get("Rule", inputs.configId);
    if (!/^[\d.]+:\d+$/.test(inputs.address)) throw new Error("address must be a private IP address and a port");
    apply(inputs, true, world);
  },
  update({ inputs }, next, world): void {
    apply(inputs, false, world);
    apply(next, true, world);
  },
  delete: ({ inputs }, world) => apply(inputs, false, world),
});

export const linodeKinds: Record<string, Kind> = {
  "linode:index/instance:Instance": instance,
  "linode:index/nodeBalancer:NodeBalancer": nodeBalancer,
  "linode:index/nodeBalancerConfig:NodeBalancerConfig": config,
  "linode:index/nodeBalancerNode:NodeBalancerNode": node,
};
