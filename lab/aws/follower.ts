import { type Api, byHand } from "../cloud/api.js";
import type { Network } from "../cloud/network.js";
import {
  awsKinds,
  balancerToken,
  elasticIpToken,
  imageToken,
  instanceToken,
  type Target,
  targetToken,
} from "./kinds.js";

/** What exists in moto. */
export interface Inventory {
  instances: {
    id: string;
    name: string;
    image: string;
    publicIp: string | null;
    sshKeys: string[];
    userData: string;
  }[];
  images: { id: string; name: string; serverId: string }[];
  addresses: { id: string; address: string; serverId: string | null }[];
  balancers: { id: string; address: string }[];
  targets: Target[];
}

/** Makes a cloud match moto, through the cloud's own calls, so that they appear in its log. */
export class Follower {
  /** The public addresses that instances have of their own, which are not Elastic IPs. */
  private readonly ownAddresses = new Set<string>();

  constructor(
    private readonly api: Api,
    private readonly network: Network,
  ) {}

  async follow(inventory: Inventory): Promise<void> {
    const { api } = this;
    for (const { publicIp: _, ...inputs } of inventory.instances) {
      if (!api.resources.has(inputs.id)) await api.create(byHand(instanceToken, inputs.name), inputs);
    }
    for (const inputs of inventory.images) {
      if (!api.resources.has(inputs.id)) await api.create(byHand(imageToken, inputs.name), inputs);
    }
    await this.followOwnAddresses(inventory);
    for (const { id, address, serverId } of inventory.addresses) {
      const request = byHand(elasticIpToken, address);
      const { holder } = api.resources.get(id) ?? (await api.create(request, { id, address }));
      if ((holder?.id ?? null) !== serverId)
        await api.update(request, id, { id, address, serverId: serverId ?? undefined });
    }
    for (const inputs of inventory.balancers) {
      if (!api.resources.has(inputs.id)) await api.create(byHand(balancerToken, inputs.id), inputs);
    }
    for (const inputs of inventory.targets) {
      const name = String(api.resources.get(inputs.serverId)?.name);
      if (!api.resources.has(inputs.id)) await api.create(byHand(targetToken, name), { ...inputs });
    }
    const existing = new Set(Object.values(inventory).flatMap((list: { id: string }[]) => list.map(({ id }) => id)));
    for (const { token, id, name, inputs } of api.all().reverse()) {
      if (token in awsKinds && !existing.has(id)) await api.delete(byHand(token, name), id, inputs);
    }
  }

  private async followOwnAddresses({ instances, addresses }: Inventory): Promise<void> {
    for (const released of this.ownAddresses) {
      if (instances.some(({ publicIp }) => publicIp === released)) continue;
      await this.network.withdraw(released);
      this.ownAddresses.delete(released);
    }
    for (const { id, publicIp } of instances) {
      if (!publicIp || this.ownAddresses.has(publicIp) || addresses.some(({ address }) => address === publicIp))
        continue;
      await this.network.forward(publicIp, String(this.api.resources.get(id)?.outputs.address));
      this.ownAddresses.add(publicIp);
    }
  }
}
