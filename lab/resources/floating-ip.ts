import { setTimeout as sleep } from "node:timers/promises";
import { defineKind, type Kind, type Resource, type World } from "./kind.js";

/** Moves a floating address to a server, or to none. */
export async function assign(floating: Resource, server: Resource | undefined, world: World): Promise<void> {
  if (floating.holder === server) return;
  const address = String(floating.outputs.address);
  if (server && floating.outputs.isRouted) await world.network.route(address, String(server.outputs.address));
  else await world.network.forward(address, server && String(server.outputs.address));
  world.moved({ address, from: floating.holder?.name, to: server?.name, time: Date.now() });
  floating.holder = server;
  floating.outputs.association = undefined;
}

/** A floating address whose server is named by the input `key`. */
export function floatingIp(key: string, inputs: Kind["inputs"]): Kind & Required<Pick<Kind, "create">> {
  const serverOf = (id: unknown, world: World): Resource | undefined =>
    id === undefined ? undefined : world.get("Server", String(id));
  return {
    type: "FloatingIp",
    inputs,
    outputs: ["address"],
    async create(resource, world): Promise<void> {
      const server = serverOf(resource.inputs[key], world);
      resource.outputs.address = world.network.allocate("floating");
      await assign(resource, server, world);
    },
    async update(resource, next, world): Promise<void> {
      // An address that names no server is left to its association.
      if (next[key] === undefined && resource.outputs.association) return;
      await assign(resource, serverOf(next[key], world), world);
    },
    async delete(resource, world): Promise<void> {
      await assign(resource, undefined, world);
      world.network.release(String(resource.outputs.address));
    },
  };
}

const movable = floatingIp("serverId", {
  name: { type: "string" },
  serverId: { type: "string" },
  gapMs: { type: "number" },
});

/** An address that is detached and then attached, like the `instance` of an Elastic IP. If that fails, no server has it. */
export const staticIp: Kind = {
  ...movable,
  async update(resource, inputs, world): Promise<void> {
    if (resource.holder && resource.holder.id !== inputs.serverId) {
      await assign(resource, undefined, world);
      resource.inputs = { ...resource.inputs, serverId: undefined };
      await sleep(Number(inputs.gapMs ?? 200));
    }
    await movable.update?.(resource, inputs, world);
  },
};

/** Like an EipAssociation: a new one takes the address over, and deleting one that has lost it does nothing. */
export const association = defineKind<{ floatingIpId: string; serverId: string }>({
  type: "FloatingIpAssociation",
  inputs: {
    floatingIpId: { type: "string", required: true, replaces: true },
    serverId: { type: "string", required: true, replaces: true },
  },
  outputs: [],
  exists: ({ id, inputs }, resources) => resources.get(inputs.floatingIpId)?.outputs.association === id,
  async create({ id, inputs }, world): Promise<void> {
    const floating = world.get("FloatingIp", inputs.floatingIpId);
    await assign(floating, world.get("Server", inputs.serverId), world);
    floating.outputs.association = id;
  },
  async delete({ id }, world): Promise<void> {
    const floating = world.all("FloatingIp").find(({ outputs }) => outputs.association === id);
    if (floating) await assign(floating, undefined, world);
  },
});
