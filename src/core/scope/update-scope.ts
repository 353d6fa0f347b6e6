// Holds one update to its scope: what becomes of each resource that the program declares, and whether the update may delete.

import { liveGenerations } from "../baseline";
import { canonical, type Json, mapValues, own } from "../data";
import { ChangeoverError } from "../errors";
import { type Failure, type Pass, slotOrders } from "../pass";
import type { FormerReader, Ledger } from "../records";
import type { StoredResource } from "../stack/checkpoint";
import { mentions } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { attachesVolume, changesAddress } from "../stack/stores";
import { isChange, isProvided, mainStep, type Registration } from "../stack/update";
import {
  generationTypeOf,
  isDefaultProvider,
  isPlain,
  isProvider,
  isUnit,
  labelOf,
  rootType,
  typeOf,
  types,
} from "../stack/urn";
import { exportedToWire, isSameValue } from "../stack/values";
import { find, marksOf, recordOf, unitsOf } from "../state";
import { type EngineFault, failureOf, subjectsIn } from "./faults";
import { formerOf, lastSeen, rememberReaders } from "./former";
import { guardMissing, guardOutdated, guardOwn, guardPlain, lacksField, surprise } from "./guard";
import type { Scope, Setting } from "./scope";
import { scopeOf } from "./scope-of";
import { isBlindRepeat } from "./settle-scope";
import { type Overrides, settledInputs } from "./settled-inputs";
import { Unfit } from "./unfit";

export type Treatment =
  /** It goes to the engine. `without` are dependencies that it must not be stored with. */
  | { kind: "send"; overrides?: Overrides; without?: string[] }
  /** The engine does not hear of it, and the program gets what is stored. */
  | { kind: "answer"; stored: StoredResource | undefined }
  /** The pass has left it out by mistake, and must start again. */
  | { kind: "missed" };

/** For a program that only looks at the stack. Providers get today's credentials, and remote components their outputs. */
export function readOnly({ checkpoint }: Stored, { urn, kind, needs }: Registration): Treatment {
  const stored = checkpoint.get(urn);
  const isSent = (isProvider(urn) && isPlain(urn)) || kind === "read" || (kind === "remote" && stored !== undefined);
  const isKnown = needs.every((need) => checkpoint.get(need) || isProvider(need) || typeOf(need) === rootType);
  return typeOf(urn) === rootType || (isSent && isKnown && (isPlain(urn) || kind === "remote"))
    ? { kind: "send" }
    : { kind: "answer", stored };
}

export interface UpdateEnd {
  /** The update may end well, and Pulumi then deletes what is targeted and was not sent. Otherwise it must be failed. */
  deletes: boolean;
  /** It has deletes to make that it could not, and another try can. Or its deletes may undo its work. */
  again: boolean;
}

export class UpdateScope {
  readonly scope: Scope;
  private readonly sent = new Map<string, Registration>();
  /** Resources that the program declared, and that do not exist when this pass is over. */
  private readonly absent = new Set<string>();
  /** Readers that a failed switch created, and that going back deletes. */
  private readonly undone = new Set<string>();
  private readonly restoring: string[];
  private readonly switching: string[];
  /** Seals that a gate shows only so that the program declares its readers. */
  private readonly standIns: string[];
  private readonly unfit: Unfit;

  /** A reader that this update has moved may have given its server another address. */
  hasReaddressed = false;

  constructor(readonly setting: Setting) {
    const { pass, state, stored, lessons } = setting;
    const orders = slotOrders(pass);
    // What a try has applied is due again once the readers are to be somewhere else.
    if (lessons.retry?.switches !== switchesOf(pass)) lessons.retry = undefined;
    this.scope = scopeOf(setting);
    this.unfit = new Unfit(setting);
    this.restoring = orders.filter(({ restores }) => restores).map(({ unit }) => unit);
    this.switching = orders.filter(({ switches }) => switches).map(({ unit }) => unit);
    this.standIns = orders.flatMap(({ slot, standIn }) => {
      const generation = find(state, slot, standIn);
      return (generation && stored.placementOf(generation).seal?.urn) ?? [];
    });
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
    const treatment = this.decide(registration);
    const { urn } = registration;
    if (treatment.kind === "send" && isProvided(registration)) guardMissing(registration, treatment.overrides);
    if (treatment.kind === "send") this.sent.set(urn, registration);
    else if (treatment.kind === "missed") this.setting.lessons.missed.add(urn);
    else if (!treatment.stored || this.undone.has(urn)) this.absent.add(urn);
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
    else if (pass.kind === "forward" || this.switching.length > 0) lessons.applied.set(urn, inputs);
  }

