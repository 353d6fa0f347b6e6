// A preview previews the program with each unit built as a generation that it already has, to learn what must change.
import { type Json, own, unknownValue } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { abridge } from "../../core/explain";
import {
  comparisons,
  declaredSlots,
  movesFor,
  outdatedIn,
  type SlotGoal,
  type UnitGoal,
  withRenames,
} from "../../core/goal";
import type { Baseline } from "../../core/records";
import type { Served } from "../../core/served";
import { outputsByUnit, servedOf } from "../../core/served";
import { isBookkeeping, labelOf } from "../../core/stack/urn";
import { find, idOf, liveIn, type State, slotOf, slotsOf } from "../../core/state";
import type { BuildDirective, Declared } from "../../protocol/messages";
import { reach } from "../../pulumi/checkpoint";
import type { EngineStep } from "../../pulumi/engine-events";
import type { Registration } from "../../pulumi/registration";
import type { Stored } from "../../pulumi/stored";
import type { Context } from "../context";
import { EngineEnded, Execution } from "../engine/execution";
import { refuseUnsafe } from "./refusals";
import { type ForcedRebuild, type Verdict, verdictOn } from "./verdict";

export interface PlanRequest {
  params: Record<string, Json>;
  /** By generation. */
  forced: Map<string, ForcedRebuild>;
  /** Runs health checks, to put unhealthy members first. */
  probes: boolean;
  /** Refuses changes that no trigger asked for. */
  onlyTriggered?: boolean | undefined;
  /** `maxAge` is no reason. */
  ageless?: boolean | undefined;
  /** Generations that are replaced if they still fail their checks. */
  suspects?: string[] | undefined;
  /** Asks what the program alone would change, were it to read `baseline`. The `candidates` of `unsettled` units are unknown. */
  pinned?: { baseline: Baseline; unsettled: string[] } | undefined;
}

export interface Preview {
  units: UnitGoal[];
  /** The state, with renames applied. */
  state: State;
  /** What the engine would do, by URN. */
  steps: Map<string, EngineStep[]>;
  registrations: Map<string, Registration>;
}

/** `meanwhile` can use the program, fully loaded, before the preview ends. */
export async function previewProgram(
  context: Context,
  stored: Stored,
  state: State,
  request: PlanRequest,
  meanwhile?: (execution: Execution, result: Preview) => Promise<void>,
): Promise<Preview> {
  const choices = new Map(state.generations.map(({ slot }) => [slot, comparisons(state, slot)]));
  for (;;) {
    const execution = await Execution.start(context, stored, {
      preview: true,
      runsProgram: true,
    });
    const outcome = await new Previewer(context, execution, stored, state, request, choices)
      .run()
      .then(async (result) => {
        if (result) await meanwhile?.(execution, result);
        return result;
      })
      .catch((error: Error) => error);
    const complete = outcome !== undefined && !(outcome instanceof Error);
    const faults = await execution.finish(complete, complete);
    const fault = faults.find(({ urn }) => urn && !isBookkeeping(urn)) ?? faults[0];
    if (outcome instanceof Error && !(fault && outcome instanceof EngineEnded)) throw outcome;
    if (fault && outcome) {
      const subject = fault.urn && !isBookkeeping(fault.urn) ? `${labelOf(fault.urn)}: ` : "";
      throw new ChangeoverError(subject + fault.message, {
        where: execution.relay.registrations.get(fault.urn ?? "")?.where,
      });
    }
    if (complete) return outcome;
  }
}

class Previewer {
  private readonly verdicts = new Map<string, Verdict>();
  /** By seal: the units whose outputs are not known yet. */
  private readonly changing = new Map<string, string>();

  constructor(
    private readonly context: Context,
    private readonly execution: Execution,
    private readonly stored: Stored,
    private state: State,
    private readonly request: PlanRequest,
    /** By slot: the generations still to compare with. */
    private readonly choices: Map<string, number[]>,
  ) {}

