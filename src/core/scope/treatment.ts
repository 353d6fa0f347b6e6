import { type Json, mapValues, own } from "../data";
import type { FormerReader } from "../records";
import type { StoredResource } from "../stack/checkpoint";
import { mentions } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { attachesVolume } from "../stack/stores";
import type { Registration } from "../stack/update";
import { generationTypeOf, isPlain, isProvider, isUnit, rootType, typeOf, types } from "../stack/urn";
import { unitsOf } from "../state";
import type { Declarations } from "./declarations";
import { formerOf, lastSeen } from "./former";
import { guardOutdated, guardOwn, guardPlain, lacksField } from "./guard";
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

export class Treater {
  private readonly unfit: Unfit;

  constructor(private readonly update: Declarations) {
    this.unfit = new Unfit(update.setting);
  }

  decide(registration: Registration): Treatment {
    const { setting, scope } = this.update;
    const { urn, kind, needs } = registration;
    const stored = this.update.storedAs(urn);
    // Only its provider knows a remote component's outputs. The engine leaves alone those of its children that are not targeted.
    const isHeldRemote = kind === "remote" && stored?.urn === urn && scope.targets?.has(urn) === false;
    const answer: Treatment =
      isHeldRemote && !needs.some((need) => this.update.absent.has(need))
        ? { kind: "send" }
        : { kind: "answer", stored };
    if (typeOf(urn) === rootType) return { kind: "send" };
    if (!isPlain(urn)) {
      if (!scope.built.has(generationTypeOf(urn) ?? "")) return answer;
      guardOwn(setting, scope, registration);
      return { kind: "send" };
    }
    // The engine takes every provider for targeted, and what it is sent has today's credentials. A read changes nothing.
    if ((isProvider(urn) || kind === "read") && !needs.some((need) => this.update.absent.has(need)))
      return { kind: "send" };
    const treatment =
      setting.pass.kind === "forward" ? this.inForward(registration, answer) : this.inSettle(registration, answer);
    if (treatment.kind !== "send" || kind !== "custom") return treatment;
    const now = stored?.pendingReplacement ? undefined : stored;
    if (!this.unfit.isGiven(sentIn(registration, treatment.overrides), now?.inputs)) return treatment;
    return now ? this.unmoved(registration) : answer;
  }

  private inForward(registration: Registration, answer: Treatment): Treatment {
    const { setting, scope } = this.update;
    const { urn, needs } = registration;
    const isTargeted = scope.targets?.has(urn) ?? true;
    const aside = setting.pass.units.filter((unit) => unit.aside).map(({ name }) => name);
    const readsAside = (need: string): boolean =>
      !setting.pass.only && aside.includes(this.update.unitOfSeal(need) ?? "");
    // It reads a field that only the next generation will have, and its unit's turn has not come.
    const isEarly = !setting.pass.last && this.update.unitOf(urn) === undefined && lacksField(registration.inputs);
    const waits =
      isEarly || this.awaitsHandOver(urn) || needs.some((need) => this.update.absent.has(need) || readsAside(need));
    if (scope.spared.has(urn) && !waits && !setting.lessons.retry?.undeclared.has(urn)) return { kind: "missed" };
    if (waits || !scope.wants(urn))
      return isTargeted && this.update.storedAs(urn) ? this.unmoved(registration) : answer;
    if (!isTargeted) return { kind: "missed" };
    guardPlain(setting, registration);
    guardOutdated(setting, scope, registration);
    return { kind: "send" };
  }

  /** An edit to a volume's attachment is made in its unit's switch, when the work has stopped. */
  private awaitsHandOver(urn: string): boolean {
    const { pass, preview } = this.update.setting;
    const current = attachesVolume(urn) && !pass.last && !pass.only ? this.update.storedAs(urn) : undefined;
    if (!current || current.pendingReplacement || this.update.unitOf(urn) !== undefined) return false;
    return preview?.units.some(({ name, moves }) => moves.length > 0 && preview.readers.get(name)?.has(urn)) === true;
  }

