// The promises, judged by what the cloud sees. Each check runs just before the event that could break it.

import type { Cloud, StepCall } from "../model/cloud";
import type { Act } from "../model/faults";
import { type Door, type Key, namesOf, type Properties, type Server, sameServers } from "../model/things";
import { mustBeOnlyCluster, mustFitBatch, mustHaveLeft, mustKeepMinimum } from "./fleets";
import { afterHolderStep, beforeHolderStep, mustBeDrained, mustBeUnmounted, mustHaveStopped } from "./holders";
import { mustBeNamed, mustLeaveWorking, mustLookBack } from "./losses";
import { followsNewServers, mustBeDropped, mustListBuild, mustListDelete, mustListPlain, mustListReader } from "./plan";
import { mustBePromoted, mustUseWhatExists } from "./promotion";
import { broken, Memory, type Run } from "./run";

const checks = ["verify", "health", "trial"];

export class Referee {
  readonly memory = new Memory();
  run!: Run;

  constructor(private readonly cloud: Cloud) {}

  hole(reader: string): never {
    broken("hole", `${reader} is given something that is no server`);
  }

  changed() {
    if (++this.run.changes > 2000) broken("converges", "the run is going in circles");
  }

  failed(act: Act, owner: string) {
    this.run.faults.push({ act, owner });
  }

  beforePlainChange(urn: string) {
    mustListPlain(this.run, urn);
  }

  beforeCreate(server: Server) {
    const { run } = this;
    mustListBuild(run, server);
    if (server.number === 0) {
      Object.assign(server, { provisioned: true, served: true });
      return;
    }
    if (run.command.verb !== "up") broken("rollback", `${run.command.verb} builds ${server.name}`);
    const namesakes = this.cloud.servers.filter(({ urn }) => urn === server.urn);
    const isMadeAnew = run.specOf(server)?.update === "inPlace" && run.namesakesOf(server).length > 0;
    if (namesakes.length > 0 && !isMadeAnew) broken("numbers", `${server.name} is built twice`);
    for (const used of server.uses) this.mustBeFit(used, server.name);
    const own = run.existing(server.role);
    const twin = own.find((other) => other.live && other.place === server.place && isAlike(other, server));
    if (
      twin?.healthy &&
      !twin.suspect &&
      !twin.condemned &&
      !twin.failedToStart &&
      !(run.command.cutOff && this.memory.updating.has(twin)) &&
      !this.memory.toReplace.has(twin) &&
      !followsNewServers(run, server.role)
    )
      broken("quiet", `${server.name} is built like ${twin.name}`);
    const junk = own.filter(
      (other) =>
        (!other.provisioned || (other.downInRun > 0 && !this.memory.cutShort.has(other.downInRun))) &&
        !other.verified &&
        !other.served &&
        !other.live &&
        other.bornInRun < this.cloud.run &&
        // One that was made anew for a live generation is that generation still.
        run.namesakesOf(other).length === 0,
    );
    if (
      junk.length > 0 &&
      run.command.as !== "retry" &&
      !isMadeAnew &&
      !run.command.keepFailed &&
      !run.hasFailed("retire", "leave", "delete", "detach", "read")
    )
      broken("tidy first", `${namesOf(junk)} is still there`);
    mustUseWhatExists(run, server);
    mustFitBatch(run, server);
    mustLookBack(run, server);
  }

  beforeUpdate(server: Server, uses: Server[]) {
    const { run } = this;
    if (run.specOf(server)?.update !== "inPlace") broken("whole", `${server.name} is changed in place`);
    mustListBuild(run, server);
    for (const used of uses) if (!server.uses.includes(used)) this.mustBeFit(used, server.name);
    mustKeepMinimum(run, server);
    mustBeDrained(run, server);
  }

  beforeDelete(server: Server) {
    const { run } = this;
    mustListDelete(run, server);
    // A `destroy` deletes the reader too, and nothing tells Pulumi to do that first if an earlier run lost the record of its move.
    // Nor does anything if a plain or removed server goes together with a reader that had it only through another.
    const goesToo = (each: Door) =>
      run.command.verb === "destroy"
        ? run.recovering.size > 0 || each.cutShortInRun
        : (server.number === 0 || server.condemned) && run.roleOf(each) === undefined;
    const door = run.doorsOn(server).find((each) => !goesToo(each));
    if (door) broken("in use", `${server.name} is deleted under ${door.name}`);
    const users = run.usersOf(server);
    if (users.length > 0) broken("in use", `${server.name} is deleted under ${namesOf(users)}`);
    const isHalfAdopted = server.adopted && !server.confirmed;
    const owesSteps = server.served && server.verified && !isHalfAdopted && run.specOf(server)?.hooks;
    if (owesSteps && !server.drained && !server.excused) broken("retire first", server.name);
    mustHaveLeft(run, server);
    mustHaveStopped(server);
    mustKeepMinimum(run, server);
    this.mustHaveSuccessor(server);
    mustBeNamed(run, server);
    mustLeaveWorking(run, server);
    run.deleted.push({ server, faultsBefore: run.faults.length });
  }

