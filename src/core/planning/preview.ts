// Previews the program with each unit built as a generation that it already has, to learn what must change.

import { translated } from "../addresses";
import { canonical, hasUnknown, type Json, own, unknownValue } from "../data";
import { ChangeoverError } from "../errors";
import {
  comparisons,
  declaredSlots,
  type ForcedRebuild,
  movesFor,
  outdatedIn,
  type SlotGoal,
  type UnitGoal,
  whyOf,
  withRenames,
} from "../goal";
import { dataOf, withDataMarks, withoutScratch } from "../holders";
import type { BuildStatus } from "../pass-driver";
import { asStored, type BuildDirective, type Declared, type Draft, type Opening } from "../program";
import { awaitsPromotion } from "../promotion";
import { fieldsBeyond, type Health, outputsByUnit, type Served, servedOf } from "../served";
import { reach } from "../stack/checkpoint";
import { type Stored, typeOfGeneration } from "../stack/stored";
import { isStore } from "../stack/stores";
import { type Exchange, isChange, mainStep } from "../stack/update";
import { generationTypeOf } from "../stack/urn";
import {
  find,
  type Generation,
  generationsOf,
  idOf,
  liveIn,
  marksOf,
  recordOf,
  type State,
  slotOf,
  slotsOf,
} from "../state";
import type { Stage } from "../strategy";
import { causeOf, spuriousWarning } from "./cause";
import { refuseDataLoss, refuseHalfDestroyed, refuseTriggersOnData } from "./data-loss";
import { diffSlot, type SlotDiff } from "./diff";
import { refuseUnsafeHandOver } from "./hand-over-refusals";
import { linksOf } from "./links";
import { refuseTakenName, refuseUnmeasured, refuseUnsafe } from "./refusals";
import type { PlanRequest, Preview } from "./request";

/** A running Pulumi preview and the user's program, or a simulation. */
export interface PreviewDriver extends Exchange {
  /** `existing` is what `candidates` shows of the generations that are not built. */
  load(builds: Record<string, BuildDirective>, existing: Record<string, Json[]>): Promise<void>;
  /** Resolves when the program can do nothing more by itself. */
  idle(): Promise<{ units: Declared[]; builds: Record<string, BuildStatus> }>;
  /** Resolves once `steps` has all of the build's resources. */
  draft(slot: string): Promise<Draft>;
  open(opening: Opening): Promise<void>;
  health(member: Served): Promise<Health>;
  stages(unit: string, outdated: string[]): Promise<Stage[]>;
}

/** One plan's previews. It takes a second when a waiting candidate is not what the program describes. */
export class Planner {
  /** By slot: the generations still to compare with. */
  private readonly choices: Map<string, number[]>;
  private readonly addedOutputs: Preview["addedOutputs"] = new Map();

  constructor(
    private readonly stored: Stored,
    private readonly state: State,
    private readonly request: PlanRequest,
    private readonly now: number,
  ) {
    this.choices = new Map(state.generations.map(({ slot }) => [slot, comparisons(state, slot)]));
    for (const { id, slot, number, attempt } of state.generations)
      if (attempt && request.retry?.includes(id)) this.choices.set(slot, [number]);
  }

  /**
   * Whether the engine's step for this resource is a diff that nothing explains. The program must then be given the
   * stored outputs, or all that reads them would look changed too.
   */
  isSpurious(urn: string, exchange: Exchange): boolean {
    const { stored, state, request } = this;
    const step = mainStep(exchange.steps.get(urn));
    const live = state.generations.find(
      (each) => typeOfGeneration(each) === generationTypeOf(urn) && liveIn(state, each.slot) === each,
    );
    return (
      !!step &&
      !!live?.seal &&
      isChange(step) &&
      causeOf(step, exchange, stored, request, marksOf(state, live)) === "spurious"
    );
  }

