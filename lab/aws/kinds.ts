// The lab's side of an instance and an Elastic IP. They have the IDs and addresses that moto chose.
import { floatingIp } from "../resources/floating-ip.js";
import { defineKind, type Kind } from "../resources/kind.js";
import { type ServerInputs, server } from "../resources/server.js";

export const instanceToken = "aws:ec2/instance:Instance";
export const elasticIpToken = "aws:ec2/eip:Eip";

// Debian's images give the key to `admin`, and not to root. In a lab without root, sudo gains nothing, so admin has root's ID.
const createAdmin = `useradd -m -s /bin/bash -p '*' ${process.env.LAB_ROOTLESS ? "-o -u 0" : ""} admin
  mv /root/.ssh ~admin/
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

export const awsKinds: Record<string, Kind> = { [instanceToken]: instance, [elasticIpToken]: elasticIp };
