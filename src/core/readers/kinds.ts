// What is known of particular types of reader, and that no engine step shows.
import { isRecord, type Json, own } from "../data";
import type { StoredResource } from "../stack/checkpoint";
import { plain } from "../stack/values";

export interface Gap {
  /** The inputs that name the server. */
  properties: string[];
  instead: string;
}

/** Their providers detach from the old server, and only then attach to the new one. */
const gaps: Record<string, Gap> = {
  "aws:ec2/eip:Eip": { properties: ["instance", "networkInterface"], instead: "an aws.ec2.EipAssociation" },
  "hcloud:index/primaryIp:PrimaryIp": {
    properties: ["assigneeId"],
    instead: "an hcloud.FloatingIp with an hcloud.FloatingIpAssignment",
  },
  "linode:index/networkingIp:NetworkingIp": {
    properties: ["linodeId"],
    instead: "a linode.NodeBalancer with a linode.NodeBalancerNode",
  },
  "lab:index:StaticIp": { properties: ["serverId"], instead: "a lab.FloatingIp" },
};

export function gapOf(type: string): Gap | undefined {
  return own(gaps, type);
}

/** A replacement of these takes the traffic over while the old copy exists, so they need not be deleted first. */
export function canOverlap(type: string): boolean {
  return /:(EipAssociation|TargetGroupAttachment|LoadBalancerTarget|BalancerTarget|ReservedIpAssignment|FloatingIpAssociation)$/.test(
    type,
  );
}

const recordType = /(Record(Set)?s?|Rrset|DomainEntry)$|^digitalocean:.*:Domain$|^pulumi-nodejs:dynamic/i;

/** In seconds, by provider: the TTL of a record that states none. */
const usualTtls: Record<string, number> = { aws: 60, cloudflare: 300, digitalocean: 1800, linode: 86_400 };
const otherTtl = 3600;

function ttlsIn(value: Json): number[] {
  if (Array.isArray(value)) return value.flatMap(ttlsIn);
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, item]) =>
    /^ttl(Sec|Seconds)?$/i.test(key) && Number(item) > 0 ? Number(item) : ttlsIn(item),
  );
}

/** Whether a resource publishes a name. A type alone does not tell: "Record" also means other things. */
export function isDnsRecord(type: string, inputs: Record<string, Json>): boolean {
  if (!recordType.test(type)) return false;
  const isInZone = Object.keys(inputs).some((key) => /^(zone|managedZone|domain)(Id|Name)?$/.test(key));
  return isInZone || /Dns|:Domain$/.test(type) || ttlsIn(plain(inputs)).length > 0;
}

/** For how many seconds clients may cache what a resource says. `zones` are what it depends on, and may give its default. */
export function ttlOf({ type, inputs = {}, outputs = {} }: StoredResource, zones: StoredResource[]): number {
  if (!isDnsRecord(type, inputs)) return 0;
  const [provider = ""] = type.split(":");
  const stated = Math.max(0, ...ttlsIn(plain([inputs, outputs])));
  // To Cloudflare, 1 means "automatic".
  if (stated > (provider === "cloudflare" ? 1 : 0)) return stated;
  if (provider === "lab") return 0;
  const inherited = zones
    .filter((zone) => /:(Zone|Domain)$/.test(zone.type))
    .flatMap((zone) => ttlsIn(plain(zone.outputs ?? {})));
  return inherited[0] ?? own(usualTtls, provider) ?? otherTtl;
}
