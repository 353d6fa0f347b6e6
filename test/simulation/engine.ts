// Pulumi's side of a pass: the resource operations, each with the places where a kill can fall.
import type { Failure, Pass, Phase } from "../../src/core/pass";
import type { Spec } from "./program";
import { type Reader, type Server, sameTarget, type Target } from "./stack";
import type { FakeWorld } from "./world";

export const ended = new Error("the update has ended");

export class Engine {
  /** What ended the update. */
  failure: Failure | undefined;

  constructor(
    private readonly world: FakeWorld,
    private readonly kind: Pass["kind"],
  ) {}

  /** Ctrl-C lets an operation finish, and starts no other. */
  begin(label: string) {
    this.world.point(label);
    if (this.world.interrupted && !this.failure) this.end("interrupted");
    if (this.failure) throw ended;
  }

  end(phase: Phase, subject?: string): never {
    this.world.sim.note(subject ? `  ${phase} ${subject}: FAILS` : `  ${phase}`);
    this.failure = { phase, subject, message: `${phase} failed` };
    throw ended;
  }

  /** Creates a server, or changes it in place. */
  put(server: Server, spec: Spec, uses: Server[]) {
    const { stack } = this.world.sim;
    const id = stack.idOf(server);
    const verb = server.exists ? "update" : "create";
    this.begin(`${verb} ${id}`);
    this.world.referee.beforePut(server, spec, uses);
    if (this.world.fails("create", id)) this.end("create", id);
    this.done(`${verb} ${id}${uses.length > 0 ? `, on ${stack.names(uses)}` : ""}`);
    Object.assign(server, { unsettled: server.exists, exists: true, release: spec.release, uses });
  }

  point(spec: Spec, kind: Reader["kind"], target: Target, switching: boolean) {
    const { stack, dice } = this.world.sim;
    const known = stack.readers.find((reader) => reader.role === spec.role && reader.kind === kind);
    if (known ? sameTarget(known.stored, target) : this.kind === "settle") return;
    const reader = known ?? { role: spec.role, kind, cloud: { servers: [] }, stored: { servers: [] }, pending: false };
    const name = `${spec.role}'s ${kind}`;
    const phase = switching ? "switch" : "resource";
    this.begin(`move ${name}`);
    const fails = this.world.fails(phase, name);
    // A call can fail and still land. Only a provider that can read will ever find that out.
    if (fails && !(known && kind === "address" && dice.chance(0.3))) this.end(phase, name);
    reader.pending = true;
    this.world.point(`land ${name}`);
    this.world.referee.beforeMove(reader, target);
    const share = target.percent === undefined ? "" : ` (${target.percent}% on trial)`;
    this.done(`${name} -> ${stack.names(target.servers)}${share}`);
    reader.cloud = target;
    for (const server of target.servers) server.served = true;
    this.world.point(`record ${name}`);
    reader.pending = false;
    if (fails) this.end(phase, name);
    reader.stored = target;
    if (!known) stack.readers.push(reader);
  }

  /** The end of an update: readers go first, and a server goes before those that it uses. */
  delete(readers: Reader[], servers: Server[]) {
    const { stack, dice } = this.world.sim;
    for (const reader of readers) {
      const name = `${reader.role}'s ${reader.kind}`;
      this.begin(`delete ${name}`);
      if (this.world.fails("delete", name)) this.end("delete", name);
      this.done(`delete ${name}`);
      stack.readers = stack.readers.filter((other) => other !== reader);
    }
    for (let left = servers; left.length > 0; ) {
      const going = dice.pick(left.filter((server) => !left.some(({ uses }) => uses.includes(server))));
      this.deleteServer(going);
      left = left.filter((server) => server !== going);
    }
  }

  private deleteServer(server: Server) {
    const { stack } = this.world.sim;
    const id = stack.idOf(server);
    this.begin(`unseal ${id}`);
    this.world.referee.beforeDelete(server);
    server.seal = undefined;
    if (server.exists) {
      this.begin(`delete ${id}`);
      if (this.world.fails("delete", id)) this.end("delete", id);
      this.done(`delete ${id}`);
      server.exists = false;
      stack.pending = true;
      this.world.point(`record the delete of ${id}`);
      stack.pending = false;
      server.uses = [];
    }
    this.begin(`forget ${id}`);
    stack.servers = stack.servers.filter((other) => other !== server);
  }

  private done(what: string) {
    this.world.changes++;
    this.world.sim.note(`  ${what}`);
  }
}
