import { createHash } from "node:crypto";
import { Machine } from "../cloud/machine.js";
import { assign } from "./floating-ip.js";
import { defineKind, type Kind, listOf, type Resource, type World } from "./kind.js";
import { deregister } from "./load-balancer.js";
import { restore, snapshotFor } from "./snapshot.js";
import { attach, detach, refuseIfTaken } from "./volume.js";

export type ServerInputs = {
  name: string;
  image?: string;
  size?: string;
  sshKeys?: string[];
  userData?: string;
  securityGroupIds?: string[];
  volumeIds?: string[];
  bare?: boolean;
  bootDelayMs?: number;
};

export const sshKey = defineKind<{ publicKey: string }>({
  type: "SshKey",
  inputs: { name: { type: "string" }, publicKey: { type: "string", required: true, replaces: true } },
  outputs: ["fingerprint"],
  autoName: true,
  create({ inputs, outputs }): void {
    const blob = /^(?:ssh|ecdsa|sk)-\S+ (\S+)/.exec(inputs.publicKey)?.[1];
    if (!blob) throw new Error("publicKey is not an OpenSSH public key");
    outputs.fingerprint = createHash("md5").update(blob, "base64").digest("hex").replace(/..\B/g, "$&:");
  },
});

export const server: Kind<ServerInputs> & Required<Pick<Kind<ServerInputs>, "create" | "update">> = {
  type: "Server",
  inputs: {
    name: { type: "string" },
    image: { type: "string", replaces: true },
    size: { type: "string" },
    sshKeys: { type: "array", replaces: true },
    userData: { type: "string", replaces: true },
    tags: { type: "array" },
    securityGroupIds: { type: "array" },
    volumeIds: { type: "array", computed: true },
    bare: { type: "boolean", replaces: true },
    bootDelayMs: { type: "number", replaces: true },
  },
  outputs: ["address", "hostKey"],
  autoName: true,
  uniqueName: (inputs) => inputs.name,

  async create(resource, world): Promise<void> {
    const { name, userData, bare = world.defaults.bare, bootDelayMs = world.defaults.bootDelayMs } = resource.inputs;
    if (!/^[a-z0-9][a-z0-9.-]{0,62}$/i.test(name)) throw new Error(`"${name}" is not a valid host name`);
    const authorizedKeys = listOf(resource.inputs.sshKeys).map((key) => publicKeyOf(key, world));
    checkReferences(resource, resource.inputs, world);
    const image = snapshotFor(resource.inputs.image ?? "", world);
    const address = world.network.allocate("server");
    if (!bare) {
      if (image) await restore(image, resource.id, world);
      const spec = { hostname: name, address, authorizedKeys, userData, bootDelayMs };
      resource.machine = await Machine.start(world.network, resource.id, spec);
    }
    resource.outputs = { address, hostKey: resource.machine?.hostKey ?? "" };
    for (const id of listOf(resource.inputs.volumeIds)) await attach(world.get("Volume", id), resource, world);
  },

  async update(resource, inputs, world): Promise<void> {
    checkReferences(resource, inputs, world);
    const [before, after] = [listOf(resource.inputs.volumeIds), listOf(inputs.volumeIds)];
    for (const volume of world.all("Volume")) {
      if (after.includes(volume.id)) await attach(volume, resource, world);
      else if (before.includes(volume.id) && volume.holder === resource) await detach(volume, world);
    }
    if (inputs.size !== resource.inputs.size) await resource.machine?.reboot();
  },

  async delete(resource, world): Promise<void> {
    const held = (other: Resource): boolean => other.holder === resource;
    for (const address of world.all("FloatingIp").filter(held)) {
      await assign(address, undefined, world);
      const { serverId: _server, dropletId: _droplet, ...rest } = address.inputs;
      address.inputs = rest;
    }
    for (const volume of world.all("Volume").filter(held)) await detach(volume, world);
    for (const balancer of world.all("LoadBalancer")) await deregister(balancer, resource.id, world);
    await resource.machine?.destroy();
    world.network.release(String(resource.outputs.address));
  },
};

/** A server's key is an SshKey's id or fingerprint, or a public key itself. */
function publicKeyOf(key: string, world: World): string {
  if (key.includes(" ")) return key;
  const stored = world.all("SshKey").find(({ outputs }) => outputs.fingerprint === key) ?? world.get("SshKey", key);
  return String(stored.inputs.publicKey);
}

function checkReferences(resource: Resource, inputs: ServerInputs, world: World): void {
  for (const id of listOf(inputs.securityGroupIds)) world.get("SecurityGroup", id);
  for (const id of listOf(inputs.volumeIds)) refuseIfTaken(world.get("Volume", id), resource);
}