  explain(fault: EngineFault): Failure {
    const { urn = "" } = fault;
    const subject = subjectsIn(this.setting.state, this.scope.built)(urn);
    const unit = isPlain(urn) ? this.unitOf(urn) : undefined;
    return { ...failureOf(fault, subject, unit), where: this.sent.get(urn)?.where };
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
      this.switching.length > 0 ||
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
      const [planned, current] = [preview?.registrations.get(urn)?.inputs, this.storedAs(urn)];
      if (pass.kind !== "forward" || read !== unit || !attachesVolume(urn) || !planned || !current) return false;
      const step = mainStep(preview?.steps.get(urn));
      const applied = lessons.applied.get(urn) ?? current.inputs;
      return step?.op === "replace" && Object.keys(planned).some((key) => !isSameValue(planned[key], applied?.[key]));
    });
  }

  private noteReaddressing(registration: Registration, overrides: Overrides | undefined): void {
    const { readdressing } = this.setting.lessons;
    const { urn } = registration;
    const sent = sentIn(registration, overrides);
    const current = this.storedAs(urn);
    const isMoved =
      current?.pendingReplacement || Object.keys(sent).some((key) => !isSameValue(sent[key], current?.inputs?.[key]));
    // A provider may store an input in another spelling, so the same inputs count only once.
    if (isMoved && this.unitOf(urn) !== undefined && readdressing.get(urn) !== canonical(sent))
      this.hasReaddressed = true;
    readdressing.set(urn, canonical(sent));
  }

  /** The unit whose switch a plain resource is part of. */
  private unitOf(urn: string): string | undefined {
    const { needs = [] } = this.sent.get(urn) ?? {};
    return (
      needs.map((need) => this.unitOfSeal(need)).find((unit) => this.switching.includes(unit ?? "")) ??
      this.scope.readers.get(urn)
    );
  }

  /**
   * The update has renamed a resource that an untargeted one depends on. The engine would store that dependency twice
   * if it got the stub, so this update must fail, and the next one finds the new name.
   */
  get hasRenamed(): boolean {
    const { renames, targets } = this.scope;
    const isLeftOut = (urn: string): boolean => targets?.has(urn) === false && !this.sent.has(urn);
    return [...renames].some(
      ([urn, former]) => this.sent.has(urn) && this.setting.stored.checkpoint.dependentsOf(former).some(isLeftOut),
    );
  }

  /** Refuses to go on if a generation that is about to retire has a reader that would be left on it. */
  checkReaders(): void {
    const { stored } = this.setting;
    const { removed, deletable } = this.scope;
    const left = stored
      .readersOf(removed)
      .find((urn) => stored.checkpoint.get(urn) && !this.isAccounted(urn) && !deletable.has(urn));
    if (left) throw undeclared(left);
  }

  /** `complete`: every gate has opened, so the program has declared all that it will. */
  end(complete: boolean): UpdateEnd {
    const { pass, stored, lessons } = this.setting;
    const { checkpoint } = stored;
    const { targets, deletable, expendable, urgent, readers, keepsOldCopy, traces } = this.scope;
    const isTargeted = (urn: string): boolean => isPlain(urn) && (targets?.has(urn) ?? true);
    const unsent = checkpoint.resources
      .filter((resource) => !resource.delete && !resource.viewOf && isTargeted(resource.urn))
      .map(({ urn }) => urn)
      .filter(
        (urn) =>
          !this.isAccounted(urn) && !isDefaultProvider(urn) && typeOf(urn) !== types.ledger && typeOf(urn) !== rootType,
      );
    const isTakenIn = (urn: string): boolean => expendable.has(urn) && lessons.retry?.undeclared.has(urn) === true;
    const mayGo = (urn: string): boolean =>
      this.undone.has(urn) ||
      ((deletable.has(urn) || isTakenIn(urn)) &&
        (complete || pass.kind === "forward" || !stored.declaredInApply().has(urn)));
    const staying = unsent.filter((urn) => !mayGo(urn));
    if (pass.kind === "settle" && this.switching.length > 0 && pass.purpose !== "repeat") {
      const left = staying.find((urn) => readers.has(urn) && mentions(checkpoint.get(urn)?.inputs, traces));
      if (left) throw undeclared(left);
    }
    if (pass.purpose === "rollback") {
      const kinds = [...this.sent.values()].filter(({ inApply }) => inApply).map(({ urn }) => typeOf(urn));
      const last = unsent.find((urn) => urgent.has(urn) && this.wasBefore(urn) && !kinds.includes(typeOf(urn)));
      if (last) throw undeclared(last);
    }
    const unplanned =
      pass.last &&
      !lessons.retry &&
      staying.find((urn) => checkpoint.get(urn)?.custom && this.setting.preview?.registrations.has(urn));
    if (unplanned) throw surprise(labelOf(unplanned), "the program no longer declares it", undefined);

    const replacedNow = [...this.sent.values()]
      .filter(({ urn, answer }) => answer?.id && isPlain(urn) && answer.id !== (this.storedAs(urn)?.id ?? answer.id))
      .map(({ urn }) => urn);
    const replaced = [...replacedNow, ...checkpoint.oldCopies.map(({ urn }) => urn)].filter(isTargeted);
    const kept = replaced.filter((urn) => keepsOldCopy(urn, replacedNow.includes(urn)));
    const earlier = lessons.retry;
    lessons.retry = undefined;
    if (staying.length + kept.length === 0 && !this.hasRenamed)
      return { deletes: true, again: pass.underPlan === true && this.undoesMove(replaced) };

    const isSwitch = this.switching.length > 0;
    const due = [
      ...replaced.filter((urn) => !kept.includes(urn) && (!isSwitch || this.unitOf(urn) !== undefined)),
      ...unsent.filter((urn) => mayGo(urn) && (!isSwitch || urgent.has(urn) || this.undone.has(urn))),
      ...this.scope.removed,
    ];
    if (due.length === 0) return { deletes: false, again: false };
    const blocker = [...staying, ...kept].find(
      (urn) => earlier?.undeclared.has(urn) || (kept.includes(urn) && earlier?.applied.has(urn)),
    );
    if (blocker) {
      throw new ChangeoverError(
        `Pulumi cannot make this pass's deletes without deleting ${labelOf(blocker)}, which must stay.`,
        {
          code: "plan-refused",
          fix: "Declare it as it was, and change it in a run of its own.",
        },
      );
    }
    lessons.retry = {
      switches: switchesOf(pass),
      applied: new Set([...(earlier?.applied ?? []), ...this.sent.keys()]),
      undeclared: new Set([...(earlier?.undeclared ?? []), ...staying]),
    };
    return { deletes: false, again: true };
  }

  /** An old copy that no sweep could delete may detach the very server that readers have just been moved to. */
  private undoesMove(replaced: string[]): boolean {
    const { pass, state, stored } = this.setting;
    const copies = stored.checkpoint.oldCopies.filter(
      ({ urn }) => replaced.includes(urn) && this.unitOf(urn) !== undefined,
    );
    const arrived = slotOrders(pass).flatMap(
      ({ slot, switches, serve }) => (switches && find(state, slot, serve)) || [],
    );
    return copies.some(({ inputs }) =>
      mentions(
        inputs,
        arrived.flatMap((each) => stored.identityOf(each)),
      ),
    );
  }

  /** A unit that has left the program has no gate, so its open switch does not keep a reader from being put back. */
  private formerOf(urn: string): FormerReader | undefined {
    const { state, preview } = this.setting;
    const gone = unitsOf(state).filter((unit) => preview?.units.every(({ name }) => name !== unit));
    const entryAt = (name = ""): FormerReader | undefined => formerOf(state.ledger, name, this.restoring, gone);
    return entryAt(urn) ?? entryAt(this.scope.renames.get(urn));
  }

  /** It is more than what an open switch has added. */
  private wasBefore(urn: string): boolean {
    const { state, stored } = this.setting;
    return stored.checkpoint.get(urn)?.custom === true && stored.naming([urn], liveGenerations(state)).length > 0;
  }

  private storedAs(urn: string): StoredResource | undefined {
    const { checkpoint } = this.setting.stored;
    return checkpoint.get(urn) ?? checkpoint.get(this.scope.renames.get(urn) ?? "");
  }

  /** The engine has heard of this stored resource: under its name, under a new one, or from a remote component above it. */
  private isAccounted(urn: string): boolean {
    const { stored, preview } = this.setting;
    if (this.sent.has(urn) || [...this.scope.renames].some(([name, former]) => former === urn && this.sent.has(name)))
      return true;
    if (mainStep(preview?.steps.get(urn))?.op === "delete" && !this.scope.readers.has(urn)) return false;
    for (let above = stored.checkpoint.get(urn)?.parent; above; above = stored.checkpoint.get(above)?.parent)
      if (this.sent.get(above)?.kind === "remote") return true;
    return false;
  }

  private unitOfSeal(urn: string): string | undefined {
    if (typeOf(urn) !== types.seal) return undefined;
    const { pass, state, stored } = this.setting;
    const type = generationTypeOf(urn) ?? "";
    const known = state.generations.find((generation) => stored.placementOf(generation).type === type);
    if (known) return recordOf(state, known.slot)?.unit;
    return slotOrders(pass).find(({ slot, build }) => this.scope.built.get(type)?.id === `${slot} ${build?.number}`)
      ?.unit;
  }

  private decide(registration: Registration): Treatment {
    const { setting, scope } = this;
    const { urn, kind, needs } = registration;
    const stored = this.storedAs(urn);
    // Only its provider knows a remote component's outputs. The engine leaves alone those of its children that are not targeted.
    const isHeldRemote = kind === "remote" && stored?.urn === urn && scope.targets?.has(urn) === false;
    const answer: Treatment =
      isHeldRemote && !needs.some((need) => this.absent.has(need)) ? { kind: "send" } : { kind: "answer", stored };
    if (typeOf(urn) === rootType) return { kind: "send" };
    if (!isPlain(urn)) {
      if (!scope.built.has(generationTypeOf(urn) ?? "")) return answer;
      guardOwn(setting, scope, registration);
      return { kind: "send" };
    }
    // The engine takes every provider for targeted, and what it is sent has today's credentials. A read changes nothing.
    if ((isProvider(urn) || kind === "read") && !needs.some((need) => this.absent.has(need))) return { kind: "send" };
    const treatment =
      setting.pass.kind === "forward" ? this.inForward(registration, answer) : this.inSettle(registration, answer);
    if (treatment.kind !== "send" || kind !== "custom") return treatment;
    const now = stored?.pendingReplacement ? undefined : stored;
    if (!this.unfit.isGiven(sentIn(registration, treatment.overrides), now?.inputs)) return treatment;
    return now ? this.unmoved(registration) : answer;
  }

  private inForward(registration: Registration, answer: Treatment): Treatment {
    const { setting, scope } = this;
    const { urn, needs } = registration;
    const isTargeted = scope.targets?.has(urn) ?? true;
    const aside = setting.pass.units.filter((unit) => unit.aside).map(({ name }) => name);
    const readsAside = (need: string): boolean => !setting.pass.only && aside.includes(this.unitOfSeal(need) ?? "");
    // It reads a field that only the next generation will have, and its unit's turn has not come.
    const isEarly = !setting.pass.last && this.unitOf(urn) === undefined && lacksField(registration.inputs);
    const waits =
      isEarly || this.awaitsHandOver(urn) || needs.some((need) => this.absent.has(need) || readsAside(need));
    if (scope.spared.has(urn) && !waits && !setting.lessons.retry?.undeclared.has(urn)) return { kind: "missed" };
    if (waits || !scope.wants(urn)) return isTargeted && this.storedAs(urn) ? this.unmoved(registration) : answer;
    if (!isTargeted) return { kind: "missed" };
    guardPlain(setting, registration);
    guardOutdated(setting, scope, registration);
    return { kind: "send" };
  }

  /** An edit to a volume's attachment is made in its unit's switch, when the work has stopped. */
  private awaitsHandOver(urn: string): boolean {
    const { pass, preview } = this.setting;
    const current = attachesVolume(urn) && !pass.last && !pass.only ? this.storedAs(urn) : undefined;
    if (!current || current.pendingReplacement || this.unitOf(urn) !== undefined) return false;
    return preview?.units.some(({ name, moves }) => moves.length > 0 && preview.readers.get(name)?.has(urn)) === true;
  }

  private inSettle(registration: Registration, answer: Treatment): Treatment {
    const { setting, scope } = this;
    const { urn, needs, kind, inputs } = registration;
    const current = this.storedAs(urn);
    if (isUnit(urn) && !current && scope.wants(urn)) return { kind: "send" };
    const former = this.formerOf(urn);
    const isSeal = (need: string): boolean => this.switching.includes(this.unitOfSeal(need) ?? "");
    const isNew = former ? !former.inputs : !current || (this.standIns.length > 0 && registration.inApply === true);
    const hasNowhereToGo =
      needs.some((need) => this.standIns.includes(need) || this.undone.has(need)) || mentions(inputs, scope.traces);
    if (this.restoring.length > 0 && isNew && hasNowhereToGo && !this.isNeeded(urn) && (!current || scope.wants(urn))) {
      if (current) this.undone.add(urn);
      return { kind: "answer", stored: current };
    }
    // An `apply` on the generation that readers move to may declare resources that the stack does not have.
    const follows = needs.some((need) => isSeal(need) || (this.sent.get(need)?.inApply && !this.storedAs(need)));
    const isAdded = setting.preview?.registrations.has(urn) || setting.lessons.edits.has(urn);
    const isOwnToGeneration =
      !current &&
      follows &&
      !isAdded &&
      (registration.inApply || !needs.some(isSeal)) &&
      !isBlindRepeat(setting) &&
      !scope.namesOnlyResting(inputs);
    if (!scope.wants(urn)) {
      if (isOwnToGeneration) return { kind: "missed" };
      return current && scope.targets?.has(urn) && scope.targets.has(current.urn) ? this.unmoved(registration) : answer;
    }
    // A run that applies no edit repeats only a create that was begun, and with the settings that it had.
    const begun =
      current || setting.pass.underPlan || setting.pass.purpose !== "repeat" ? undefined : lastSeen(setting, urn);
    const repeatsRelease =
      setting.pass.purpose === "repeat" &&
      (setting.pass.underPlan || begun !== undefined) &&
      !this.restoring.includes(scope.readers.get(urn) ?? "");
    if (!current && !former?.inputs && !repeatsRelease && !isOwnToGeneration && !scope.vanished.has(urn)) return answer;
    if (kind !== "custom") return { kind: "send", without: this.unwanted(registration) };
    const hasMoved = (need: string): boolean =>
      scope.readers.has(need) && this.sent.has(need) && (!former || this.formerOf(need)?.inputs !== undefined);
    const moves = scope.readers.has(urn) || !current;
    const reader = {
      registration,
      current: current ?? begun,
      former,
      moves,
      isSeal,
      hasMoved,
      unitOf: (seal: string) => this.unitOfSeal(seal),
    };
    return this.sending(registration, settledInputs(setting, scope, reader));
  }

  /** For a resource that the patterns take in, and that must stay as it is. */
  private unmoved(registration: Registration): Treatment {
    if (registration.kind !== "custom") return { kind: "send", without: this.unwanted(registration) };
    const never = (): boolean => false;
    const reader = {
      registration,
      current: this.storedAs(registration.urn),
      former: undefined,
      moves: false,
      isSeal: never,
      hasMoved: never,
      unitOf: () => undefined,
    };
    return this.sending(registration, settledInputs(this.setting, this.scope, reader));
  }

  private sending(registration: Registration, overrides: Overrides): Treatment {
    const { checkpoint } = this.setting.stored;
    const canBeNamed = (urn: string): boolean =>
      this.sent.has(urn) ||
      (checkpoint.get(urn) !== undefined && !this.scope.targets?.has(urn) && !this.standIns.includes(urn));
    for (const override of Object.values(overrides)) override.reads = override.reads.filter(canBeNamed);
    return { kind: "send", overrides, without: this.unwanted(registration, overrides) };
  }

  /** A reader that stays on the generation which stands in keeps its dependency, or nothing would show that. */
  private unwanted(registration: Registration, overrides?: Overrides): string[] {
    const stays = mentions(sentIn(registration, overrides), this.scope.traces);
    // An edit that is not applied must not make it a reader of another unit.
    const declared = Object.values(registration.reads).flat();
    const units = Object.entries(registration.reads)
      .flatMap(([key, urns]) => (own(overrides, key)?.reads.length ? (own(overrides, key)?.reads ?? []) : urns))
      .map((urn) => this.unitOfSeal(urn));
    const isUnread = (need: string): boolean =>
      typeOf(need) === types.seal && declared.includes(need) && !units.includes(this.unitOfSeal(need));
    return registration.needs.filter(
      (need) => this.absent.has(need) || (this.standIns.includes(need) && !stays) || isUnread(need),
    );
  }

  private isNeeded(urn: string): boolean {
    const { stored } = this.setting;
    return stored.checkpoint.withDependencies(stored.urnsOf(this.scope.held)).has(urn);
  }
}

function sentIn({ inputs }: Registration, overrides: Overrides | undefined): Record<string, Json> {
  return overrides ? { ...inputs, ...mapValues(overrides, ({ value }) => value ?? null) } : inputs;
}

function switchesOf(pass: Pass): string {
  return JSON.stringify(
    slotOrders(pass).flatMap(({ slot, switches, serve, trial }) => (switches ? [slot, serve, trial] : [])),
  );
}

function undeclared(urn: string): ChangeoverError {
  return new ChangeoverError(
    `${labelOf(urn)} reads a generation that is going, and the program as it is now does not declare it.`,
    {
      code: "plan-refused",
      fix: "Declare it again, or run `changeover up` first.",
    },
  );
}