  private inSettle(registration: Registration, answer: Treatment): Treatment {
    const { setting, scope } = this.update;
    const { urn, needs, kind, inputs } = registration;
    const current = this.update.storedAs(urn);
    if (isUnit(urn) && !current && scope.wants(urn)) return { kind: "send" };
    const former = this.formerOf(urn);
    const isSeal = (need: string): boolean => this.update.switching.includes(this.update.unitOfSeal(need) ?? "");
    const isNew = former
      ? !former.inputs
      : !current || (this.update.standIns.length > 0 && registration.inApply === true);
    const hasNowhereToGo =
      needs.some((need) => this.update.standIns.includes(need) || this.update.undone.has(need)) ||
      mentions(inputs, scope.traces);
    if (
      this.update.restoring.length > 0 &&
      isNew &&
      hasNowhereToGo &&
      !this.isNeeded(urn) &&
      (!current || scope.wants(urn))
    ) {
      if (current) this.update.undone.add(urn);
      return { kind: "answer", stored: current };
    }
    // An `apply` on the generation that readers move to may declare resources that the stack does not have.
    const follows = needs.some(
      (need) => isSeal(need) || (this.update.sent.get(need)?.inApply && !this.update.storedAs(need)),
    );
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
      !this.update.restoring.includes(scope.readers.get(urn) ?? "");
    if (!current && !former?.inputs && !repeatsRelease && !isOwnToGeneration && !scope.vanished.has(urn)) return answer;
    if (kind !== "custom") return { kind: "send", without: this.unwanted(registration) };
    const hasMoved = (need: string): boolean =>
      scope.readers.has(need) && this.update.sent.has(need) && (!former || this.formerOf(need)?.inputs !== undefined);
    const moves = scope.readers.has(urn) || !current;
    const reader = {
      registration,
      current: current ?? begun,
      former,
      moves,
      isSeal,
      hasMoved,
      unitOf: (seal: string) => this.update.unitOfSeal(seal),
    };
    return this.sending(registration, settledInputs(setting, scope, reader));
  }

  /** A unit that has left the program has no gate, so its open switch does not keep a reader from being put back. */
  private formerOf(urn: string): FormerReader | undefined {
    const { state, preview } = this.update.setting;
    const gone = unitsOf(state).filter((unit) => preview?.units.every(({ name }) => name !== unit));
    const entryAt = (name = ""): FormerReader | undefined => formerOf(state.ledger, name, this.update.restoring, gone);
    return entryAt(urn) ?? entryAt(this.update.scope.renames.get(urn));
  }

  /** For a resource that the patterns take in, and that must stay as it is. */
  private unmoved(registration: Registration): Treatment {
    if (registration.kind !== "custom") return { kind: "send", without: this.unwanted(registration) };
    const never = (): boolean => false;
    const reader = {
      registration,
      current: this.update.storedAs(registration.urn),
      former: undefined,
      moves: false,
      isSeal: never,
      hasMoved: never,
      unitOf: () => undefined,
    };
    return this.sending(registration, settledInputs(this.update.setting, this.update.scope, reader));
  }

  private sending(registration: Registration, overrides: Overrides): Treatment {
    const { checkpoint } = this.update.setting.stored;
    const canBeNamed = (urn: string): boolean =>
      this.update.sent.has(urn) ||
      (checkpoint.get(urn) !== undefined &&
        !this.update.scope.targets?.has(urn) &&
        !this.update.standIns.includes(urn));
    for (const override of Object.values(overrides)) override.reads = override.reads.filter(canBeNamed);
    return { kind: "send", overrides, without: this.unwanted(registration, overrides) };
  }

  /** A reader that stays on the generation which stands in keeps its dependency, or nothing would show that. */
  private unwanted(registration: Registration, overrides?: Overrides): string[] {
    const stays = mentions(sentIn(registration, overrides), this.update.scope.traces);
    // An edit that is not applied must not make it a reader of another unit.
    const declared = Object.values(registration.reads).flat();
    const units = Object.entries(registration.reads)
      .flatMap(([key, urns]) => (own(overrides, key)?.reads.length ? (own(overrides, key)?.reads ?? []) : urns))
      .map((urn) => this.update.unitOfSeal(urn));
    const isUnread = (need: string): boolean =>
      typeOf(need) === types.seal && declared.includes(need) && !units.includes(this.update.unitOfSeal(need));
    return registration.needs.filter(
      (need) => this.update.absent.has(need) || (this.update.standIns.includes(need) && !stays) || isUnread(need),
    );
  }

  private isNeeded(urn: string): boolean {
    const { stored } = this.update.setting;
    return stored.checkpoint.withDependencies(stored.urnsOf(this.update.scope.held)).has(urn);
  }
}

export function sentIn({ inputs }: Registration, overrides: Overrides | undefined): Record<string, Json> {
  return overrides ? { ...inputs, ...mapValues(overrides, ({ value }) => value ?? null) } : inputs;
}
