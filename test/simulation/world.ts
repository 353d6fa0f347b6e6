// One run's view of the stack, and everything that can go wrong during it.
import type { StackDriver } from "../../src/core/converge";
import type { Outcome, Pass, Phase } from "../../src/core/pass";
import type { PassDriver } from "../../src/core/pass-driver";
import type { State } from "../../src/core/state";
import { planUnits } from "./plan";
import { Referee } from "./referee";
import type { Simulation } from "./simulation";
import { Update } from "./update";

export interface RunOptions {
  /** The probability that each step or operation of a phase fails. `again` is a pass that asks to be decided again. */
  fail?: Partial<Record<Phase | "again", number>>;
  /** Failures hit only the units and generations whose names start with this. */
  only?: string;
  /** The decision point at which the process is killed, by its number or the start of its label. */
  kill?: number | string;
  interrupt?: number;
  keepFailed?: boolean;
  /** Skips the retire and leave steps of dead servers. */
  skipDead?: boolean;
}

export const killed = new Error("killed");

export class FakeWorld implements StackDriver {
  points = 0;
  passes = 0;
  /** Provider calls and steps that change something. */
  changes = 0;
  builds = 0;
  interrupted = false;
  /** A refresh has reported doubt. */
  doubted = false;
  readonly failed = new Set<string>();
  readonly referee: Referee;
  private dead = false;

  constructor(
    readonly sim: Simulation,
    readonly options: RunOptions,
  ) {
    this.referee = new Referee(this);
  }

  /** A place where the run can be killed. Nothing happens in a run after that. */
  point(label: string) {
    if (this.dead) throw killed;
    const { kill, interrupt } = this.options;
    this.points++;
    if (this.points === interrupt) this.interrupted = true;
    if (typeof kill === "string" ? !label.startsWith(kill) : this.points !== kill) return;
    this.dead = true;
    this.sim.note(`killed before: ${label}`);
    throw killed;
  }

  fails(phase: Phase | "again", subject: string) {
    const { fail, only = "" } = this.options;
    const fails = fail?.[phase] !== undefined && subject.startsWith(only) && this.sim.dice.chance(fail[phase]);
    if (phase === "again" && this.passes > 8) return false;
    if (fails) this.failed.add(phase);
    return fails;
  }

  skipRetire() {
    const { stack } = this.sim;
    return this.options.skipDead ? stack.servers.filter(({ dead }) => dead).map((server) => stack.idOf(server)) : [];
  }

  async read() {
    this.point("read");
    return this.sim.stack.read();
  }

  async refresh() {
    const { stack } = this.sim;
    this.point("refresh");
    const doubt = stack.readers.some(({ kind, pending }) => kind === "dns" && pending);
    this.sim.note(doubt ? "refresh, with doubt" : "refresh");
    for (const reader of stack.readers) {
      if (reader.kind !== "dns") reader.stored = reader.cloud;
      reader.pending = false;
    }
    stack.pending = false;
    this.doubted ||= doubt;
    return { doubt };
  }

  async plan(state: State) {
    this.point("plan");
    const units = planUnits(this.sim.stack, this.sim.program, state);
    const keepFailed = this.options.keepFailed ?? false;
    return { units, params: {}, watched: {}, keepFailed, skipRetire: this.skipRetire() };
  }

  perform(pass: Pass, _state: State, direct: (venue: PassDriver) => Promise<Outcome>) {
    this.point("pass");
    this.sim.note(`pass: ${pass.purpose}`);
    this.referee.passStarts(pass, ++this.passes);
    return new Update(this, pass).run(direct);
  }

  async wait(milliseconds: number) {
    this.sim.clock += milliseconds;
  }

  now() {
    return this.sim.clock;
  }
}
