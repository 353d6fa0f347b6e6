// The promises, judged by what the cloud sees. Each check runs just before the event that could break it.
import type { Ending } from "../../src/core/converge";
import type { BuildOrder, Failure, Pass } from "../../src/core/pass";
import type { Spec } from "./program";
import { type Reader, type Server, type Stack, sameServers, sameTarget, type Target } from "./stack";
import type { FakeWorld } from "./world";

export class BrokenPromise extends Error {}

export function broken(promise: string, detail: string): never {
  throw new BrokenPromise(`${promise}: ${detail}`);
}

export class Referee {
  private readonly stack: Stack;
  private pass: Pass | undefined;
  private liveBefore: Server[] = [];
  private readonly wasLive = new Set<Server>();
  private readonly down = new Set<Server>();

  constructor(private readonly world: FakeWorld) {
    this.stack = world.sim.stack;
  }

  passStarts(pass: Pass, count: number) {
    const { stack } = this;
    if (count > 100) broken("converges", "the run is going in circles");
    this.pass = pass;
    this.liveBefore = stack.servers.filter((server) => stack.isLive(server));
    for (const server of this.liveBefore) this.wasLive.add(server);
    for (const server of stack.servers) {
      const unit = pass.ledger.slots[stack.slotOf(server, pass.ledger)]?.unit;
      const orphan = pass.kind === "forward" && this.specOf(server)?.name !== unit;
      if (server.birth && (orphan || pass.purpose === "destroy")) server.condemned = true;
    }
  }

  /** The limit in docs/simulation.md: no run can find a lost write that it neither suspects nor can repeat. */
  passDirected(pass: Pass, failures: Failure[]) {
    if (pass.purpose !== "finish" || failures.length === 0 || this.world.doubted) return;
    for (const reader of this.stack.readers) reader.stored = reader.cloud;
  }

  /** A server whose steps the user chose to skip owes none once it is recorded as retired. */
  stored() {
    for (const id of this.pass?.skipRetire ?? []) {
      const server = this.stack.find(id);
      if (server && this.stack.marksOf(server).retired) Object.assign(server, { drained: true, inCluster: false });
    }
  }

  foundDown(server: Server) {
    this.down.add(server);
    server.suspect = true;
  }

  beforeBirth(id: string, mode: BuildOrder["mode"]) {
    if (mode !== "create" && mode !== "adopt") broken("whole", `${id} does not exist, and its mode is ${mode}`);
    if (this.stack.born.has(id)) broken("numbers", `${id} is used twice`);
    this.stack.born.add(id);
  }

  beforePut(server: Server, spec: Spec, uses: Server[]) {
    for (const used of uses) if (!server.uses.includes(used)) this.mustBeFit(used, this.stack.idOf(server));
    if (server.exists) {
      if (spec.update !== "inPlace") broken("whole", `${this.stack.idOf(server)} is changed in place`);
      this.mustKeepMinimum(server);
      return;
    }
    if (server.provisionRuns > 0) broken("whole", `${this.stack.idOf(server)} is created again`);
    this.world.builds++;
    this.mustHaveRoom(server, spec);
  }

  registeredAgain(server: Server, spec: Spec, uses: Server[]) {
    if (server.exists && server.release === spec.release && sameServers(server.uses, uses)) return;
    broken("whole", `${this.stack.idOf(server)} is built again with other inputs`);
  }

  beforeProvision(server: Server) {
    if (server.provisionRuns++ > 0) broken("provision once", this.stack.idOf(server));
  }

  beforeMove(reader: Reader, target: Target) {
    for (const server of target.servers.filter((other) => !reader.cloud.servers.includes(other))) {
      this.mustBeFit(server, `${reader.role}'s ${reader.kind}`);
      const active = this.stack.active.get(server.place);
      const besideTrial = target.percent !== undefined && (server.activated || server.birth?.adopted);
      const isActive = active ? (active.server === server && active.passed) || besideTrial : server.birth?.adopted;
      if (this.hasHooks(server) && !isActive) broken("activate first", this.stack.idOf(server));
    }
  }

