// The core's PassDriver, on a real update and a real program.
import { canonical, type Json, mapValues } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { Pass, UnitOrder } from "../../core/pass";
import type { BuildStatus, PassDriver } from "../../core/pass-driver";
import type { Ledger, Seal } from "../../core/records";
import type { Served } from "../../core/served";
import { outputsByUnit } from "../../core/served";
import { generationTypeOf, labelOf, types } from "../../core/stack/urn";
import { secretOnWire } from "../../core/stack/values";
import { find, idOf, liveIn, marksOf, type State } from "../../core/state";
import { encode } from "../../format/decode";
import type { BuildDirective } from "../../protocol/messages";
import type { EngineStep } from "../../pulumi/engine-events";
import { type Stored, typeOfGeneration } from "../../pulumi/stored";
import type { Context } from "../context";
import type { Execution } from "../engine/execution";
import { checkUnchanged, type Guard } from "./guard";
import type { Scope } from "./scope";

export interface Setting {
  context: Context;
  execution: Execution;
  stored: Stored;
  state: State;
  pass: Pass;
  scope: Scope;
  guard: Guard;
  /** What the preview found that the engine would do, by URN. */
  planned: Map<string, EngineStep[]> | undefined;
}

export class PulumiPassDriver implements PassDriver {
  /** A gate that moves readers has opened. */
  switched = false;
  /** Readers that the program has not declared, and that must not be deleted for it. */
  strays: string[] = [];
  private declared: string[] = [];
  private readonly opened = new Set<string>();
  private readonly seals = new Map<string, string>();
  private ledger: Ledger;
  private sequence: number;
  private written: unknown;
  private hasStored = false;

  constructor(private readonly setting: Setting) {
    this.ledger = setting.state.ledger;
    ({ sequence: this.sequence, text: this.written } = setting.stored.newest);
  }

  /** Nothing in the program still waits for a gate. */
  get isComplete(): boolean {
    return this.declared.every((name) => this.opened.has(name));
  }

  async store(ledger: Ledger): Promise<void> {
    const { execution } = this.setting;
    const text = encode(ledger);
    // An unchanged ledger is registered under its old name, so that a quiet run changes nothing.
    if (text !== this.written) this.sequence++;
    else if (this.hasStored) return;
    this.written = text;
    this.hasStored = true;
    await execution.during(execution.update.monitor.record(types.ledger, String(this.sequence), secretOnWire(text)));
    this.announce(ledger);
  }

  async start(): Promise<void> {
    const { context, execution, stored, state, pass, scope } = this.setting;
    if (!execution.runsProgram) return;
    const builds: Record<string, BuildDirective> = {};
    for (const { slots, health, stage } of pass.units) {
      if (stage) context.emit({ type: "stage", stage });
      for (const { slot, build } of slots) {
        if (!build) continue;
        const existing = find(state, slot, build.number);
        const { updating, resealed } = existing ? marksOf(state, existing) : {};
        builds[slot] = {
          ...build,
          stored: existing && { urn: stored.placementOf(existing).urn, birth: existing.birth, seal: existing.seal },
          waits: health !== undefined,
          dirty: updating && !resealed,
        };
        const doing = build.mode === "create" ? "building" : build.mode === "update" ? "updating" : undefined;
        if (doing) context.emit({ type: "generation", subject: idOf(slot, build.number), state: doing });
      }
    }
    await execution.load(state, {
      kind: pass.kind,
      builds,
      planned: pass.units.flatMap(({ slots }) => slots.map(({ slot }) => slot)),
      existing: outputsByUnit(state, [
        ...scope.held,
        ...scope.removed.filter((generation) => pass.purpose !== "destroy" && marksOf(state, generation).served),
      ]),
      params: pass.ledger.params,
    });
  }

  async idle(): Promise<Record<string, BuildStatus>> {
    const { execution } = this.setting;
    if (!execution.runsProgram) return {};
    const { units, builds } = await execution.idle();
    this.declared = units.map(({ name }) => name);
    const missing =
      this.setting.pass.kind === "forward"
        ? this.setting.pass.units.find(({ name }) => !this.declared.includes(name))
        : undefined;
    if (missing)
      throw new ChangeoverError(`${missing.name} was in the plan, and the program no longer declares it.`, {
        fix: "Run again.",
      });
    return mapValues(builds, (build, slot) => ({ ...build, untouched: build.untouched && !this.hasChanged(slot) }));
  }

  release(): Promise<void> {
    return this.setting.execution.call("release");
  }

