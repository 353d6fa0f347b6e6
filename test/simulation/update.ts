// The program's side of a pass: builds, gates and steps.
import type { BuildOrder, Failure, Outcome, Pass, Phase, SlotOrder, UnitOrder } from "../../src/core/pass";
import type { BuildStatus, PassDriver } from "../../src/core/pass-driver";
import type { Ledger, Seal, StoredStep } from "../../src/core/records";
import type { Served } from "../../src/core/served";
import { idOf } from "../../src/core/state";
import { Engine, ended } from "./engine";
import type { Spec } from "./program";
import { Server, type Stack, type Target } from "./stack";
import type { FakeWorld } from "./world";

interface Build {
  mode: BuildOrder["mode"];
  spec: Spec;
  unit: UnitOrder;
  order: SlotOrder;
  server: Server;
  status: BuildStatus;
}

const timing = { timeout: 1, retries: 0, interval: 1, stableFor: 0 };

function sealWith(phases: StoredStep["phase"][]): Seal {
  const steps = phases.map((phase) => ({ phase, name: phase, kind: "fake", args: null, timing }));
  return { fingerprint: { digests: {}, files: {} }, outputs: {}, results: {}, steps, memory: {} };
}

const seals = { plain: sealWith(["verify"]), hooks: sealWith(["verify", "activate", "retire"]) };

export class Update implements PassDriver {
  private readonly engine: Engine;
  private readonly stack: Stack;
  private readonly builds: Build[] = [];
  /** By role: what an open gate shows. */
  private readonly gates = new Map<string, Target>();
  private moving: (() => void)[] = [];
  private released = false;
  private switching = false;
  private skippedReader = false;

  constructor(
    private readonly world: FakeWorld,
    private readonly pass: Pass,
  ) {
    this.engine = new Engine(world, pass.kind);
    this.stack = world.sim.stack;
  }

  async run(direct: (venue: PassDriver) => Promise<Outcome>): Promise<Omit<Outcome, "committed">> {
    try {
      const { failures, again } = await direct(this.world.sim.sabotage.venue?.(this) ?? this);
      this.world.referee.passDirected(this.pass, failures);
      if (failures.length > 0 || again) return { failures, again };
      if (this.world.fails("again", "")) return { failures, again: true };
      this.deleteTheRest();
      return { failures };
    } catch (error) {
      if (error !== ended || !this.engine.failure) throw error;
      this.world.referee.passDirected(this.pass, [this.engine.failure]);
      return { failures: [this.engine.failure] };
    }
  }

  async store(ledger: Ledger) {
    this.engine.begin("store");
    this.stack.ledger = ledger;
    this.world.referee.stored();
  }

  async start() {
    this.engine.begin("start");
    for (const unit of this.pass.units) {
      const spec = this.specOf(unit.name);
      for (const order of unit.slots) {
        if (!spec || !order.build) continue;
        const server = this.stack.find(idOf(order.slot, order.build.number)) ?? this.bear(spec, order, order.build);
        this.builds.push({ mode: order.build.mode, spec, unit, order, server, status: { phase: "waiting" } });
      }
    }
  }

  async idle() {
    this.engine.begin("idle");
    const waiting = this.builds.filter(({ status }) => status.phase === "waiting");
    const work = [...this.moving, ...waiting.map((build) => () => this.advance(build))];
    this.moving = [];
    for (const act of this.world.sim.dice.shuffled(work)) act();
    return Object.fromEntries(this.builds.map(({ order, status }) => [order.slot, status]));
  }

  async release() {
    this.released = true;
  }

  async seal(slot: string) {
    const build = this.builds.find(({ order }) => order.slot === slot);
    if (!build) throw new Error(`Nothing is being built in ${slot}.`);
    this.engine.begin(`seal ${slot}`);
    build.server.seal = build.spec.hooks ? seals.hooks : seals.plain;
    return build.server.seal;
  }

  canHold() {
    return true;
  }

  async open(unit: UnitOrder, served: Served[]) {
    this.engine.begin(`open ${unit.name}`);
    const spec = this.specOf(unit.name);
    if (!spec || this.pass.purpose === "destroy") return;
    const percent = served.some(({ onTrial }) => onTrial) ? unit.percent : undefined;
    const target = { servers: served.map((member) => this.serverOf(member)), percent };
    this.gates.set(spec.role, target);
    for (const server of this.stack.servers) {
      if (server.role === spec.role && !target.servers.includes(server)) server.activated = false;
    }
    const switches = unit.slots.some((order) => order.switches);
    this.switching ||= switches;
    for (const kind of spec.readers) {
      if (this.pass.kind === "settle" && !switches && !this.readsRemoved(spec.role, kind)) continue;
      if (switches && this.world.fails("again", "")) this.skippedReader = true;
      else this.moving.push(() => this.engine.point(spec, kind, target, this.switching));
    }
  }

  async readersMoved() {
    return !this.skippedReader;
  }

