// Holds one update to its scope, and keeps what it teaches for the passes after it.

import { canonical, type Json, mapValues, own } from "../data";
import type { Failure } from "../pass";
import type { Ledger } from "../records";
import { attachesVolume, changesAddress } from "../stack/stores";
import { isChange, isProvided, mainStep, type Registration } from "../stack/update";
import { isPlain } from "../stack/urn";
import { exportedToWire, isSameValue } from "../stack/values";
import { marksOf } from "../state";
import { Declarations } from "./declarations";
import { type EngineFault, failureOf, subjectsIn } from "./faults";
import { rememberReaders } from "./former";
import { guardMissing } from "./guard";
import type { Scope, Setting } from "./scope";
import { scopeOf } from "./scope-of";
import type { Overrides } from "./settled-inputs";
import { sentIn, Treater, type Treatment } from "./treatment";
import { checkReaders, endOf, forgetStaleRetry, type UpdateEnd } from "./update-end";

export class UpdateScope {
  readonly scope: Scope;
  private readonly update: Declarations;
  private readonly treater: Treater;

  /** A reader that this update has moved may have given its server another address. */
  hasReaddressed = false;

  constructor(readonly setting: Setting) {
    forgetStaleRetry(setting);
    this.scope = scopeOf(setting);
    this.update = new Declarations(setting, this.scope);
    this.treater = new Treater(this.update);
  }

  remember(ledger: Ledger, units: string[]): Ledger {
    return rememberReaders(ledger, this.setting, this.scope, units);
  }

  /** A gate has opened on something new, or a step has run. */
  acted(): void {
    this.setting.lessons.hasActed = true;
  }

  /** Called before the engine hears of a resource. Throws to stop the pass. */
  treat(registration: Registration): Treatment {
    const treatment = this.treater.decide(registration);
    const { urn } = registration;
    if (treatment.kind === "send" && isProvided(registration)) guardMissing(registration, treatment.overrides);
    if (treatment.kind === "send") this.update.sent.set(urn, registration);
    else if (treatment.kind === "missed") this.setting.lessons.missed.add(urn);
    else if (!treatment.stored || this.update.undone.has(urn)) this.update.absent.add(urn);
    return treatment;
  }

  /** Called when the engine has answered. */
  registered(registration: Registration, treatment: Treatment): void {
    const { lessons, preview, pass } = this.setting;
    const { urn, inputs } = registration;
    const step = mainStep(preview?.steps.get(urn));
    if (isProvided(registration) && (!step || isChange(step))) lessons.hasActed = true;
    if (!isPlain(urn) || !this.scope.wants(urn) || treatment.kind !== "send") return;
    if (changesAddress(urn)) this.noteReaddressing(registration, treatment.overrides);
    const overridden = Object.keys(treatment.overrides ?? {}).length > 0;
    if (overridden) lessons.applied.delete(urn);
    else if (pass.kind === "forward" || this.update.switching.length > 0) lessons.applied.set(urn, inputs);
  }

  explain(fault: EngineFault): Failure {
    const { urn = "" } = fault;
    const subject = subjectsIn(this.setting.state, this.scope.built)(urn);
    const unit = isPlain(urn) ? this.update.unitOf(urn) : undefined;
    return { ...failureOf(fault, subject, unit), where: this.update.sent.get(urn)?.where };
  }

  /** The stack's outputs to store in this pass, if any. A settle pass applies no edit, so it adds and removes none. */
  stackOutputs(declared: Record<string, Json>): Record<string, Json> | undefined {
    const { pass, stored } = this.setting;
    if (!pass.writesOutputs || pass.kind === "forward") return pass.writesOutputs ? declared : undefined;
    return mapValues(
      stored.checkpoint.root?.outputs ?? {},
      (value, name) => own(declared, name) ?? exportedToWire(value),
    );
  }

  /** Whether the pass has anything for the program to do. */
  get needsProgram(): boolean {
    const { pass, state, stored } = this.setting;
    const { removed, replayed } = this.scope;
    const retiring = state.generations.filter(({ id }) => pass.remove.includes(id) && !pass.skipRetire.includes(id));
    const hasRetireSteps = retiring.some((generation) => {
      const { served, retired } = marksOf(state, generation);
      return (
        served && !retired && generation.seal?.steps.some(({ phase }) => phase === "retire" || phase === "handOver")
      );
    });
    // Providers come from the program with today's credentials, so it runs wherever a provider is to delete something.
    const deletes = stored.managedIn(removed).length + stored.readersOf(removed).length + replayed.length > 0;
    return (
      pass.kind === "forward" ||
      pass.purpose === "sweep" ||
      this.update.switching.length > 0 ||
      hasRetireSteps ||
      deletes ||
      Boolean(pass.check?.length || pass.writesOutputs) ||
      pass.units.some(({ cluster }) => cluster)
    );
  }

  /** Whether this pass detaches a volume from a generation of the unit, even if that is the one that readers stay on. */
  reattaches(unit: string): boolean {
    const { pass, preview, lessons } = this.setting;
    return [...this.scope.readers].some(([urn, read]) => {
      const [planned, current] = [preview?.registrations.get(urn)?.inputs, this.update.storedAs(urn)];
      if (pass.kind !== "forward" || read !== unit || !attachesVolume(urn) || !planned || !current) return false;
      const step = mainStep(preview?.steps.get(urn));
      const applied = lessons.applied.get(urn) ?? current.inputs;
      return step?.op === "replace" && Object.keys(planned).some((key) => !isSameValue(planned[key], applied?.[key]));
    });
  }

  get hasRenamed(): boolean {
    return this.update.hasRenamed;
  }

  checkReaders(): void {
    checkReaders(this.update);
  }

  end(complete: boolean): UpdateEnd {
    return endOf(this.update, complete);
  }

  private noteReaddressing(registration: Registration, overrides: Overrides | undefined): void {
    const { readdressing } = this.setting.lessons;
    const { urn } = registration;
    const sent = sentIn(registration, overrides);
    const current = this.update.storedAs(urn);
    const isMoved =
      current?.pendingReplacement || Object.keys(sent).some((key) => !isSameValue(sent[key], current?.inputs?.[key]));
    // A provider may store an input in another spelling, so the same inputs count only once.
    if (isMoved && this.update.unitOf(urn) !== undefined && readdressing.get(urn) !== canonical(sent))
      this.hasReaddressed = true;
    readdressing.set(urn, canonical(sent));
  }
}