  async seal(slot: string): Promise<Seal> {
    const { context, execution, state, pass, guard } = this.setting;
    const build = pass.units.flatMap(({ slots }) => slots).find((order) => order.slot === slot)?.build;
    const id = idOf(slot, build?.number ?? 0);
    guard.checkComplete(id, execution.relay.registrations);
    const before = build?.mode === "update" ? undefined : find(state, slot, build?.number)?.seal;
    if (before) checkUnchanged(id, before, await execution.call("draft", slot));
    const { seal, sealUrn } = await execution.call("seal", slot, undefined);
    this.seals.set(id, sealUrn);
    if (build?.mode !== "same") context.emit({ type: "generation", subject: id, state: "verified" });
    return seal;
  }

  canHold(id: string): boolean {
    return (
      !this.setting.execution.runsProgram ||
      this.setting.execution.relay.held?.blockerOf([this.sealOf(id)]) === undefined
    );
  }

  async open(
    { name, slots, percent = 0 }: UnitOrder,
    served: Served[],
    confirmed: Record<string, Json> | undefined,
  ): Promise<void> {
    const { context, execution } = this.setting;
    if (!execution.runsProgram) return;
    for (const { slot, switches, serve, trial, build } of slots) {
      const number = trial ?? serve;
      this.switched ||= switches;
      if (switches && number !== undefined && build?.mode !== "update")
        context.emit({ type: "generation", subject: idOf(slot, number), state: "switching" });
    }
    const seals = served.map(({ id }) => this.sealOf(id));
    this.opened.add(name);
    execution.relay.gatesOpened(seals);
    await execution.call("open", { unit: name, seals, served, percent, confirmed });
  }

  async readersMoved(): Promise<boolean> {
    const { execution, stored, state, pass, scope } = this.setting;
    const orders = pass.units.flatMap(({ slots }) => slots);
    const left = state.generations.filter(
      ({ id, slot, number }) =>
        pass.remove.includes(id) ||
        orders.some((order) => order.slot === slot && order.switches && order.serve !== number),
    );
    const behind = new Set(stored.readersOf(left));
    const unregistered = scope.readers.filter(
      (urn) => !execution.relay.held?.wasSent(urn) && stored.checkpoint.get(urn),
    );
    // A resource that an `apply` declared for one generation goes with it. Any other was to move, and has not.
    const belongs = (urn: string): boolean => this.isComplete && behind.has(urn) && !stored.readsOutputs(urn);
    this.strays = unregistered.filter((urn) => !belongs(urn));
    const stuck = this.strays.find((urn) => behind.has(urn));
    if (!stuck) return true;
    throw new ChangeoverError(
      `${labelOf(stuck)} reads a generation that is going, and the program as it is now does not declare it.`,
      {
        fix: "Declare it again, or run `changeover up` first.",
      },
    );
  }

  steps: PassDriver["steps"] = (...args) => this.setting.execution.call("steps", ...args);
  confirm: PassDriver["confirm"] = (...args) => this.setting.execution.call("confirm", ...args);
  judge: PassDriver["judge"] = (...args) => this.setting.execution.call("judge", ...args);
  membership: PassDriver["membership"] = (...args) => this.setting.execution.call("membership", ...args);
  healthy: PassDriver["healthy"] = (...args) => this.setting.execution.call("healthy", ...args);

  /** Whether the engine has been sent a resource of the slot's live generation that the plan did not find unchanged. */
  private hasChanged(slot: string): boolean {
    const { execution, state, planned } = this.setting;
    const live = liveIn(state, slot);
    const type = live && typeOfGeneration(live);
    return [...execution.relay.registrations.values()].some(
      ({ urn, managed }) =>
        managed && generationTypeOf(urn) === type && !planned?.get(urn)?.every(({ op }) => op === "same"),
    );
  }

  private sealOf(id: string): string {
    const { state, stored } = this.setting;
    const generation = state.generations.find((each) => each.id === id);
    return this.seals.get(id) ?? (generation && stored.placementOf(generation).seal?.urn) ?? "";
  }

  /** Reports what a write of the ledger has made true. */
  private announce(ledger: Ledger): void {
    const { context } = this.setting;
    for (const [slot, record] of Object.entries(ledger.slots)) {
      const before = this.ledger.slots[slot];
      if (canonical(before) === canonical(record)) continue;
      const settled = before?.switching || before?.marks[record.live ?? 0]?.updating;
      if (record.live !== undefined && settled && !record.switching && !record.marks[record.live]?.updating) {
        context.emit({ type: "generation", subject: idOf(slot, record.live), state: "live" });
      }
      for (const [number, { retiring, served }] of Object.entries(record.marks)) {
        if (retiring && served && !before?.marks[number]?.retiring)
          context.emit({ type: "generation", subject: idOf(slot, Number(number)), state: "retiring" });
      }
    }
    this.ledger = ledger;
  }
}
