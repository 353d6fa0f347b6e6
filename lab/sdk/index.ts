/** The lab's resources, for Pulumi programs. A lab project imports this as `@changeover/lab`. */
import { readFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";

type Args<T> = {
  [Key in keyof T]: pulumi.Input<T[Key] extends (infer Item)[] | undefined ? pulumi.Input<Item>[] : T[Key]>;
};
type Instance<T> = pulumi.CustomResource & { readonly [Key in keyof T]-?: pulumi.Output<T[Key]> };

export interface ResourceClass<Inputs, Outputs> {
  new (name: string, args?: Args<Inputs>, opts?: pulumi.CustomResourceOptions): Instance<Inputs & Outputs>;
  /** Reads a resource that the stack does not manage. */
  get(name: string, id: pulumi.Input<string>, opts?: pulumi.CustomResourceOptions): Instance<Inputs & Outputs>;
}

function define<Inputs, Outputs = unknown>(
  type: string,
  properties: (keyof (Inputs & Outputs))[],
  additionalSecretOutputs: string[] = [],
): ResourceClass<Inputs, Outputs> {
  const blank = Object.fromEntries(properties.map((property) => [property, undefined]));
  class LabResource extends pulumi.CustomResource {
    constructor(name: string, args: pulumi.Inputs = {}, opts: pulumi.CustomResourceOptions = {}) {
      super(`lab:index:${type}`, name, { ...blank, ...args }, pulumi.mergeOptions({ additionalSecretOutputs }, opts));
    }

    static get(name: string, id: pulumi.Input<string>, opts?: pulumi.CustomResourceOptions): LabResource {
      return new LabResource(name, {}, { ...opts, id });
    }
  }
  return LabResource as unknown as ResourceClass<Inputs, Outputs>;
}

export class Provider extends pulumi.ProviderResource {
  constructor(name: string, args: pulumi.Inputs = {}, opts?: pulumi.ResourceOptions) {
    super("lab", name, args, opts);
  }
}

/** The key pair of the cloud that the program is deploying to. */
export function keyPair(): { publicKey: string; privateKey: pulumi.Output<string> } {
  const { LAB_PUBLIC_KEY: publicKey, LAB_PRIVATE_KEY_PATH: path } = process.env;
  if (!publicKey || !path) throw new Error("keyPair() needs the environment of a lab cloud");
  return { publicKey, privateKey: pulumi.secret(readFileSync(path, "utf8")) };
}

export const Server = define<
  {
    name?: string;
    image?: string;
    size?: string;
    /** Ids or fingerprints of SshKeys, or public keys. */
    sshKeys?: string[];
    userData?: string;
    tags?: string[];
    securityGroupIds?: string[];
    volumeIds?: string[];
    bare?: boolean;
    bootDelayMs?: number;
  },
  { name: string; address: string; hostKey: string }
>("Server", [
  "name",
  "image",
  "size",
  "sshKeys",
  "userData",
  "tags",
  "securityGroupIds",
  "volumeIds",
  "bare",
  "bootDelayMs",
  "address",
  "hostKey",
]);

export const SshKey = define<{ name?: string; publicKey: string }, { name: string; fingerprint: string }>("SshKey", [
  "name",
  "publicKey",
  "fingerprint",
]);

export const FloatingIp = define<{ name?: string; serverId?: string }, { address: string }>("FloatingIp", [
  "name",
  "serverId",
  "address",
]);

export const FloatingIpAssociation = define<{ floatingIpId: string; serverId: string }>("FloatingIpAssociation", [
  "floatingIpId",
  "serverId",
]);

export const StaticIp = define<{ name?: string; serverId?: string; gapMs?: number }, { address: string }>("StaticIp", [
  "name",
  "serverId",
  "gapMs",
  "address",
]);

export const DnsRecord = define<{ name: string; value: string; ttl?: number }>("DnsRecord", ["name", "value", "ttl"]);

export const SecurityGroup = define<{ name?: string; description?: string }, { name: string }>("SecurityGroup", [
  "name",
  "description",
]);

export const Rule = define<{ securityGroupId: string; port: number; source?: string }>("Rule", [
  "securityGroupId",
  "port",
  "source",
]);

export const Volume = define<{ name?: string; serverId?: string }, { name: string; path: string }>("Volume", [
  "name",
  "serverId",
  "path",
]);

export const VolumeAttachment = define<{ volumeId: string; serverId: string }>("VolumeAttachment", [
  "volumeId",
  "serverId",
]);

export interface Backend {
  address: pulumi.Input<string>;
  port?: pulumi.Input<number>;
  weight?: pulumi.Input<number>;
}

export const LoadBalancer = define<{ name?: string; port?: number; backends?: Backend[] }, { address: string }>(
  "LoadBalancer",
  ["name", "port", "backends", "address"],
);

export const BalancerTarget = define<{ loadBalancerId: string; serverId: string }>("BalancerTarget", [
  "loadBalancerId",
  "serverId",
]);

export const Thing = define<
  {
    name?: string;
    key?: string;
    value?: unknown;
    deleteBeforeReplace?: boolean;
    rewrite?: boolean;
    restless?: boolean;
    module?: boolean;
  },
  { secret: string; revision: number }
>(
  "Thing",
  ["name", "key", "value", "deleteBeforeReplace", "rewrite", "restless", "module", "secret", "revision"],
  ["secret"],
);