  async steps(generation: Served, phase: StoredStep["phase"]) {
    const server = this.serverOf(generation);
    if (phase === "retire") {
      this.engine.begin("the retire steps");
      this.world.referee.beforeRetire(server);
      server.draining = true;
    }
    const failures = this.step(phase, generation.id, server.dead || !server.exists);
    const passed = failures.length === 0;
    if (phase === "activate") {
      this.stack.active.set(server.place, { server, passed });
      server.activated = passed;
    }
    if (phase === "retire" && passed) server.drained = true;
    return { results: {}, failures };
  }

  async confirm(unit: string) {
    return { results: {}, failures: this.step("confirm", unit, false) };
  }

  async judge(unit: string, onTrial: Served[]) {
    const down = onTrial.some((member) => this.serverOf(member).dead);
    return this.step("trial", unit, down);
  }

  async membership(phase: "bootstrap" | "join" | "leave", member: Served, peers: Served[]) {
    const server = this.serverOf(member);
    this.engine.begin("a change of membership");
    const others = peers.map((peer) => this.serverOf(peer));
    this.world.referee.beforeMembership(phase, server, others);
    if (phase !== "leave") server.inCluster = true;
    const failures = this.step(phase, member.id, false);
    if (failures.length > 0) return failures;
    const build = this.builds.find((other) => other.server === server);
    if (phase === "leave") server.inCluster = false;
    else if (build) this.moving.push(() => this.verify(build));
    return [];
  }

  async healthy(member: Served) {
    this.engine.begin(`health ${member.id}`);
    const healthy = this.serverOf(member).healthy && !this.world.fails("health", member.id);
    if (!healthy) this.world.referee.foundDown(this.serverOf(member));
    return healthy;
  }

  private specOf(name: string) {
    return this.world.sim.program.find((spec) => spec.name === name);
  }

  private serverOf({ id }: Pick<Served, "id">) {
    const server = this.stack.find(id);
    if (!server) throw new Error(`The core names ${id}, which does not exist.`);
    return server;
  }

  private readsRemoved(role: string, kind: string) {
    const reader = this.stack.readers.find((other) => other.role === role && other.kind === kind);
    return reader?.stored.servers.some((server) => this.pass.remove.includes(this.stack.idOf(server))) ?? false;
  }

  private step(phase: Phase, subject: string, doomed: boolean): Failure[] {
    this.engine.begin(`${phase} ${subject}`);
    const fails = doomed || this.world.fails(phase, subject);
    if (fails) this.world.failed.add(phase);
    if (phase !== "verify") this.world.changes++;
    this.world.sim.note(`  ${phase} ${subject}${fails ? ": FAILS" : ""}`);
    return fails ? [{ phase, subject, message: `${phase} failed` }] : [];
  }

  private bear(spec: Spec, { slot, member }: SlotOrder, { number, mode, reason, why }: BuildOrder) {
    const name = idOf(slot, number);
    this.engine.begin(`begin ${name}`);
    this.world.referee.beforeBirth(name, mode);
    const adopted = mode === "adopt" ? this.stack.unowned(spec.role) : undefined;
    const server = adopted ?? new Server(spec.role, member, this.world.sim.runs);
    if (adopted) adopted.release = spec.release;
    else this.stack.servers.push(server);
    const createdAt = this.world.now();
    server.birth = { unit: spec.name, member, number, name, createdAt, reason, why, adopted: mode === "adopt" };
    return server;
  }

  private advance(build: Build) {
    const { spec, server, mode, unit } = build;
    const reads = this.world.sim.program.some(({ role }) => role === spec.reads);
    const uses = reads ? this.gates.get(spec.reads ?? "")?.servers : [];
    if (!uses || (unit.health && !this.released)) return;
    if (mode === "create" || mode === "update") this.engine.put(server, spec, uses);
    else this.world.referee.registeredAgain(server, spec, uses);
    if (mode === "same") build.status = { phase: "ready" };
    else if (mode === "create") this.provision(build);
    else this.verify(build);
  }

  private provision(build: Build) {
    const { server, spec } = build;
    this.world.referee.beforeProvision(server);
    const [failure] = this.step("provision", this.stack.idOf(server), false);
    server.provisioned = !failure;
    if (failure) build.status = { phase: "failed", failure };
    else if (spec.cluster) build.status = { phase: "joining", outputs: {} };
    else this.verify(build);
  }

  private verify(build: Build) {
    const { server } = build;
    const [failure] = this.step("verify", this.stack.idOf(server), server.dead || !server.exists);
    build.status = failure ? { phase: "failed", failure } : { phase: "ready" };
    if (!failure) Object.assign(server, { verified: true, unsettled: false });
  }

  private deleteTheRest() {
    const { pass, stack } = this;
    if (pass.purpose === "destroy") return;
    const isDeclared = (role: string) => this.world.sim.program.some((spec) => spec.role === role);
    const readers = stack.readers.filter(({ role }) => pass.kind === "forward" && !isDeclared(role));
    const isRegistered = (server: Server) =>
      !server.birth || pass.hold.includes(stack.idOf(server)) || this.builds.some((build) => build.server === server);
    this.engine.delete(
      readers.filter(({ role }) => !stack.unowned(role)),
      stack.servers.filter((server) => !isRegistered(server)),
    );
  }
}