  /** Returns nothing if another preview is needed. */
  preview(driver: PreviewDriver): Promise<Preview | undefined> {
    return new Walk(driver, this.stored, this.state, this.request, this.now, this.choices, this.addedOutputs).run();
  }
}

type ReaderChanges = Pick<UnitGoal, "dropsReaders" | "addsReaders">;

class Walk {
  private readonly diffs = new Map<string, SlotDiff>();
  private readonly warnings: string[] = [];
  /** By seal: the units whose outputs are not known yet. */
  private readonly changing = new Map<string, string>();

  constructor(
    private readonly driver: PreviewDriver,
    private readonly stored: Stored,
    private state: State,
    private readonly request: PlanRequest,
    private readonly now: number,
    private readonly choices: Map<string, number[]>,
    private readonly addedOutputs: Preview["addedOutputs"],
  ) {}

  async run(): Promise<Preview | undefined> {
    const { driver, stored, state, choices, request } = this;
    const builds: Record<string, BuildDirective> = {};
    for (const [slot, [number]] of choices) {
      const generation = find(state, slot, number);
      if (generation) builds[slot] = asStored(stored, generation);
    }
    const others = state.generations.filter(({ slot, number }) => own(builds, slot)?.number !== number);
    const existing = outputsByUnit(state, others);
    for (const unit of request.pinned?.unsettled ?? []) existing[unit] = [unknownValue];
    await driver.load(builds, existing);
    const declared = await this.openAll();

    this.state = withDataMarks(this.state, declared);
    for (const { compared, change } of this.diffs.values())
      if (compared && change && request.retry?.includes(compared.id))
        throw cannotRetry(compared.id, whyOf({ ...change, follows: [] }));
    const misses = [...this.diffs]
      // A candidate that an interrupted `replace` left must not take the place of data that this run has not named.
      .filter(([slot, { change }]) => change || this.isUnnamedData(liveIn(this.state, slot)))
      .map(([slot, { draft }]) => choices.get(draft.formerly ?? slot) ?? [])
      .filter((left) => left.length > 1);
    for (const left of misses) left.shift();
    if (misses.length > 0) return undefined;

    const built = declared.flatMap((unit) =>
      this.diffsOf(unit).map(({ draft }): [string, string] => [generationTypeOf(draft.urn) ?? "", unit.name]),
    );
    const { steps, registrations } = driver;
    const { readers, linked } = linksOf(registrations, new Map(built), stored, this.state);
    const dropped = stored.undeclaredIn(driver);
    const changesTo = (name: string, urns: Set<string> = readers.get(name) ?? new Set()): ReaderChanges => ({
      dropsReaders: [
        ...dropped.filter((urn) => urns.has(urn)),
        ...stored.naming(dropped, generationsOf(this.state, name)),
      ].some((urn) => !stored.declaredInApply().has(urn)),
      addsReaders: [...urns].some((urn) => mainStep(steps.get(urn))?.op === "create"),
    });
    const units = await Promise.all(
      declared.map((unit) => this.goalOf(unit, linked.get(unit.name) ?? [unit.name], changesTo(unit.name))),
    );
    const warnings = [...this.diffs.values()].flatMap(({ spurious, compared, change }) =>
      change ? [] : spurious.map((step) => spuriousWarning(step, compared?.id ?? "", driver, !!request.beforeRefresh)),
    );
    const storesAtRisk = declared
      .filter(({ inPlace }) => inPlace.length === 0)
      .flatMap((unit) =>
        this.diffsOf(unit).flatMap(({ parts }) => withoutScratch(parts, unit.scratch).filter(isStore)),
      );
    warnings.push(...this.warnings);
    const drafted = declared.flatMap(declaredSlots).map((slot) => {
      const { draft, compared } = this.diffs.get(slot) as SlotDiff;
      return { slot, type: generationTypeOf(draft.urn) ?? "", seal: draft.seal, compared };
    });
    const result = {
      units,
      state: this.state,
      steps,
      registrations,
      readers,
      storesAtRisk,
      warnings,
      builds: drafted,
      addedOutputs: this.addedOutputs,
      now: this.now,
    };
    refuseUnsafe(result, stored, this.diffs);
    if (!request.deleteData) return result;
    for (const unit of declared) {
      refuseHalfDestroyed(this.state, unit);
      for (const slot of declaredSlots(unit)) {
        refuseTriggersOnData(unit, slot, this.diffs.get(slot) as SlotDiff);
        refuseUnmeasured(unit, this.diffs.get(slot) as SlotDiff);
      }
    }
    refuseUnsafeHandOver(result, stored, request.assumeStopped ?? []);
    warnings.push(...refuseDataLoss(result, this.diffs, request.deleteData, stored));
    return result;
  }

