import type { Kind, Resource, World } from "./kind.js";

/** Moves a floating address to a server, or to none. */
export async function assign(floating: Resource, server: Resource | undefined, world: World): Promise<void> {
  if (floating.holder === server) return;
  const address = String(floating.outputs.address);
  await world.network.forward(address, server && String(server.outputs.address));
  world.moved({ address, from: floating.holder?.name, to: server?.name, time: Date.now() });
  floating.holder = server;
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
    update: (resource, next, world) => assign(resource, serverOf(next[key], world), world),
    async delete(resource, world): Promise<void> {
      await assign(resource, undefined, world);
      world.network.release(String(resource.outputs.address));
    },
  };
}
