// The lab's side of what moto has. They have the IDs and addresses that moto chose.
import { floatingIp } from "../resources/floating-ip.js";
import { defineKind, type Kind } from "../resources/kind.js";
import { loadBalancer, steer } from "../resources/load-balancer.js";
import { type ServerInputs, server } from "../resources/server.js";
import { snapshot } from "../resources/snapshot.js";

export const instanceToken = "aws:ec2/instance:Instance";
export const imageToken = "aws:ec2/amiFromInstance:AmiFromInstance";
export const elasticIpToken = "aws:ec2/eip:Eip";
export const balancerToken = "aws:lb/loadBalancer:LoadBalancer";
export const targetToken = "aws:lb/targetGroupAttachment:TargetGroupAttachment";

// Debian's images give the key to `admin`, and not to root. In a lab without root, sudo gains nothing, so admin has root's ID.
const createAdmin = `id admin || useradd -m -s /bin/bash -p '*' ${process.env.LAB_ROOTLESS ? "-o -u 0" : ""} admin
  mkdir -p -m 700 ~admin/.ssh
cat /root/.ssh/authorized_keys >>~admin/.ssh/authorized_keys
rm -r /root/.ssh
  chown -R admin: ~admin/.ssh
  echo 'admin ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/admin`;

const instance = defineKind<ServerInputs & { id: string }>({
  ...server,
  uniqueName: undefined,
  async create(resource, world): Promise<void> {
    resource.id = resource.inputs.id;
    await server.create(resource, world);
    await resource.machine?.run(createAdmin);
  },
});

const elasticIp: Kind = {
  ...floatingIp("serverId", {}),
  create(resource): void {
    resource.id = String(resource.inputs.id);
    resource.outputs.address = resource.inputs.address;
  },
};

const balancer: Kind = {
  ...loadBalancer,
  async create(resource, world): Promise<void> {
    resource.id = String(resource.inputs.id);
    await loadBalancer.create?.(resource, world);
    await world.network.forward(String(resource.inputs.address), String(resource.outputs.address));
  },
  async delete(resource, world): Promise<void> {
    await world.network.forward(String(resource.inputs.address), undefined);
    await loadBalancer.delete?.(resource, world);
  },
};

export type Target = { id: string; loadBalancerId: string; serverId: string; port: number; drainMs: number };

/** How long a new target waits for its first health check. */
const initialMs = 2000;

/** At its worst: a target that is deregistered gets requests until the whole of the group's delay is over. */
const target = defineKind<Target>({
  type: "BalancerTarget",
  inputs: {},
  outputs: [],
  create(resource, world): void {
    const { id, loadBalancerId, serverId, port } = resource.inputs;
    const backend = `${world.get("Server", serverId).outputs.address}:${port}`;
    Object.assign(resource, { id, outputs: { backend } });
    steer(world.get("LoadBalancer", loadBalancerId), backend, true, initialMs, world);
  },
  delete({ inputs, outputs }, world): void {
    steer(world.get("LoadBalancer", inputs.loadBalancerId), String(outputs.backend), false, inputs.drainMs, world);
  },
});

export const awsKinds: Record<string, Kind> = {
  [instanceToken]: instance,
  [imageToken]: snapshot("serverId"),
  [elasticIpToken]: elasticIp,
  [balancerToken]: balancer,
  [targetToken]: target,
};
