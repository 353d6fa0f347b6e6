// What outlives a run: the cloud, and the checkpoint that describes it.
import type { Birth, Ledger, Seal } from "../../src/core/records";
import { currentUnit, emptyLedger, idOf, slotOf, stateFrom } from "../../src/core/state";
import type { Spec } from "./program";

/** A generation's resources, with what has really happened to them. The core sees `birth`, `seal` and `uses` alone. */
export class Server {
  birth: Birth | undefined;
  seal: Seal | undefined;
  uses: Server[] = [];

  exists = false;
  dead = false;
  /** It has been dead, or failed a health check. */
  suspect = false;
  release = 0;
  provisioned = false;
  provisionRuns = 0;
  verified = false;
  /** Changed in place, and not verified since. */
  unsettled = false;
  /** Its activate steps have passed since a gate last opened without it. */
  activated = false;
  served = false;
  /** A retire step has started. */
  draining = false;
  drained = false;
  /** A join or bootstrap was attempted, and no leave has succeeded. */
  inCluster = false;
  /** Its cluster never went live, and another was bootstrapped. */
  abandoned = false;
  /** The user asked for it to go while readers were on it: by `destroy`, or by removing its unit. */
  condemned = false;
  rolledBack = false;

  constructor(
    readonly role: string,
    readonly member: string | undefined,
    readonly bornInRun: number,
  ) {}

  get place() {
    return slotOf(this.role, this.member);
  }

  get healthy() {
    return this.exists && this.verified && !this.dead && !this.unsettled;
  }
}

export interface Target {
  servers: Server[];
  percent?: number | undefined;
}

export interface Reader {
  role: string;
  kind: Spec["readers"][number];
  cloud: Target;
  stored: Target;
  pending: boolean;
}

export function sameServers(a: Server[], b: Server[]) {
  return a.length === b.length && a.every((server) => b.includes(server));
}

export function sameTarget(a: Target, b: Target) {
  return a.percent === b.percent && sameServers(a.servers, b.servers);
}

export class Stack {
  ledger: Ledger = emptyLedger();
  servers: Server[] = [];
  readers: Reader[] = [];
  /** A server's update or delete is recorded as pending. */
  pending = false;
  /** By place: the server whose activate steps started last, and whether they passed. */
  readonly active = new Map<string, { server: Server; passed: boolean }>();
  /** Every generation born since the ledger was last deleted. */
  readonly born = new Set<string>();

  slotOf({ birth, role }: Server, ledger = this.ledger) {
    return birth ? slotOf(currentUnit(ledger, birth), birth.member) : role;
  }

  idOf(server: Server, ledger = this.ledger) {
    return idOf(this.slotOf(server, ledger), server.birth?.number ?? 0);
  }

  names(servers: Server[]) {
    return servers.map((server) => this.idOf(server)).join(", ") || "nothing";
  }

  find(id: string, ledger = this.ledger) {
    return this.servers.find((server) => server.birth && this.idOf(server, ledger) === id);
  }

  /** A server from before the stack had units. */
  unowned(role: string) {
    return this.servers.find((server) => server.role === role && server.exists && !server.birth);
  }

  marksOf(server: Server) {
    return this.ledger.slots[this.slotOf(server)]?.marks[server.birth?.number ?? 0] ?? {};
  }

  isLive(server: Server) {
    return server.birth !== undefined && this.ledger.slots[this.slotOf(server)]?.live === server.birth.number;
  }

  liveOf({ name }: Spec) {
    return this.servers.filter(
      (server) => this.isLive(server) && this.ledger.slots[this.slotOf(server)]?.unit === name,
    );
  }

  usersOf(server: Server) {
    return this.servers.filter((other) => other.exists && other.uses.includes(server));
  }

  read() {
    const generations = this.servers.flatMap((server) => {
      const { birth, seal, uses } = server;
      if (!birth) return [];
      const used = uses.filter((other) => this.servers.includes(other)).map((other) => this.idOf(other));
      return [{ id: this.idOf(server), slot: this.slotOf(server), number: birth.number, birth, seal, uses: used }];
    });
    return stateFrom(this.ledger, generations, this.pending || this.readers.some(({ pending }) => pending));
  }
}
