// A user's program, as plain data. The simulation and the real Pulumi CLI each have an interpreter for it.

export interface UnitSpec {
  /** What the cloud knows the unit by. It stays the same when the unit is renamed. */
  role: string;
  name: string;
  /** The other name that it may have had. */
  alias?: string | undefined;
  release: number;
  /** A fleet's keys. */
  members?: string[] | undefined;
  update: "replace" | "deleteFirst" | "inPlace" | "canary";
  batch: number;
  /** The share at which a canary waits for a person. */
  waitAt?: number | undefined;
  /** The role of the unit whose servers its own are built on. */
  reads?: string | undefined;
  /** The fields under which `build` returns the server's ID. The program reads the last. */
  fields: string[];
  /** It has activate and retire steps. */
  hooks: boolean;
  /** It has handOver and takeOver steps. */
  handsOver: boolean;
  /** Its servers are made with the program's key. */
  keyed: boolean;
  keepPrevious: number;
  onFailure: "rollback" | "stop";
  minHealthy?: number | undefined;
  cluster: boolean;
  heal: boolean;
  /** Its servers are of a type that plainly keeps data. */
  store: boolean;
  scratch: boolean;
  /** Each check of a server takes `slowCheck`. */
  slow: boolean;
  adopt: boolean;
  readsCandidates: boolean;
}

/**
 * - `Address` is updated in place.
 * - `Association` is replaced. It takes the door over, and its server gives up its own address.
 * - `Attachment` is replaced. Deleting a copy detaches that copy's server, whoever attached it last.
 * - `Volume` is replaced, and the old copy is deleted first.
 * - `Record` is updated in place. It takes any target, and its provider cannot read from the cloud.
 * - `Elastic` is updated in place, by detaching and then attaching.
 */
export const readerKinds = ["Address", "Association", "Attachment", "Volume", "Record", "Elastic"] as const;

export type ReaderKind = (typeof readerKinds)[number];

export interface ReaderSpec {
  /** The place in the cloud where traffic comes in: an address, a balancer, a volume or a DNS name. */
  door: string;
  name: string;
  alias?: string | undefined;
  kind: ReaderKind;
  /** The role of a unit or a plain server, or the door of another reader. */
  source: string;
  /** It is declared in an `apply`, once for each server, and named for the server or for its member. */
  each?: "server" | "member" | undefined;
  /** With `each`: it holds its server's address, and not its ID. Only scenarios use this, since addresses drift. */
  byAddress?: boolean | undefined;
  /** With `Volume`: its type says that it attaches a volume, and its server mounts that when it takes over. */
  mounted?: boolean | undefined;
  /** A setting that has nothing to do with the source. A change replaces a volume, and updates the other kinds. */
  setting: number;
  /** In seconds. It makes a `Record` one that clients cache. Only scenarios use this. */
  ttl?: number | undefined;
}

export interface Program {
  /** A plain resource that a new version replaces. */
  key?: { name: string; alias?: string | undefined; version: number } | undefined;
  /** Servers outside any unit. */
  plain: { role: string; name: string }[];
  units: UnitSpec[];
  readers: ReaderSpec[];
}

/** How long a slow check takes, and how long its step allows. */
export const slowCheck = 40_000;
export const checkTimeout = 60_000;

/** Whether the unit's servers each hold data of their own. */
export function keepsData({ update, store, scratch }: UnitSpec) {
  return (update === "inPlace" || store) && !scratch;
}

export function unit(role: string, options: Partial<UnitSpec> = {}): UnitSpec {
  return {
    role,
    name: role,
    alias: undefined,
    release: 1,
    members: undefined,
    update: "replace",
    batch: 1,
    reads: undefined,
    fields: ["id"],
    hooks: true,
    handsOver: false,
    keyed: false,
    keepPrevious: 0,
    onFailure: "rollback",
    minHealthy: undefined,
    cluster: false,
    heal: false,
    store: false,
    scratch: false,
    slow: false,
    adopt: false,
    readsCandidates: false,
    ...options,
  };
}

export function reader(door: string, source: string, options: Partial<ReaderSpec> = {}): ReaderSpec {
  return { door, name: door, alias: undefined, kind: "Address", source, each: undefined, setting: 1, ...options };
}

/** The last part of a reader's type. Only a mounted volume has one that changeover knows. */
export function typeOfReader({ kind, mounted }: Pick<ReaderSpec, "kind" | "mounted">) {
  return kind !== "Volume" ? kind : mounted ? "VolumeAttachment" : "Lease";
}

export function unitIn({ units }: Program, role: string | undefined) {
  return units.find((spec) => spec.role === role);
}

/** The role of the unit or plain server that a reader follows, directly or through other readers. */
export function originOf(program: Program, { source }: ReaderSpec): string {
  const above = program.readers.find(({ door }) => door === source);
  return above ? originOf(program, above) : source;
}

export function withUnit(program: Program, role: string, changes: Partial<UnitSpec>): Program {
  return { ...program, units: program.units.map((spec) => (spec.role === role ? { ...spec, ...changes } : spec)) };
}

export function withReader(program: Program, door: string, changes: Partial<ReaderSpec>): Program {
  return { ...program, readers: program.readers.map((spec) => (spec.door === door ? { ...spec, ...changes } : spec)) };
}

function differences(spec: object, usual: object) {
  return Object.entries(spec)
    .filter(([key, value]) => String(value) !== String(usual[key]))
    .map(([key, value]) => ` ${key}=${value}`)
    .join("");
}

export function describe({ key, plain, units, readers }: Program) {
  const parts = [
    ...(key ? [`key "${key.name}" v${key.version}`] : []),
    ...plain.map(({ role }) => `plain ${role}`),
    ...units.map(
      (spec) => `${spec.role} v${spec.release}${differences(spec, unit(spec.role, { release: spec.release }))}`,
    ),
    ...readers.map((spec) => `${spec.door} on ${spec.source}${differences(spec, reader(spec.door, spec.source))}`),
  ];
  return parts.join("; ") || "empty";
}
