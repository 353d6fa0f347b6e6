export type Properties = Record<string, unknown>;
export type Operation = "create" | "update" | "delete";

/** A Droplet is a "Server" here, and a ReservedIp a "FloatingIp". */
export type ResourceType =
  | "Server"
  | "Snapshot"
  | "SshKey"
  | "FloatingIp"
  | "FloatingIpAssociation"
  | "DnsRecord"
  | "SecurityGroup"
  | "Rule"
  | "Volume"
  | "VolumeAttachment"
  | "LoadBalancer"
  | "BalancerTarget"
  | "Thing";

/** A floating address changing hands. `from` and `to` are servers' names; a missing one means "unassigned". */
export interface Move {
  address: string;
  from?: string;
  to?: string;
  time: number;
}

/** One call that asked the cloud to change something. Times are as `Date.now()` gives them. */
export interface Call {
  op: Operation;
  type: ResourceType;
  /** The resource's `name` input, or else its name in the program. */
  name: string;
  urn: string;
  /** Missing for a create that has had no effect. */
  id?: string;
  inputs: Properties;
  time: number;
  ended?: number;
  /** "abandoned": the caller died while a fault held the call. */
  outcome: "pending" | "ok" | "failed" | "abandoned";
  /** Whether it had its effect, which a call that failed or was abandoned afterwards has had. */
  applied: boolean;
  error?: string;
  moves: Move[];
  /** The volumes that it took from a running server which had them mounted or open, as "data from web-1". */
  pulled?: string[];
}

export interface Match {
  op?: Operation;
  type?: ResourceType;
  name?: string | RegExp;
  where?: (call: Call) => boolean;
}

export function matches(call: Call, { op = call.op, type = call.type, name = call.name, where }: Match): boolean {
  const named = typeof name === "string" ? name === call.name : call.name.search(name) >= 0;
  return op === call.op && type === call.type && named && (where?.(call) ?? true);
}