  beforeMembership(phase: string, server: Server, peers: Server[]) {
    const id = this.stack.idOf(server);
    if (phase === "leave") this.mustBeUnused(server, "leaves");
    else if (!server.provisioned) broken("gated", `${id} joins before it is provisioned`);
    if (phase !== "bootstrap") return;
    for (const other of this.stack.servers.filter((one) => one.role === server.role && !peers.includes(one))) {
      if (this.stack.isLive(other) && !other.condemned) broken("one cluster", `${id} starts a second one`);
      other.abandoned = true;
    }
  }

  beforeRetire(server: Server) {
    this.mustBeUnused(server, "retires");
    // One that was found dead is deleted even if its retire steps fail.
    if (server.suspect && this.stack.marksOf(server).dead) server.drained = true;
  }

  beforeDelete(server: Server) {
    const id = this.stack.idOf(server);
    if (!server.exists) return;
    const [reader] = this.readersOn(server);
    if (reader) broken("in use", `${id} is deleted under ${reader.role}'s ${reader.kind}`);
    const users = this.stack.usersOf(server);
    if (users.length > 0) broken("in use", `${id} is deleted under ${this.stack.names(users)}`);
    if (server.served && this.hasHooks(server) && !server.drained) broken("retire first", id);
    if (
      server.inCluster &&
      !server.condemned &&
      !server.abandoned &&
      this.stack.servers.some((other) => this.isPeer(other, server))
    )
      broken("leave first", id);
    this.mustKeepMinimum(server);
  }

  /** After a run that ended by itself, readers are on the live generations, unless it says otherwise. */
  runEnded({ failures, stranded }: Ending, specs: Spec[]) {
    const { stack } = this;
    if (stranded || failures.some(({ phase }) => phase === "interrupted")) return;
    const stall = failures.find(({ phase }) => phase === "program");
    if (stall) broken("converges", stall.message);
    for (const spec of specs) {
      const live = stack.liveOf(spec);
      const canReturn = live.length > 0 && live.every((server) => this.isIntact(server));
      if (failures.length > 0 && (spec.onFailure === "stop" || !canReturn)) continue;
      for (const reader of stack.readers.filter(({ role }) => role === spec.role)) {
        if (sameTarget(reader.cloud, { servers: live })) continue;
        broken("goes back", `${reader.role}'s ${reader.kind} is left on ${stack.names(reader.cloud.servers)}`);
      }
    }
  }

  /** After an `up` that reports success. With `exactly`, nothing but kept generations may be left over. */
  converged(exactly: boolean) {
    const { stack } = this;
    const { program, clock } = this.world.sim;
    const wanted = new Set<Server>();
    for (const spec of program) {
      const live = stack.liveOf(spec);
      if (!this.hasMembers(spec)) broken("converges", `${spec.name} has ${stack.names(live)}`);
      for (const server of live) {
        if (!this.isCurrent(server, spec))
          broken("converges", `${stack.idOf(server)} is not what the program describes`);
        const active = stack.active.get(server.place);
        if (this.hasHooks(server) && active && (active.server !== server || !active.passed))
          broken("activate first", `${stack.idOf(server)} serves, and ${stack.idOf(active.server)} was activated last`);
        wanted.add(server);
      }
      const readers = stack.readers.filter(({ role }) => role === spec.role);
      if (readers.length !== spec.readers.length) broken("converges", `${spec.name} is missing`);
    }
    if (!exactly) return;
    for (const server of stack.servers) {
      const kept = (stack.marksOf(server).keepUntil ?? 0) > clock - 1000 && this.specOf(server);
      if (kept || !server.birth) wanted.add(server);
    }
    for (const server of wanted) for (const used of server.uses) wanted.add(used);
    const extra = stack.servers.filter((server) => !wanted.has(server));
    if (extra.length > 0) broken("converges", `${stack.names(extra)} left over`);
  }

  /** What serves is what the program describes, as after a failed release has been reverted. */
  nothingToBuild() {
    return this.world.sim.program.every((spec) => {
      const isFine = (server: Server) =>
        this.isCurrent(server, spec) && !server.dead && !this.stack.marksOf(server).rejected;
      // A candidate that is as good as the live generation is finished, and its readers are built for it.
      const rivals = this.stack.servers.filter((other) => other.role === spec.role && !this.stack.isLive(other));
      return (
        this.hasMembers(spec) &&
        this.stack.liveOf(spec).every(isFine) &&
        !rivals.some((other) => this.isCurrent(other, spec))
      );
    });
  }

