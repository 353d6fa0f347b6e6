// The core's PassDriver, on a real update and a real program.
import { type Json, mapValues } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { type Failure, slotOrders, type UnitOrder } from "../../core/pass";
import type { BuildStatus, PassDriver } from "../../core/pass-driver";
import { directiveFor } from "../../core/program";
import type { Ledger, Seal } from "../../core/records";
import { guardComplete, guardFingerprint } from "../../core/scope/guard";
import type { Setting } from "../../core/scope/scope";
import type { UpdateScope } from "../../core/scope/update-scope";
import type { Served } from "../../core/served";
import { contentsFrom } from "../../core/stack/contents";
import { typeOfGeneration } from "../../core/stack/stored";
import { isProvided } from "../../core/stack/update";
import { generationTypeOf } from "../../core/stack/urn";
import { find, idOf, liveIn } from "../../core/state";
import { encode } from "../../format/decode";
import type { Execution } from "../engine/execution";
import type { EventBody } from "../events";

export class PulumiPassDriver implements PassDriver {
  private readonly setting: Setting;
  private declared: string[] = [];
  private readonly opened = new Set<string>();
  private readonly seals = new Map<string, string>();
  private ledger: Ledger;
  private sequence: number;
  private written: unknown;
  private hasStored = false;

  constructor(
    private readonly execution: Execution,
    readonly scope: UpdateScope,
    private readonly emit: (event: EventBody) => void,
    readonly paused: PassDriver["paused"] = () => {},
  ) {
    this.setting = scope.setting;
    this.ledger = scope.setting.stored.state.ledger;
    ({ sequence: this.sequence, text: this.written } = scope.setting.stored.newest);
  }

  async store(ledger: Ledger): Promise<void> {
    const { execution } = this;
    const text = encode(ledger);
    // An unchanged ledger is registered under its old name, so that a quiet run changes nothing.
    if (text !== this.written) this.sequence++;
    else if (this.hasStored) return;
    this.written = text;
    this.hasStored = true;
    await execution.writeLedger(this.sequence, text);
    this.announce(ledger);
  }

  async start(): Promise<void> {
    const { execution, setting, scope } = this;
    if (!execution.runsProgram) return;
    for (const { slots, stage } of setting.pass.units) {
      if (stage) this.emit({ type: "stage", stage });
      for (const { slot, build } of slots) {
        const doing =
          build?.mode === "create" || build?.mode === "finish"
            ? "building"
            : build?.mode === "update"
              ? "updating"
              : undefined;
        if (build && doing) this.emit({ type: "generation", subject: idOf(slot, build.number), state: doing });
      }
    }
    await execution.load(setting.state, directiveFor(setting, scope.scope));
  }

  async idle(): Promise<Record<string, BuildStatus>> {
    const { execution } = this;
    if (!execution.runsProgram) return {};
    const { units, builds } = await execution.idle();
    this.declared = units.map(({ name }) => name);
    const missing =
      this.setting.pass.kind === "forward"
        ? this.setting.pass.units.find(({ name }) => !this.declared.includes(name))
        : undefined;
    if (missing)
      throw new ChangeoverError(`${missing.name} was in the plan, and the program no longer declares it.`, {
        code: "plan-refused",
        fix: "Run again.",
      });
    return mapValues(builds, (build, slot) => ({ ...build, untouched: build.untouched && !this.hasChanged(slot) }));
  }

  release(): Promise<void> {
    return this.execution.call("release");
  }

  async holdSteps(held: boolean): Promise<void> {
    if (this.execution.runsProgram) await this.execution.call("holdSteps", held);
  }