  /** Returns nothing if a waiting candidate is not what the program describes, and the live generation must be tried. */
  async run(): Promise<Preview | undefined> {
    const { execution, state, choices } = this;
    const builds: Record<string, BuildDirective> = {};
    for (const [slot, [number]] of choices) {
      const generation = find(state, slot, number);
      if (!generation) continue;
      const { birth, seal } = generation;
      builds[slot] = {
        mode: "same",
        number: birth.number,
        reason: birth.reason,
        why: birth.why,
        stored: { urn: this.stored.placementOf(generation).urn, birth, seal },
      };
    }
    const others = state.generations.filter(({ slot, number }) => own(builds, slot)?.number !== number);
    const { params, pinned } = this.request;
    const existing = outputsByUnit(state, others);
    for (const unit of pinned?.unsettled ?? []) existing[unit] = [unknownValue];
    await execution.load(state, { kind: "preview", builds, planned: [], existing, params }, pinned?.baseline.watched);
    const declared = await this.walk();

    const misses = [...this.verdicts]
      .flatMap(([slot, { change, draft }]) => (change ? [choices.get(draft.formerly ?? slot) ?? []] : []))
      .filter((left) => left.length > 1);
    for (const left of misses) left.shift();
    if (misses.length > 0) return undefined;
    const units = await Promise.all(declared.map((unit) => this.goalOf(unit)));
    const { steps, relay } = execution;
    const result = { units, state: this.state, steps, registrations: relay.registrations };
    refuseUnsafe(result, this.stored, this.verdicts);
    return result;
  }

  /** Judges each build once it is complete, and opens its unit's gate: with real outputs only if nothing will change. */
  private async walk(): Promise<Declared[]> {
    const opened = new Set<string>();
    for (;;) {
      const { units, builds } = await this.execution.idle();
      const closed = units.filter(({ name }) => !opened.has(name));
      const ready = closed.filter((unit) => declaredSlots(unit).every((slot) => own(builds, slot)?.phase === "ready"));
      const stuck = closed[0];
      if (!stuck) return units;
      if (ready.length === 0) {
        const waitsFor = declaredSlots(stuck)
          .map((slot) => own(builds, slot)?.waitsFor)
          .find(Boolean);
        throw new ChangeoverError(`${stuck.name} waits for ${waitsFor}, which never finishes.`, {
          fix: "Look for a cycle: a unit cannot read its own outputs or an activate step's result, nor anything that does.",
          where: stuck.where,
        });
      }
      await Promise.all(ready.flatMap((unit) => declaredSlots(unit).map((slot) => this.judge(unit, slot))));
      for (const unit of ready) {
        await this.open(unit);
        opened.add(unit.name);
      }
    }
  }

  private async judge(unit: Declared, slot: string): Promise<void> {
    const { context, execution, stored } = this;
    const draft = await execution.call("seal", slot, undefined);
    context.today[slot] = draft.seal;
    await execution.heardOf(draft.sealUrn);
    const former = draft.formerly ?? slot;
    const number = this.choices.get(former)?.[0];
    const demand = await this.demandOn(idOf(former, number ?? 0));
    this.state = withRenames(this.state, [{ slot, unit: unit.name, formerly: draft.formerly }]);
    const { state } = this;
    const { ageless, pinned } = this.request;
    const evidence = { execution, stored, state, draft, demand, compared: find(state, slot, number) };
    const aging = ageless ? { ...unit, maxAge: undefined } : unit;
    this.verdicts.set(slot, verdictOn({ ...evidence, unit: aging, pinned: pinned !== undefined }));
  }

  private async demandOn(id: string): Promise<ForcedRebuild | undefined> {
    const { execution, request, state } = this;
    const suspect = state.generations.find((generation) => generation.id === id && request.suspects?.includes(id));
    const fails = suspect && !(await execution.call("healthy", servedOf(state.ledger, suspect), false));
    return fails ? { reason: "unhealthy", why: "it keeps failing its checks" } : request.forced.get(id);
  }

