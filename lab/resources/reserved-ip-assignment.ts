import { assign } from "./floating-ip.js";
import { defineKind } from "./kind.js";

/** A new one takes the address over. Deleting any copy unassigns the address if it is on that copy's Droplet. */
export const reservedIpAssignment = defineKind<{ ipAddress: string; dropletId: number }>({
  type: "FloatingIpAssociation",
  inputs: {
    ipAddress: { type: "string", required: true, replaces: true },
    dropletId: { type: "number", required: true, replaces: true },
  },
  outputs: [],
  exists: ({ inputs }, resources) => resources.get(inputs.ipAddress)?.holder?.id === String(inputs.dropletId),
  create: ({ inputs }, world) =>
    assign(world.get("FloatingIp", inputs.ipAddress), world.get("Server", inputs.dropletId), world),
  async delete({ inputs }, world): Promise<void> {
    const address = world.get("FloatingIp", inputs.ipAddress);
    if (address.holder?.id === String(inputs.dropletId)) await assign(address, undefined, world);
  },
});