  async seal(slot: string): Promise<Seal> {
    const { execution, setting } = this;
    const { scope } = this.scope;
    const build = slotOrders(setting.pass).find((order) => order.slot === slot)?.build;
    const id = idOf(slot, build?.number ?? 0);
    guardComplete(setting, scope, id, execution.registrations);
    const before = build?.mode === "update" ? undefined : find(setting.state, slot, build?.number)?.seal;
    if (before) guardFingerprint(id, before, await execution.call("draft", slot));
    const [type = ""] = [...scope.built].find(([, each]) => each.id === id) ?? [];
    for (const { urn, kind } of execution.registrations.values())
      if (kind === "custom" && generationTypeOf(urn) === type) await execution.heardOf(urn);
    const { seal, sealUrn } = await execution.call("seal", slot, contentsFrom(execution, type));
    this.seals.set(id, sealUrn);
    if (build?.mode !== "same") this.emit({ type: "generation", subject: id, state: "verified" });
    return seal;
  }

  canHold(id: string): boolean {
    return !this.execution.runsProgram || this.execution.relay.held?.blockerOf([this.sealOf(id)]) === undefined;
  }

  async open(
    { name, slots, percent = 0 }: UnitOrder,
    served: Served[],
    confirmed: Record<string, Json> | undefined,
  ): Promise<void> {
    const { execution } = this;
    if (!execution.runsProgram) return;
    for (const { slot, switches, serve, trial, build } of slots) {
      const number = trial ?? serve;
      if (switches && number !== undefined && build?.mode !== "update")
        this.emit({ type: "generation", subject: idOf(slot, number), state: "switching" });
    }
    const seals = served.map(({ id }) => this.sealOf(id));
    this.opened.add(name);
    await execution.open({ unit: name, seals, served, percent, confirmed });
  }

  async end(): Promise<{ failures: Failure[]; again: boolean }> {
    const { execution } = this;
    const complete = this.declared.every((name) => this.opened.has(name));
    const { deletes, again } = this.scope.end(complete);
    if (deletes) await execution.during(execution.relay.held?.keepRest() ?? Promise.resolve());
    // After a switch the program still has confirm steps to run, and with a gate closed it could not end by itself.
    const ends = deletes && complete && this.setting.pass.last === true;
    const faults = await (ends ? execution.endWithProgram() : execution.end(deletes));
    return { failures: faults.map((fault) => this.scope.explain(fault)), again };
  }

  steps: PassDriver["steps"] = (...args) => this.execution.call("steps", ...args);
  confirm: PassDriver["confirm"] = (unit, answering) => this.execution.call("confirm", unit, false, answering);
  judge: PassDriver["judge"] = (...args) => this.execution.call("judge", ...args);
  membership: PassDriver["membership"] = (...args) => this.execution.call("membership", ...args);
  health: PassDriver["health"] = (...args) => this.execution.call("health", ...args);

  /** Whether the engine has been sent a resource of the slot's live generation that the plan did not find unchanged. */
  private hasChanged(slot: string): boolean {
    const { state, preview } = this.setting;
    const live = liveIn(state, slot);
    const type = live && typeOfGeneration(live);
    return [...this.execution.registrations.values()].some(
      (each) =>
        isProvided(each) &&
        generationTypeOf(each.urn) === type &&
        !preview?.steps.get(each.urn)?.every(({ op }) => op === "same"),
    );
  }

  private sealOf(id: string): string {
    const { state, stored } = this.setting;
    const generation = state.generations.find((each) => each.id === id);
    return this.seals.get(id) ?? (generation && stored.placementOf(generation).seal?.urn) ?? "";
  }

  /** Reports what a write of the ledger has made true. */
  private announce(ledger: Ledger): void {
    for (const [slot, record] of Object.entries(ledger.slots)) {
      const before = this.ledger.slots[slot];
      const settled = before?.switching || before?.marks[record.live ?? 0]?.resealed;
      if (record.live !== undefined && settled && !record.switching && !record.marks[record.live]?.updating) {
        this.emit({ type: "generation", subject: idOf(slot, record.live), state: "live" });
      }
      for (const [number, { retiring, served }] of Object.entries(record.marks)) {
        if (retiring && served && !before?.marks[number]?.retiring)
          this.emit({ type: "generation", subject: idOf(slot, Number(number)), state: "retiring" });
      }
    }
    this.ledger = ledger;
  }
}