  beforeKeyDelete(key: Key, urn: string) {
    const users = this.run.existing().filter((server) => server.key === key.id);
    if (users.length > 0) broken("in use", `key v${key.version} is deleted under ${namesOf(users)}`);
    // The old copy of a key goes with the last generation that uses it, and the plan lists that generation.
    const newer = [...this.cloud.keys.values()].some(({ bornInRun }) => bornInRun > key.bornInRun);
    if (!newer) mustListPlain(this.run, urn);
  }

  beforePoint(door: Door, urn: string, targets: Server[], olds: Properties | undefined, news: Properties) {
    const { run, memory } = this;
    mustListReader(run, door, urn, targets);
    const setting = olds?.setting ?? door.settings.at(-1);
    // Nothing tells a reader that went with a lost server from one that the program has added.
    const isMadeAnew =
      !olds && targets.some(({ role }) => this.cloud.servers.some((other) => other.role === role && other.lost));
    const isUndone =
      run.recovering.size > 0 &&
      (door.settings.includes(news.setting) || memory.approved.has(`${door.name} ${news.setting}`));
    // A reader that is named for its server is new at each switch, so nothing tells it from one that an edit has added.
    if (
      run.command.verb !== "up" &&
      setting !== news.setting &&
      !urn.includes(" for server") &&
      !isUndone &&
      !isMadeAnew &&
      !run.isForeign(door)
    )
      broken("rollback", `it applies an edit to ${door.name}`);
    for (const server of targets.filter((other) => !door.servers.includes(other))) {
      if (!server.live && server.number > 0) run.switching.add(server.role);
      if (!server.exists && door.kind !== "Record") continue;
      // A record that was to leave a removed unit or member is put back as it was, with any lost server that it named.
      const isRemoved =
        !run.isDeclared(server.role) || run.specOf(server)?.members?.includes(server.member ?? "") === false;
      if (!server.exists && isRemoved && memory.settled.get(door)?.includes(server)) continue;
      // So is an address that a person had moved.
      if (door.movedByHandTo.has(server) && run.switching.has(server.role) && !server.live && !server.draining)
        continue;
      this.mustBeFit(server, door.name);
      if (server.number > 0) mustBePromoted(run, server, door.name);
      const spec = run.specOf(server);
      const active = memory.active.get(server.place);
      const isActive = active ? active.server === server && active.passed : server.adopted;
      const besideTrial = spec?.update === "canary" && server.activated;
      if (spec?.hooks && server.number > 0 && !isActive && !besideTrial && !run.isBlindTo(server))
        broken("activate first", server.name);
    }
    if (door.kind === "Volume" && door.servers.some((server) => door.madeBy.get(server)?.leaked)) run.metLeak = true;
  }

  beforeDetach(door: Door, urn: string) {
    mustListReader(this.run, door, urn, []);
    mustBeDropped(this.run, door, urn);
    mustBeUnmounted(this.run, door, urn);
  }

  moved(door: Door, servers: Server[]) {
    const { run } = this;
    this.changed();

    const left = run.left.get(door) ?? [];
    for (const server of servers) {
      server.served = true;
      if (left.includes(server) && !door.servers.includes(server)) run.returned.add(server.role);
    }
    if (servers.length > 0)
      run.left.set(door, [...left, ...door.servers.filter((server) => !servers.includes(server))]);
  }

  beforeStep(call: StepCall, server: Server | undefined, reached: Server | "stranger" | undefined) {
    const { run } = this;
    const { phase, role, peers = [] } = call;
    if (++run.steps > 2000) broken("converges", "the run is going in circles");
    if (phase === "confirm") this.mustHaveMoved(role);
    if (!server) return;
    // A check is one way to find out that a server has gone or moved. Once its provider has said so, none is needed.
    const isExcused = phase === "leave" || (checks.includes(phase) && server.readInRun === 0) || run.isBlindTo(server);
    if (!server.exists && !isExcused) broken("lost", `${server.name} is sent a ${phase} step`);
    if (reached && reached !== server && !isExcused)
      broken("stranger", `the ${phase} step of ${server.name} reaches one`);
    if (server.number === 0) Object.assign(server, { number: call.number, adopted: true });
    if (phase === "provision") {
      const isRetried = run.command.as === "retry" && !server.checked;
      if (server.provisionRuns++ > 0 && !isRetried && run.specOf(server)?.update !== "inPlace")
        broken("provision once", server.name);
      server.unsettled = server.verified;
    }
    if (phase === "verify") server.checked = true;
    beforeHolderStep(run, phase, server);
    if (phase === "activate") this.memory.active.set(server.place, { server, passed: false });
    if (call.hurried) broken("slow check", `${server.name} is given less time than its step allows`);
    // A member that does not answer makes room in its cluster for the successor that is about to join.
    const makesRoom = phase === "leave" && server.live && server.suspect;
    if (phase === "retire") mustLeaveWorking(run, server);
    if (phase === "retire" || (phase === "leave" && !makesRoom))
      this.mustBeUnused(server, phase === "retire" ? "retires" : "leaves");
    if (phase === "retire") server.draining = true;
    // One that was found dead is deleted even if its retire steps fail.
    if (phase === "retire" && server.suspect) server.drained = true;
    if (phase === "join" || phase === "bootstrap") {
      if (!server.provisioned) broken("gated", `${server.name} joins before it is provisioned`);
      server.inCluster = true;
    }
    if (phase === "bootstrap") mustBeOnlyCluster(run, server, peers);
  }

