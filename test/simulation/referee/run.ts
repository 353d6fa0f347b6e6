// What the referee knows of one run: what the user asked for, what the run has said, and what the cloud has seen.
import type { Plan } from "../../../src/run/events";
import type { Cloud } from "../model/cloud";
import type { Act } from "../model/faults";
import type { Command } from "../model/history";
import { originOf, type Program, type UnitSpec, unitIn } from "../model/program";
import type { Door, Server } from "../model/things";

export class BrokenPromise extends Error {}

export function broken(promise: string, detail: string): never {
  throw new BrokenPromise(`${promise}: ${detail}`);
}

/** What the referee carries from run to run. */
export class Memory {
  /** By every name that a unit has had. */
  readonly roles = new Map<string, string>();
  /** By role: the unit as it was last written. */
  readonly specs = new Map<string, UnitSpec>();
  /** By place: the server whose activate steps started last, and whether they passed. */
  readonly active = new Map<string, { server: Server; passed: boolean }>();
  /** Where each door was when it was last in no switch. */
  readonly settled = new Map<Door, Server[]>();

  /** The roles in which a switch was left open. */
  open = new Set<string>();
  /** The servers that `status` last called updating. */
  readonly updating = new Set<Server>();
  /** The roles whose `build` has returned other fields at some time. */
  readonly reshaped = new Set<string>();
  /** The servers that `replace` has named. A run that is cut short leaves them to the next. */
  readonly toReplace = new Set<Server>();
  /** Each door and setting that an `up` has set out to apply. */
  readonly approved = new Set<string>();
  /** The runs that were killed or interrupted, or whose update a failed call ended, and so may not have stored what failed in them. */
  readonly cutShort = new Set<number>();
  /** By URN: how many leaks `status` has named. */
  leaks = new Map<string, number>();
  now = 0;
}

export class Run {
  readonly plans: Plan[] = [];
  readonly warnings: string[] = [];
  /** `owner` is a role, a door, or "key". */
  readonly faults: { act: Act; owner: string }[] = [];
  /** Calls and steps that change something. */
  changes = 0;
  steps = 0;
  readonly deleted: { server: Server; faultsBefore: number }[] = [];
  /** The servers that have been live at some time in this run. */
  readonly lived = new Set<Server>();
  /** The roles whose readers the run has tried to move, or that an earlier run left in a switch. */
  readonly switching: Set<string>;
  readonly recovering: Set<string>;
  /** The roles whose live servers are no longer those that the run began with. */
  readonly advanced = new Set<string>();
  /** The roles to one of whose servers a door has returned. */
  readonly returned = new Set<string>();
  readonly left = new Map<Door, Server[]>();
  /** The servers whose last check in this run passed, and those of them that passed it after their unit's last switch. */
  readonly passed = new Set<Server>();
  readonly proven = new Set<Server>();
  /** A create failed because of something that a kill had leaked. */
  metLeak = false;
  readonly hadDrift: boolean;

  constructor(
    readonly cloud: Cloud,
    readonly memory: Memory,
    readonly program: Program,
    readonly command: Command,
    readonly skipped: Server[],
  ) {
    this.switching = new Set(memory.open);
    this.recovering = memory.open;
    this.hadDrift = this.hasDrift();
    for (const server of cloud.servers) {
      if (server.live) this.lived.add(server);
      if (memory.roles.get(command.replace ?? "") === server.role) memory.toReplace.add(server);
    }
  }

  specOf({ role }: { role: string }) {
    return this.memory.specs.get(role);
  }

  /** The person has said that this run may delete it. */
  names(server: Server) {
    const { verb, deleteData, replace = "" } = this.command;
    return verb === "destroy" || deleteData === true || this.memory.roles.get(replace) === server.role;
  }

  isDeclared(role: string) {
    return unitIn(this.program, role) !== undefined;
  }

  hasFailed(...acts: Act[]) {
    return this.faults.some(({ act }) => acts.includes(act));
  }

  /** The run has to go back to it, and the cloud would not say what has become of it. */
  isBlindTo(server: Server) {
    return (
      server.live &&
      server.readInRun === 0 &&
      this.faults.some(({ act, owner }) => act === "read" && owner === server.role)
    );
  }

