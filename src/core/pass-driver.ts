import { type Json, own } from "./data";
import { type Failure, type Pass, type SlotOrder, slotOrders, type UnitOrder } from "./pass";
import type { Ledger, Marks, Seal, StoredStep } from "./records";
import type { UpdateScope } from "./scope/update-scope";
import { type Health, type Served, servedOf, withFields } from "./served";
import { find, type GenerationId, type State } from "./state";

/** Where a build stands when the program is idle. */
export interface BuildStatus {
  phase: "waiting" | "joining" | "ready" | "failed";
  waitsFor?: string | undefined;
  /** While `joining`: what `build` returned. */
  outputs?: Json | undefined;
  failure?: Failure | undefined;
  /** While `waiting`: it has run no step, and changed no resource. */
  untouched?: boolean | undefined;
  /** While `waiting`: it would start a step, were steps not held. */
  isHeld?: boolean | undefined;
}

export interface StepsOutcome {
  results: Record<string, Json>;
  failures: Failure[];
}

/** Where a pass takes place: a running Pulumi update and the user's program, or a simulation. Any call throws if the update has broken. */
export interface PassDriver {
  readonly scope: UpdateScope;
  store(ledger: Ledger): Promise<void>;
  start(): Promise<void>;
  /** Resolves when the program can do nothing more by itself. By slot. */
  idle(): Promise<Record<string, BuildStatus>>;
  /** Lets builds start that were waiting for a health check. */
  release(): Promise<void>;
  /** While this is set, no build starts a step. */
  holdSteps(held: boolean): Promise<void>;
  /** Hears that a slot's work is about to stop, or has started again. */
  paused(slot: string, isPaused: boolean): void;
  /** Stores the fact that a build is verified. */
  seal(slot: string): Promise<Seal>;
  /** False while a held generation depends on something that the program has yet to declare. */
  canHold(id: GenerationId): boolean;
  /** Resolves the unit's outputs. `confirmed` gives the results of confirm steps that will not run. */
  open(unit: UnitOrder, served: Served[], confirmed: Record<string, Json> | undefined): Promise<void>;
  /** Ends the update, with its deletes if the scope allows. The program stays, so steps can still run. */
  end(): Promise<{ failures: Failure[]; again: boolean }>;
  steps(generation: Served, phase: StoredStep["phase"]): Promise<StepsOutcome>;
  /** A step that is a function runs for each of `answering`. */
  confirm(unit: string, answering: Served[]): Promise<StepsOutcome>;
  judge(unit: string, onTrial: Served[], percent: number): Promise<Failure[]>;
  membership(phase: "bootstrap" | "join" | "leave", member: Served, peers: Served[]): Promise<Failure[]>;
  /** `patient` polls until the member is healthy or time runs out. */
  health(member: Served, patient: boolean): Promise<Health>;
}

/** A pass in progress: the newest ledger, and the seals that the pass has added. */
export class PassState {
  ledger: Ledger;
  /** Members that failed the health check before the pass. */
  readonly down = new Set<GenerationId>();
  /** Dead members that have left their cluster in this pass. */
  readonly evicted = new Set<GenerationId>();
  /** The slots whose gates have opened on a generation that is yet to take over. */
  readonly arriving: SlotOrder[] = [];
  private stored: Ledger | undefined;
  private readonly seals = new Map<string, Seal>();

  constructor(
    readonly pass: Pass,
    readonly state: State,
    readonly driver: PassDriver,
  ) {
    this.ledger = pass.ledger;
  }

  async store(ledger: Ledger): Promise<void> {
    if (ledger !== this.stored) await this.driver.store(ledger);
    this.stored = ledger;
    this.ledger = ledger;
  }

  async sealReady(builds: Record<string, BuildStatus>): Promise<void> {
    const ready = slotOrders(this.pass)
      .filter(
        ({ slot, build }) =>
          build && build.mode !== "replay" && own(builds, slot)?.phase === "ready" && !this.seals.has(slot),
      )
      .map(({ slot }) => slot);
    await Promise.all(ready.map(async (slot) => this.seals.set(slot, await this.driver.seal(slot))));
  }

  isSealed(slot: string): boolean {
    return this.seals.has(slot);
  }

  marks(slot: string, number: number): Marks {
    return own(this.ledger.slots, slot)?.marks[number] ?? {};
  }

  served({ slot, trial, padding }: Pick<SlotOrder, "slot" | "trial" | "padding">, number: number): Served {
    const { moved } = find(this.state, slot, number) ?? {};
    const served = servedOf(this.ledger, { slot, number, seal: this.sealOf(slot, number), moved });
    return { ...served, outputs: withFields(served.outputs, padding), onTrial: trial === number };
  }

  /** A generation that has lost a resource is sent no step: its address may be another machine's by now. */
  isLost(id: GenerationId): boolean {
    const generation = this.state.generations.find((each) => each.id === id);
    return generation?.lost !== undefined && this.sealOf(generation.slot, generation.number) === generation.seal;
  }

  async health(member: Served, patient: boolean): Promise<Health> {
    return this.isLost(member.id) ? "dead" : this.driver.health(member, patient);
  }

  has(slot: string, number: number, phase: StoredStep["phase"]): boolean {
    return this.sealOf(slot, number)?.steps.some((step) => step.phase === phase) ?? false;
  }

  steps(slot: string, number: number, phase: StoredStep["phase"]): Promise<StepsOutcome> {
    return this.driver.steps(this.served({ slot }, number), phase);
  }

  private sealOf(slot: string, number: number): Seal | undefined {
    const built = this.pass.units.some(({ slots }) =>
      slots.some((order) => order.slot === slot && order.build?.number === number),
    );
    return (built ? this.seals.get(slot) : undefined) ?? find(this.state, slot, number)?.seal;
  }
}