  afterStep({ phase, role }: StepCall, server: Server | undefined, passed: boolean) {
    if (!checks.includes(phase)) this.changed();
    if (!passed) this.failed(phase, role);
    if (phase === "confirm" && passed) this.confirm(role);
    if (phase === "confirm") for (const each of this.run.existing(role)) this.run.proven.delete(each);
    if (!server) return;
    for (const seen of checks.includes(phase) ? [this.run.passed, this.run.proven] : [])
      passed ? seen.add(server) : seen.delete(server);
    if (!passed && checks.includes(phase)) Object.assign(server, { suspect: true, downInRun: this.cloud.run });
    if (!passed && phase === "takeOver") server.failedToStart = true;
    if (!passed) return;
    afterHolderStep(phase, server);
    if (phase === "provision") server.provisioned = true;
    if (phase === "verify") Object.assign(server, { verified: true, unsettled: false });
    if (phase === "retire") server.drained = true;
    if (phase === "leave") server.inCluster = false;
    if (phase === "activate") {
      server.activated = true;
      this.memory.active.set(server.place, { server, passed });
    }
  }

  private doorsOf(role: string) {
    return [...this.cloud.doors.values()].filter(
      (door) => this.run.roleOf(door) === role && !this.run.isForgotten(door),
    );
  }

  /** A confirm step must see the new servers alone: every door agrees, and none still has an old server. */
  private mustHaveMoved(role: string) {
    const { run } = this;
    const doors = this.doorsOf(role).filter(
      (door) => !door.drifted && !door.servers.some((server) => door.madeBy.get(server)?.leaked),
    );
    const on = (door: Door) => door.servers.filter((server) => server.exists && !run.isDropped(door, server));
    for (const door of doors) {
      const servers = on(door);
      const doubled = new Set(servers.map(({ place }) => place)).size < servers.length;
      const isOff = servers.some((server) => server.role !== role) || !sameServers(servers, on(doors[0] as Door));
      if (isOff || (doubled && run.specOf({ role })?.update !== "canary"))
        broken("moved first", `${role} is confirmed while ${door.name} has ${namesOf(servers)}`);
    }
  }

  private confirm(role: string) {
    const doors = this.doorsOf(role).filter(({ drifted }) => !drifted);
    for (const server of this.run.existing(role)) {
      if (server.verified && doors.every(({ servers }) => servers.includes(server))) server.confirmed = true;
    }
  }

  private mustBeFit(server: Server, reader: string) {
    if (server.number === 0) return;
    // A new reader of the live server is an ordinary create, and Pulumi does not look first either.
    const isUnread = server.live && server.readInRun === 0 && !this.run.switching.has(server.role);
    if (!server.exists && !isUnread && !this.run.isBlindTo(server)) broken("lost", `${reader} moves to ${server.name}`);
    if (!server.provisioned || !(server.verified || server.adopted))
      broken("gated", `${reader} sees ${server.name}, which is not verified`);
    if (server.draining && !server.condemned) broken("gated", `${reader} moves to ${server.name}, which has retired`);
    if (server.rolledBack) broken("rollback", `${reader} returns to ${server.name}`);
  }

  private mustBeUnused(server: Server, verb: string) {
    const { run } = this;
    const door = run.doorsOn(server).find((each) => !run.isDropped(each, server));
    if (door && !server.condemned) broken("in use", `${server.name} ${verb} under ${door.name}`);
    const users = run.usersOf(server).filter((user) => user.live && !user.condemned);
    if (users.length > 0) broken("in use", `${server.name} ${verb} under ${namesOf(users)}`);
    mustKeepMinimum(run, server);
  }

  /** The last server that works stays: one that was live does not go while its successor is lost. */
  private mustHaveSuccessor(server: Server) {
    if (!server.wasLive || server.condemned || server.draining || server.rolledBack || !server.healthy) return;
    const successor = this.run.liveOf(server.role).find(({ place }) => place === server.place);
    const isDropped = this.run.specOf(server)?.members?.includes(server.member ?? "") === false;
    if (
      successor?.lost &&
      !isDropped &&
      !this.run.existing(server.role).some((other) => other !== server && other.verified)
    )
      broken("in use", `${server.name} is deleted, and ${successor.name} is lost`);
  }
}

function isAlike(a: Server, b: Server) {
  return a.release === b.release && a.key === b.key && sameServers(a.uses, b.uses);
}