  /** The servers that the stack knows of, and that the cloud has. */
  existing(role?: string) {
    return this.cloud.servers.filter(
      (server) => server.exists && !server.leaked && (role ?? server.role) === server.role,
    );
  }

  /** The servers that were lost, and whose generation it has. */
  namesakesOf({ name }: Server) {
    return this.cloud.servers.filter((other) => other.lost && other.name === name);
  }

  liveOf(role: string) {
    return this.cloud.servers.filter((server) => server.live && server.role === role);
  }

  usersOf(server: Server) {
    return this.cloud.servers.filter((other) => other.exists && !other.leaked && other.uses.includes(server));
  }

  /** The role that a door should follow. Only `up` applies the program's edits. */
  roleOf(door: Door) {
    if (this.command.verb !== "up") return (this.memory.settled.get(door)?.[0] ?? door.servers[0])?.role;
    const spec = this.program.readers.find((other) => other.door === door.name);
    return spec && originOf(this.program, spec);
  }

  /** An `apply` no longer declares the reader that holds this server here. No preview can tell that from a move. */
  isDropped(door: Door, server: Server) {
    if (this.command.verb !== "up") return false;
    // A fleet that is renamed when none of its members is live starts afresh, as another unit.
    const { name } = this.specOf(server) ?? {};
    const tail = server.name.slice(server.role.length);
    const going = ({ cleanup, units }: Plan) => [
      ...cleanup.flatMap(({ generation }) => (generation.endsWith(tail) ? generation.slice(0, -tail.length) : [])),
      ...units.filter(({ action, from }) => action === "remove" && from === server.number).map(({ unit }) => unit),
    ];
    const isOrphan =
      server === this.existing(server.role).find((other) => other.name === server.name) &&
      server.bornInRun < this.cloud.run &&
      this.plans.flatMap(going).some((unit) => unit !== name && this.memory.roles.get(unit) === server.role);
    return (
      (this.roleOf(door) !== server.role || isOrphan) && door.madeBy.get(server)?.urn.includes(" for server") === true
    );
  }

  /** The program has dropped or moved a reader that was declared for each server, or that has drifted. A rollback cannot know what to declare. */
  isUndeclared(door: Door) {
    const wasPerServer = [...door.madeBy.values()].some(({ urn }) => urn.includes(" for server"));
    return (
      (wasPerServer || door.drifted) &&
      !this.program.readers.some(
        (spec) => spec.door === door.name && originOf(this.program, spec) === this.roleOf(door),
      )
    );
  }

  /** A door's servers, without those that only a leak holds there. */
  serversOn(door: Door) {
    return door.servers.filter((server) => !door.madeBy.get(server)?.leaked);
  }

  /**
   * No client can know where this door is. Its provider cannot read, a kill lost the record of its last change, and a
   * whole run has passed since, whose refresh cleared the pending operation. A lost delete is unknown at once, and so
   * is a write that cannot be repeated, because it was part of no switch, or named a server that has since been lost or left the program.
   */
  isForgotten({ kind, deleteIsLost, cutShortInRun, servers }: Door) {
    if (kind !== "Record") return false;
    const isUnrepeatable = servers.some(
      ({ lost, role }) => lost || !this.recovering.has(role) || !this.isDeclared(role),
    );
    return deleteIsLost || (cutShortInRun !== undefined && (isUnrepeatable || cutShortInRun < this.cloud.run - 1));
  }

  /** An association was made by hand, in place of the stack's own, and this run is not one that makes that anew. */
  isForeign(door: Door) {
    return (
      door.kind === "Association" && door.drifted && (this.command.verb !== "up" || this.roleOf(door) === undefined)
    );
  }

  doorsOn(server: Server) {
    return [...this.cloud.doors.values()].filter(
      (door) =>
        door.servers.includes(server) &&
        !door.madeBy.get(server)?.leaked &&
        !this.isForgotten(door) &&
        !this.isForeign(door),
    );
  }

  /** A server is dead or lost, or a door is not where the stack put it. */
  hasDrift(roles?: Set<string>) {
    const isOwn = (role: string | undefined) => !roles || roles.has(role ?? "");
    return (
      this.cloud.servers.some((server) => isOwn(server.role) && ((server.dead && server.exists) || server.lost)) ||
      [...this.cloud.doors.values()].some((door) => door.drifted && isOwn(this.roleOf(door)))
    );
  }
}