  private isUnnamedData(generation: Generation | undefined): boolean {
    if (!generation || this.request.deleteData?.includes(generation.birth.name)) return false;
    return dataOf(this.state, generation) !== undefined;
  }

  private diffsOf(unit: Declared): SlotDiff[] {
    return declaredSlots(unit).flatMap((slot) => this.diffs.get(slot) ?? []);
  }

  /** Compares each build once it is complete, and opens its unit's gate. */
  private async openAll(): Promise<Declared[]> {
    const opened = new Set<string>();
    for (;;) {
      const { units, builds } = await this.driver.idle();
      const closed = units.filter(({ name }) => !opened.has(name));
      const ready = closed.filter((unit) => declaredSlots(unit).every((slot) => own(builds, slot)?.phase === "ready"));
      const [first] = closed;
      if (!first) return units;
      if (ready.length === 0) {
        const waitsFor = declaredSlots(first)
          .map((slot) => own(builds, slot)?.waitsFor)
          .find(Boolean);
        throw new ChangeoverError(`${first.name} waits for ${waitsFor}, which never finishes.`, {
          code: "invalid-program",
          fix: "Look for a cycle: a unit cannot read its own outputs or an activate step's result, nor anything that does.",
          where: first.where,
        });
      }
      await Promise.all(ready.flatMap((unit) => declaredSlots(unit).map((slot) => this.compare(unit, slot))));
      for (const unit of ready) {
        await this.open(unit);
        opened.add(unit.name);
      }
    }
  }

  private async compare(unit: Declared, slot: string): Promise<void> {
    const { driver, stored, request, now } = this;
    const draft = await driver.draft(slot);
    const former = draft.formerly ?? slot;
    const number = this.choices.get(former)?.[0];
    const member = unit.members?.find((key) => slotOf(unit.name, key) === slot);
    const demand = await this.forcedOn(idOf(former, number ?? 0));
    if (draft.formerly) refuseTakenName(this.state, unit, draft.formerly);
    this.state = withRenames(this.state, [{ slot, unit: unit.name, member, formerly: draft.formerly }]);
    this.state = withDataMarks(this.state, [unit]);
    const { state } = this;
    const compared = find(state, slot, number);
    // With no minimum, the members that are left of a cluster may be none.
    const risksData = this.isUnnamedData(liveIn(state, slot)) || (unit.cluster && !unit.minHealthy);
    const forced = demand?.carried && risksData ? undefined : demand;
    if (forced !== demand)
      this.warnings.push(
        `A \`replace\` of ${slot} did not finish, and is given up because it could delete data. To do it, run \`changeover replace '${slot}'\`.`,
      );
    if (compared?.seal) {
      const added = Object.entries(fieldsBeyond(compared.seal.outputs, draft.seal.outputs));
      this.addedOutputs.set(compared.birth.name, Object.fromEntries(added.filter(([, value]) => !hasUnknown(value))));
    }
    this.diffs.set(slot, diffSlot({ exchange: driver, stored, state, request, unit, draft, compared, forced, now }));
  }

