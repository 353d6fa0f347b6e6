// What the cloud holds, with what has really happened to each thing.
import type { ReaderKind } from "./program";

export type Properties = Record<string, unknown>;

interface Made {
  id: string;
  urn: string;
  bornInRun: number;
  /** A kill lost the record of its create, and `status` has named it as a leak. */
  leaked: boolean;
}

export interface Key extends Made {
  version: number;
}

export class Server implements Made {
  leaked = false;
  release = 0;
  key: string | undefined = undefined;
  uses: Server[] = [];
  address = "";
  exists = true;
  /** It was deleted in the console. */
  lost = false;
  dead = false;
  /** The last run in which its provider was asked about it, since it was lost or got another address. */
  readInRun = 0;
  /** It has been dead, or has failed a check. */
  suspect = false;
  /** The last run in which it failed a check. */
  downInRun = 0;
  /** The last run that it died in the middle of. */
  diedInRun = 0;
  adopted = false;
  provisionRuns = 0;
  provisioned = false;
  /** A verify step has started, so the stack knows that it is provisioned. */
  checked = false;
  verified = false;
  /** It was changed in place, and has not been verified since. */
  unsettled = false;
  /** Its activate steps have passed once. */
  activated = false;
  /** Its takeOver step has started, and no handOver step has passed since. */
  holds = false;
  /** Its takeOver step has passed, and no handOver step has started since. */
  works = false;
  failedToStart = false;
  /** A person has stopped it, and no takeOver step has passed since. */
  poweredOff = false;
  /** `status` has said that it waits for a person, and no command has promoted it. */
  waits = false;
  served = false;
  confirmed = false;
  /** A run, or `status` after a kill, has called it live, and has called none of its successors so. */
  live = false;
  wasLive = false;
  /** When a run first called its successor live. */
  supersededAt: number | undefined = undefined;
  /** A retire step has started. */
  draining = false;
  drained = false;
  /** It has been given to `--skip-retire`. */
  excused = false;
  /** A join or bootstrap was tried, and no leave has passed. */
  inCluster = false;
  /** Its cluster never went live, and another was bootstrapped. */
  abandoned = false;
  /** The user asked for it to go while readers were on it: by `destroy`, or by removing its unit. */
  condemned = false;
  rolledBack = false;
  readonly place: string;

  constructor(
    readonly id: string,
    readonly urn: string,
    readonly bornInRun: number,
    readonly role: string,
    readonly member: string | undefined,
    /** The number of its generation. A plain server has 0. */
    public number: number,
  ) {
    this.place = member === undefined ? role : `${role}[${member}]`;
  }

  get name() {
    return `${this.place} ${this.number}`;
  }

  get healthy() {
    return this.exists && this.verified && !this.dead && !this.unsettled;
  }
}

/** One copy of a reader. */
export interface Link extends Made {
  door: Door;
  inputs: Properties;
}

export class Door {
  servers: Server[] = [];
  /** The copy that has the door, where only one can. */
  holder: Link | undefined = undefined;
  /** By server: the copy that put it there. */
  readonly madeBy = new Map<Server, Link>();
  /** It was moved by hand or has lost a server, and no call has changed it since. */
  drifted = false;
  readonly movedByHandTo = new Set<Server>();
  /** A read has found it on no server, so going back may leave it so again. */
  wasUnassigned = false;
  readInRun = 0;
  /** The run that changed it last, if that run was killed. */
  cutShortInRun: number | undefined = undefined;
  /** A kill lost the record of its delete, and no call has changed it since. */
  deleteIsLost = false;
  changedInRun = 0;
  /** Every setting that it has been given, in order. */
  readonly settings: unknown[] = [];

  constructor(
    readonly name: string,
    readonly kind: ReaderKind,
  ) {}
}

export function sameServers(a: Server[], b: Server[]) {
  return a.length === b.length && a.every((server) => b.includes(server));
}

export function namesOf(servers: Server[]) {
  return servers.map(({ name }) => name).join(", ") || "nothing";
}