  private async open(unit: Declared): Promise<void> {
    const { state } = this;
    const slots = declaredSlots(unit);
    const verdicts = slots.flatMap((slot) => this.verdicts.get(slot) ?? []);
    const isLive = ({ compared }: Verdict): boolean =>
      compared !== undefined && compared === liveIn(state, compared.slot);
    const shrinks = slotsOf(state, unit.name).some((slot) => !slots.includes(slot) && liveIn(state, slot));
    // A fleet shows its readers other members after each batch, so nothing short of no change at all is known.
    const known =
      verdicts.every((verdict) => verdict.adopts || (!verdict.change && (isLive(verdict) || !unit.members))) &&
      !shrinks;
    const seals = verdicts.map(({ draft }) => draft.sealUrn);
    if (!known) for (const seal of seals) this.changing.set(seal, unit.name);
    const served = verdicts.map(({ draft, compared }, index): Served => {
      const blank = {
        id: "",
        unit: unit.name,
        member: unit.members?.[index],
        steps: [],
        memory: {},
        results: {},
        onTrial: false,
      };
      return { ...(compared ? servedOf(state.ledger, compared) : blank), outputs: draft.seal.outputs };
    });
    const given = this.given(unit, verdicts);
    const confirmed =
      given || (known && verdicts.every(isLive)) ? (own(state.ledger.confirmed, unit.name) ?? {}) : undefined;
    this.execution.relay.gatesOpened(seals);
    await this.execution.call("open", {
      unit: unit.name,
      seals,
      served: given ?? (known ? served : undefined),
      percent: 0,
      confirmed,
    });
  }

  /** What a unit served on the pinned baseline. Its readers get that even if it would change. */
  private given({ name }: Declared, verdicts: Verdict[]): Served[] | undefined {
    const served = this.request.pinned?.baseline.served.filter(({ unit }) => unit === name) ?? [];
    if (served.length === 0) return undefined;
    return served.map((each) => {
      // An edit can change what `build` returns, and no generation with it.
      const same = verdicts.find(({ compared, change }) => compared?.id === each.id && !change);
      return { ...each, outputs: same ? same.draft.seal.outputs : each.outputs, steps: [], memory: {}, onTrial: false };
    });
  }

  private async goalOf(declared: Declared): Promise<UnitGoal> {
    const { execution, state } = this;
    const { where: _, ...unit } = declared;
    const slots = (unit.members ?? [undefined]).map((member): SlotGoal => {
      const slot = slotOf(unit.name, member);
      const verdict = this.verdicts.get(slot) as Verdict;
      const { change, compared, adopts, draft } = verdict;
      const place = { slot, unit: unit.name, member, formerly: draft.formerly };
      if (!change) return { ...place, matches: compared?.number };
      const follows = this.upstreamOf(verdict).filter((name) => name !== unit.name);
      const vague = change.why.length > 0 && change.why.every((phrase) => phrase.endsWith("will change"));
      const why = vague && follows.length > 0 ? [`it reads ${follows.join(" and ")}`] : abridge(change.why);
      return { ...place, adopts, change: { ...change, why, follows } };
    });
    const serving = slotsOf(state, unit.name).flatMap((slot) => liveIn(state, slot) ?? []);
    const changes = outdatedIn(state, slots, []).length > 0 || (unit.cluster && serving.length > slots.length);
    const probed = this.request.probes && unit.members && changes ? serving : [];
    const healthy = await Promise.all(
      probed.map((generation) => execution.call("healthy", servedOf(state.ledger, generation), false)),
    );
    const unhealthy = probed.filter((_, index) => !healthy[index]).map(({ slot }) => slot);
    const outdated = outdatedIn(state, slots, unhealthy).map(({ member }) => member ?? unit.name);
    const stages = outdated.length > 0 ? await execution.call("stages", unit.name, outdated) : [];
    return { ...unit, slots, moves: movesFor(state, unit, slots, stages, unhealthy) };
  }

  private upstreamOf({ draft, uncertain }: Verdict): string[] {
    if (!uncertain) return [];
    const needed = reach([draft.sealUrn], (urn) => this.execution.relay.registrations.get(urn)?.needs ?? []);
    return [...new Set([...needed].flatMap((urn) => this.changing.get(urn) ?? []))];
  }
}