  private async forcedOn(id: string): Promise<ForcedRebuild | undefined> {
    const { driver, request, state } = this;
    const suspect = state.generations.find((generation) => generation.id === id && request.suspects?.includes(id));
    const fails = suspect && (suspect.lost || (await driver.health(servedOf(state.ledger, suspect))) === "dead");
    return fails ? { reason: "unhealthy", why: "it keeps failing its checks" } : request.forced.get(id);
  }

  /** Readers get real outputs only if those are sure to be what they will get. Unknown ones carry the change on to them. */
  private async open(unit: Declared): Promise<void> {
    const { state } = this;
    const slots = declaredSlots(unit);
    const diffs = this.diffsOf(unit);
    const isLive = ({ compared }: SlotDiff): boolean =>
      compared !== undefined && compared.id === liveIn(state, compared.slot)?.id;
    const shrinks = slotsOf(state, unit.name).some((slot) => !slots.includes(slot) && liveIn(state, slot));
    // A fleet shows its readers other members after each batch, so nothing short of no change at all is known.
    // A candidate that is to wait changes nothing yet, so those that read it must be known as its followers.
    const mayWait = ({ compared }: SlotDiff): boolean =>
      !compared?.seal ||
      (!this.request.promote?.includes(compared.id) &&
        (this.request.defers || unit.promote === "manual" || awaitsPromotion(state, compared)));
    const stays = diffs.every(
      (diff) => diff.adopts || (!diff.change && (isLive(diff) || (!unit.members && !mayWait(diff)))),
    );
    const known = !shrinks && (stays || (diffs.every(isLive) && (await this.keepsOutputs(unit))));
    const seals = diffs.map(({ draft }) => draft.sealUrn);
    if (!known) for (const seal of seals) this.changing.set(seal, unit.name);
    const served = diffs.map((diff, index): Served => {
      const blank = {
        id: "",
        unit: unit.name,
        member: unit.members?.[index],
        steps: [],
        memory: {},
        results: {},
        onTrial: false,
      };
      return { ...(diff.compared ? servedOf(state.ledger, diff.compared) : blank), outputs: outputsOf(diff) };
    });
    const given = this.given(unit, diffs);
    const confirmed =
      given || (stays && !shrinks && diffs.every(isLive)) ? (own(state.ledger.confirmed, unit.name) ?? {}) : undefined;
    await this.driver.open({
      unit: unit.name,
      seals,
      served: given ?? (known ? served : undefined),
      percent: 0,
      confirmed,
    });
  }

  /** Whether the unit changes only in place, and is seen to return what it did. */
  private async keepsOutputs(unit: Declared): Promise<boolean> {
    const changed = this.diffsOf(unit).filter(({ change }) => change);
    const isSteady = ({ change, compared, draft }: SlotDiff): boolean =>
      !change?.rebuild &&
      !recordOf(this.state, compared?.slot ?? "")?.switching &&
      !change?.differences.some(({ kind }) => kind === "unfinished" || kind === "lost") &&
      canonical(draft.seal.outputs) === canonical(compared?.seal?.outputs);
    if (!changed.every(isSteady) || ((unit.members?.length ?? 0) > 1 && this.isRead(unit.name))) return false;
    const keys = changed.map(({ compared }) => compared?.birth.member ?? unit.name);
    return (await this.driver.stages(unit.name, keys)).every(({ method }) => method === "inPlace");
  }

  /** Whether the stack has a resource or another unit that reads this one. */
  private isRead(name: string): boolean {
    const { state, stored } = this;
    const own = generationsOf(state, name);
    const isUsed = state.generations.some(
      (each) => !own.includes(each) && own.some(({ id }) => each.uses.includes(id)),
    );
    return isUsed || stored.readersOf(own).length > 0;
  }

