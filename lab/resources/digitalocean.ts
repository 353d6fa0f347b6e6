import type { Properties } from "../cloud/record.js";
import { accountKey } from "./account-key.js";
import { floatingIp } from "./floating-ip.js";
import { defineKind, type Input, type Kind, type Resource } from "./kind.js";
import { reservedIpAssignment } from "./reserved-ip-assignment.js";
import { type ServerInputs, server } from "./server.js";
import { snapshot } from "./snapshot.js";
import { volume, volumeAttachment } from "./volume.js";

const region: Input = { type: "string", required: true, replaces: true };

const droplet = defineKind<ServerInputs>({
  ...server,
  inputs: {
    name: { type: "string" },
    image: { type: "string", required: true, replaces: true },
    region: { type: "string", replaces: true, computed: true },
    size: { type: "string", required: true },
    sshKeys: { type: "array", replaces: true },
    userData: { type: "string", replaces: true },
    tags: { type: "array" },
    volumeIds: { type: "array", computed: true },
    vpcUuid: { type: "string", replaces: true, computed: true },
    monitoring: { type: "boolean", replaces: true },
    dropletAgent: { type: "boolean", replaces: true },
    backups: { type: "boolean" },
    backupPolicy: { type: "any" },
    gracefulShutdown: { type: "boolean" },
    ipv6: { type: "boolean" },
    resizeDisk: { type: "boolean" },
  },
  outputs: ["ipv4Address", "ipv4AddressPrivate", "dropletUrn", "status", "locked", "createdAt"],
  // DigitalOcean lets Droplets share a name.
  uniqueName: undefined,
  async create(resource, world): Promise<void> {
    await server.create(resource, world);
    Object.assign(resource.outputs, {
      ipv4Address: resource.outputs.address,
      ipv4AddressPrivate: resource.outputs.address,
      dropletUrn: `do:droplet:${resource.id}`,
      status: "active",
      locked: false,
      createdAt: new Date().toISOString(),
    });
  },
});

const address = floatingIp("dropletId", { region, dropletId: { type: "number" } });

const reservedIp: Kind = {
  ...address,
  outputs: ["ipAddress", "reservedIpUrn"],
  // The real provider's refresh sees a move between Droplets, but not an address that lost or gained its Droplet.
  read(inputs, state): Properties {
    if (state.ipAddress === undefined) return inputs;
    return { ...inputs, dropletId: state.dropletId && (inputs.dropletId ?? state.dropletId) };
  },
  async create(resource, world): Promise<void> {
    await address.create(resource, world);
    resource.id = String(resource.outputs.address);
    Object.assign(resource.outputs, { ipAddress: resource.id, reservedIpUrn: `do:reservedip:${resource.id}` });
  },
};

const dnsRecord: Kind = {
  type: "DnsRecord",
  inputs: {
    domain: { type: "string", required: true, replaces: true },
    type: { type: "string", required: true, replaces: true },
    name: { type: "string", required: true },
    value: { type: "string", required: true },
    ttl: { type: "number", computed: true },
  },
  outputs: ["fqdn", "ttl"],
  unstableOutputs: ["ttl"],
  create: (resource) => publish(resource, resource.inputs),
  update: publish,
};

function publish({ outputs }: Resource, { name, domain, ttl = 1800 }: Properties): void {
  Object.assign(outputs, { fqdn: name === "@" ? domain : `${name}.${domain}`, ttl });
}

const volumeInputs: Kind["inputs"] = {
  region,
  size: { type: "number", required: true },
  description: { type: "string", replaces: true },
  initialFilesystemType: { type: "string", replaces: true },
  initialFilesystemLabel: { type: "string", replaces: true },
  tags: { type: "array" },
};

export const digitaloceanKinds: Record<string, Kind> = {
  "digitalocean:index/droplet:Droplet": droplet,
  "digitalocean:index/dropletSnapshot:DropletSnapshot": snapshot("dropletId"),
  "digitalocean:index/sshKey:SshKey": accountKey,
  "digitalocean:index/dnsRecord:DnsRecord": dnsRecord,
  "digitalocean:index/reservedIp:ReservedIp": reservedIp,
  "digitalocean:index/reservedIpAssignment:ReservedIpAssignment": reservedIpAssignment,
  "digitalocean:index/volume:Volume": {
    ...volume(volumeInputs, (name) => name.replaceAll("-", "_")),
    outputs: [],
  },
  "digitalocean:index/volumeAttachment:VolumeAttachment": volumeAttachment("dropletId", "number"),
};