  private hasMembers(spec: Spec) {
    const members = this.stack.liveOf(spec).map(({ member }) => member ?? "-");
    return String(members.sort()) === String(spec.members ?? "-");
  }

  private isCurrent(server: Server, spec: Spec) {
    const upstream = this.world.sim.program.find(({ role }) => role === spec.reads);
    const whole = server.exists && !server.unsettled && this.isIntact(server) && server.inCluster === spec.cluster;
    return (
      whole && server.release === spec.release && sameServers(server.uses, upstream ? this.stack.liveOf(upstream) : [])
    );
  }

  private specOf(server: Server) {
    return this.world.sim.program.find(({ role }) => role === server.role);
  }

  private hasHooks(server: Server) {
    return server.seal?.steps.some(({ phase }) => phase === "retire") ?? false;
  }

  private isIntact(server: Server) {
    const { updating, retiring } = this.stack.marksOf(server);
    return server.seal !== undefined && !updating && !retiring;
  }

  private isPeer(other: Server, server: Server) {
    const stays = this.isIntact(other) && !other.condemned && !this.stack.marksOf(other).rejected;
    return other.role === server.role && other.inCluster && !other.abandoned && stays;
  }

  private readersOn(server: Server) {
    return this.stack.readers.filter(({ cloud }) => cloud.servers.includes(server));
  }

  private mustBeFit(server: Server, reader: string) {
    const id = this.stack.idOf(server);
    if (!server.exists || !server.provisioned || !server.verified || !server.seal)
      broken("gated", `${reader} sees ${id}, which is not verified and stored as such`);
    if (server.draining && !server.condemned) broken("gated", `${reader} moves to ${id}, which has retired`);
    if (server.rolledBack) broken("rollback", `${reader} returns to ${id}`);
  }

  private mustBeUnused(server: Server, verb: string) {
    const id = this.stack.idOf(server);
    const [reader] = this.readersOn(server);
    if (reader && !server.condemned) broken("in use", `${id} ${verb} under ${reader.role}'s ${reader.kind}`);
    const users = this.stack.usersOf(server).filter((user) => !this.pass?.remove.includes(this.stack.idOf(user)));
    if (users.length > 0) broken("in use", `${id} ${verb} under ${this.stack.names(users)}`);
    this.mustKeepMinimum(server);
  }

  private mustKeepMinimum(server: Server) {
    const minimum = this.specOf(server)?.minHealthy;
    if (minimum === undefined || !server.healthy || server.condemned || !this.liveBefore.includes(server)) return;
    if (this.down.has(server) || this.pass?.purpose === "rollback") return;
    const left = this.stack.servers.filter(
      (other) => other.role === server.role && other !== server && other.healthy && this.stack.isLive(other),
    );
    if (left.length < minimum)
      broken("minHealthy", `only ${this.stack.names(left)} without ${this.stack.idOf(server)}`);
  }

  private mustHaveRoom(server: Server, spec: Spec) {
    const { stack, world } = this;
    const isSpare = (other: Server) =>
      other.exists && !other.condemned && stack.usersOf(other).length === 0 && !stack.marksOf(other).keepUntil;
    const spares = stack.servers.filter((other) => other.role === spec.role && isSpare(other));
    const couldTidy = !world.options.keepFailed && !["retire", "leave", "delete"].some((at) => world.failed.has(at));
    const junk = spares.filter((other) => !other.seal && other.bornInRun < world.sim.runs && !stack.isLive(other));
    if (couldTidy && junk.length > 0) broken("tidy first", `${stack.names(junk)} is still there`);
    // A fleet with no member left is rebuilt whatever is in the way.
    if (!spec.members || world.options.keepFailed || stack.liveOf(spec).length === 0) return;
    const fresh = [server, ...spares.filter((other) => other.bornInRun === world.sim.runs && !stack.isLive(other))];
    const superseded = spares.filter((other) => this.wasLive.has(other) && !stack.isLive(other));
    const doubles = fresh.filter((one) => spares.some((other) => other.place === one.place && stack.isLive(other)));
    const extra = [...doubles, ...(world.failed.has("delete") ? [] : superseded)];
    const room = spec.update === "deleteFirst" ? 0 : spec.batch;
    if ((doubles.includes(server) || room === 0) && extra.length > room)
      broken("one batch", `${stack.names(extra)} are extra`);
  }
}
