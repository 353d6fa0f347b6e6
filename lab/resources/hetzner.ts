// These follow the source of Hetzner's Terraform provider, which @pulumi/hcloud wraps.
import type { Properties } from "../cloud/record.js";
import { accountKey } from "./account-key.js";
import { cloudServer } from "./cloud-server.js";
import { assign, floatingIp } from "./floating-ip.js";
import { defineKind, type Kind, type Resource, type World } from "./kind.js";

const server = cloudServer({
  inputs: {
    name: { type: "string" },
    serverType: { type: "string", required: true },
    image: { type: "string", replaces: true, computed: true },
    location: { type: "string", replaces: true, computed: true },
    sshKeys: { type: "array", replaces: true },
    userData: { type: "string", replaces: true },
    labels: { type: "any" },
  },
  outputs: ["ipv4Address", "status"],
  asServer: ({ name, serverType, sshKeys, userData }) => ({ name, size: serverType, sshKeys, userData }),
  outputsAt: (address) => ({ ipv4Address: address, status: "running" }),
});

const address = floatingIp("serverId", {
  name: { type: "string", computed: true },
  type: { type: "string", required: true, replaces: true },
  homeLocation: { type: "string", replaces: true, computed: true },
  serverId: { type: "number", computed: true },
  description: { type: "string" },
  labels: { type: "any" },
});

/** Hetzner routes the address to a server and translates nothing, so the server must have configured it. */
const routedIp: Kind = {
  ...address,
  outputs: ["ipAddress"],
  autoName: true,
  uniqueName: ({ name }) => String(name),
  // A refresh sees which server has the address, but not that none has.
  read(inputs, state, resources): Properties {
    const holder = [...resources.values()].find((each) => each.inputs === inputs)?.holder;
    return { ...inputs, serverId: holder ? Number(holder.id) : state.serverId };
  },
  async create(resource, world): Promise<void> {
    resource.outputs.isRouted = true;
    await address.create(resource, world);
    resource.outputs.ipAddress = resource.outputs.address;
  },
  async update(resource, inputs, world): Promise<void> {
    if (inputs.serverId !== resource.inputs.serverId) await address.update?.(resource, inputs, world);
  },
};

type Assignment = { floatingIpId: number; serverId: number };

function holderOf({ floatingIpId }: Assignment, resources: ReadonlyMap<string, Resource>): Resource | undefined {
  return resources.get(String(floatingIpId))?.holder;
}

function carryOut({ floatingIpId, serverId }: Assignment, world: World): Promise<void> {
  return assign(world.get("FloatingIp", floatingIpId), world.get("Server", serverId), world);
}

/** It stands for the address itself: a refresh reports any holder, and deleting it takes the address from any holder. */
const assignment = defineKind<Assignment>({
  type: "FloatingIpAssociation",
  inputs: {
    floatingIpId: { type: "number", required: true, replaces: true },
    serverId: { type: "number", required: true },
  },
  outputs: [],
  exists: ({ inputs }, resources) => resources.has(String(inputs.serverId)) && !!holderOf(inputs, resources),
  read: (inputs, _state, resources) => ({ ...inputs, serverId: Number(holderOf(inputs, resources)?.id) }),
  create: ({ inputs }, world) => carryOut(inputs, world),
  update: (_resource, inputs, world) => carryOut(inputs, world),
  async delete({ inputs }, world): Promise<void> {
    const floating = world.all("FloatingIp").find(({ id }) => id === String(inputs.floatingIpId));
    if (floating) await assign(floating, undefined, world);
  },
});

export const hetznerKinds: Record<string, Kind> = {
  "hcloud:index/server:Server": server,
  "hcloud:index/sshKey:SshKey": accountKey,
  "hcloud:index/floatingIp:FloatingIp": routedIp,
  "hcloud:index/floatingIpAssignment:FloatingIpAssignment": assignment,
};