  /** What a unit served on the pinned baseline. Its readers get that even if it would change. */
  private given({ name }: Declared, diffs: SlotDiff[]): Served[] | undefined {
    const served = this.request.pinned?.baseline.served.filter(({ unit }) => unit === name) ?? [];
    if (served.length === 0) return undefined;
    return served.map((each) => {
      // An edit can change what `build` returns, and no generation with it.
      const same = diffs.find(({ compared, change }) => compared?.id === each.id && !change);
      const { moved } = this.state.generations.find(({ id }) => id === each.id) ?? {};
      const outputs = same ? outputsOf(same) : translated(each.outputs, moved);
      return { ...each, outputs, steps: [], memory: {}, onTrial: false };
    });
  }

  private async goalOf(declared: Declared, linked: string[], readers: ReaderChanges): Promise<UnitGoal> {
    const { driver, state } = this;
    const { where: _, ...unit } = declared;
    const slots = (unit.members ?? [undefined]).map((member) => this.slotGoal(unit.name, member));
    const serving = slotsOf(state, unit.name).flatMap((slot) => liveIn(state, slot) ?? []);
    const changes = outdatedIn(state, slots, []).length > 0 || (unit.cluster && serving.length > slots.length);
    const canAnswer = (each: Generation): unknown => each.lost ?? each.seal ?? marksOf(state, each).joined;
    const probed = this.request.probes && unit.members && changes ? serving.filter(canAnswer) : [];
    const health = await Promise.all(
      probed.map((each) => (each.lost ? "dead" : driver.health(servedOf(state.ledger, each)))),
    );
    const unhealthy = probed.filter((_, index) => health[index] === "dead").map(({ slot }) => slot);
    const outdated = outdatedIn(state, slots, unhealthy).map(({ member }) => member ?? unit.name);
    const stages = outdated.length > 0 ? await driver.stages(unit.name, outdated) : [];
    const fields = this.diffsOf(declared).flatMap(({ draft }) => Object.keys(fieldsBeyond({}, draft.seal.outputs)));
    const isRead = readers.addsReaders || this.isRead(unit.name);
    return {
      ...unit,
      isRead,
      isNew: serving.length === 0,
      slots,
      linked,
      ...readers,
      fields: [...new Set(fields)],
      moves: movesFor(state, unit, slots, stages, unhealthy, isRead),
    };
  }

  private slotGoal(unit: string, member: string | undefined): SlotGoal {
    const slot = slotOf(unit, member);
    const diff = this.diffs.get(slot) as SlotDiff;
    const { change, compared, adopts, draft, spurious } = diff;
    const live = liveIn(this.state, slot);
    const isHeld = live && live.id === compared?.id && (change || spurious.length > 0);
    const addedOutputs = isHeld ? this.addedOutputs.get(live.birth.name) : undefined;
    const place = { slot, unit, member, formerly: draft.formerly, addedOutputs };
    if (!change) return { ...place, matches: compared?.number, spurious: spurious.length > 0 };
    const follows = this.upstreamOf(diff).filter((name) => name !== unit);
    const adopted = [...this.driver.steps].flatMap(([urn, steps]) =>
      adopts && generationTypeOf(urn) === generationTypeOf(draft.urn) ? (mainStep(steps)?.old?.urn ?? []) : [],
    );
    return { ...place, adopts, adopted, change: { ...change, follows } };
  }

  private upstreamOf({ draft, uncertain }: SlotDiff): string[] {
    if (!uncertain) return [];
    const needed = reach([draft.sealUrn], (urn) => this.driver.registrations.get(urn)?.needs ?? []);
    return [...new Set([...needed].flatMap((urn) => this.changing.get(urn) ?? []))];
  }
}

function cannotRetry(id: string, why: string[]): ChangeoverError {
  return new ChangeoverError(
    `${id} cannot go on from where it stopped, because more than its later steps differs: ${why.join(", ")}.`,
    {
      code: "plan-refused",
      fix: "Undo that change, or run `changeover up` to build a clean generation.",
    },
  );
}

function outputsOf({ draft, compared }: SlotDiff): Json {
  return translated(draft.seal.outputs, compared?.moved);
}
