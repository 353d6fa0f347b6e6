// A stack, a program and the commands that a user types.
import { converge, type Ending, recover, type StackDriver } from "../../src/core/converge";
import { type Intent, rollbackTargets } from "../../src/core/next";
import type { PassDriver } from "../../src/core/pass-driver";
import { emptyLedger, type State } from "../../src/core/state";
import { Dice } from "./dice";
import { Engine, ended } from "./engine";
import { describe, type Program, type Spec } from "./program";
import { broken } from "./referee";
import { Server, Stack } from "./stack";
import { FakeWorld, killed, type RunOptions } from "./world";

/** Breaks a safeguard between the core and the world, to show that the simulation notices. */
export interface Sabotage {
  venue?(venue: PassDriver): PassDriver;
  world?(world: StackDriver): StackDriver;
}

export interface Result {
  world: FakeWorld;
  /** Absent if the run was killed. */
  ending?: Ending | undefined;
}

export class Simulation {
  readonly stack = new Stack();
  readonly dice: Dice;
  program: Program = [];
  clock = 1_000_000;
  runs = 0;
  private readonly lines: (string | (() => string))[] = [];

  constructor(
    seed: number,
    readonly sabotage: Sabotage = {},
  ) {
    this.dice = new Dice(seed);
  }

  note(line: string | (() => string)) {
    this.lines.push(line);
  }

  /** What has happened since the last call. */
  transcript() {
    return this.lines
      .splice(0)
      .map((line) => (typeof line === "string" ? line : line()))
      .join("\n");
  }

  write(...program: Program) {
    this.program = program;
    this.note(() => `# program: ${program.map(describe).join("; ") || "empty"}`);
  }

  edit(role: string, changes: Partial<Spec>) {
    this.write(...this.program.map((spec) => (spec.role === role ? { ...spec, ...changes } : spec)));
  }

  /** Gives a unit a server that already serves, for it to adopt. */
  inherit({ role, readers }: Spec) {
    const server = Object.assign(new Server(role, undefined, 0), { exists: true, provisioned: true, served: true });
    const target = { servers: [server] };
    this.stack.servers.push(server);
    this.stack.readers.push(...readers.map((kind) => ({ role, kind, cloud: target, stored: target, pending: false })));
    this.note(`# ${role} has a server to adopt`);
  }

  setDead(server: Server, dead: boolean) {
    server.dead = dead;
    server.suspect = true;
    this.note(`# ${this.stack.idOf(server)} ${dead ? "dies" : "comes back"}`);
  }

  async up(options: RunOptions = {}) {
    const nothingToBuild = new FakeWorld(this, {}).referee.nothingToBuild();
    const result = await this.run("up", options, async (world, state) => ({
      kind: "up",
      goal: await world.plan(state),
    }));
    const { world, ending } = result;
    if (nothingToBuild && world.builds > 0 && !world.failed.has("verify")) broken("quiet", "a needless build");
    if (ending) world.referee.runEnded(ending, this.program);
    if (ending?.failures.length === 0) world.referee.converged(!options.keepFailed);
    return result;
  }

  async rollback(name: string, options: RunOptions = {}) {
    const { stack } = this;
    const before = stack.servers.filter((server) => stack.isLive(server));
    let slots: Record<string, number> = {};
    const result = await this.run(`rollback ${name}`, options, async (_, state, fake) => {
      slots = rollbackTargets(state, name);
      return { kind: "rollback", slots, keepFailed: options.keepFailed ?? false, skipRetire: fake.skipRetire() };
    });
    if (result.world.builds > 0) broken("rollback", "it built a server");
    if (result.ending?.failures.length !== 0) return result;
    for (const [slot, number] of Object.entries(slots)) {
      const inSlot = stack.servers.filter((server) => stack.slotOf(server) === slot);
      for (const server of inSlot) {
        if (server.birth?.number === number) {
          if (!stack.isLive(server)) broken("rollback", `${slot} ${number} is not live`);
        } else if (before.includes(server)) server.rolledBack = true;
      }
    }
    return result;
  }

  destroy(options: RunOptions = {}) {
    return this.run(
      "destroy",
      options,
      async (_, __, fake) => ({ kind: "destroy", skipRetire: fake.skipRetire() }),
      (world) => this.deleteEverything(world),
    );
  }

  /** With no more faults, one `up` must reach exactly what the program describes, and a second must do nothing. */
  async settle() {
    for (const server of this.stack.servers) if (server.dead) this.setDead(server, false);
    const { ending } = await this.up();
    const [failure] = ending?.failures ?? [];
    if (failure) broken("converges", failure.message);
    const { world } = await this.up();
    if (world.changes > 0 || world.passes > 1) broken("quiet", "the second up did something");
  }

  private async run(
    command: string,
    options: RunOptions,
    intend: (world: StackDriver, state: State, fake: FakeWorld) => Promise<Intent>,
    afterSuccess?: (world: FakeWorld) => void,
  ): Promise<Result> {
    this.runs++;
    this.note(() => `$ ${command}${Object.keys(options).length > 0 ? ` ${JSON.stringify(options)}` : ""}`);
    const fake = new FakeWorld(this, options);
    const world = this.sabotage.world?.(fake) ?? fake;
    try {
      const start = await recover(world);
      const ending = await converge(world, await intend(world, start.state, fake), start);
      const failed = ending.failures.map(({ phase, subject }) => `${phase} ${subject ?? ""}`.trim());
      this.note(failed.length === 0 ? "done" : `${ending.stranded ? "stranded" : "failed"}: ${failed.join(", ")}`);
      if (failed.length === 0) afterSuccess?.(fake);
      return { world: fake, ending };
    } catch (error) {
      if (error !== killed && error !== ended) throw error;
      return { world: fake };
    }
  }

  /** `pulumi destroy`. Nothing depends on the ledger, so it may go first. */
  private deleteEverything(world: FakeWorld) {
    const { stack } = this;
    const forget = () => {
      world.point("delete the ledger");
      this.note("  delete the ledger");
      stack.ledger = emptyLedger();
      stack.born.clear();
      for (const server of stack.servers) server.rolledBack = false;
    };
    const engine = new Engine(world, "forward");
    if (this.dice.chance(0.5)) forget();
    engine.delete(stack.readers, stack.servers);
    stack.active.clear();
    forget();
  }
}
