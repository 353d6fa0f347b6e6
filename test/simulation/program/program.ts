// The generated program as the SDK would run it, with the library's answers to the command.
// Each task waits for what it reads, and those that can go on take turns at random.

import { releasedIn, translated } from "../../../src/core/addresses";
import { isRecord, type Json, own } from "../../../src/core/data";
import { Interrupted } from "../../../src/core/errors";
import { declaredSlots, formerSlot } from "../../../src/core/goal";
import { probeTiming } from "../../../src/core/health";
import type { Failure } from "../../../src/core/pass";
import type { Declared, Opening, PassDirective } from "../../../src/core/program";
import type { Attempt, Seal, StoredStep } from "../../../src/core/records";
import type { Health, Served } from "../../../src/core/served";
import { rootType, types } from "../../../src/core/stack/urn";
import { type State, slotOf } from "../../../src/core/state";
import { inBatches, type Stage, weightsFor } from "../../../src/core/strategy";
import type { StepCall } from "../model/cloud";
import type { StepPhase } from "../model/faults";
import { type ReaderSpec, slowCheck, typeOfReader, type UnitSpec } from "../model/program";
import { kindOf, unknown } from "../pulumi/backend";
import type { Values } from "../pulumi/engine";
import type { Relay } from "../run/relay";
import type { Session } from "../run/session";
import { Build } from "./build";

const urns = new Map<string, Map<string, string>>();

/** The same text is the same string, so that the core's maps need not hash it again. */
export function urnIn(above: string, type: string, name: string) {
  const chain = above === "" ? type : `${above}$${type}`;
  const named = urns.get(chain) ?? urns.set(chain, new Map()).get(chain);
  return named?.get(name) ?? (named?.set(name, `urn:pulumi:dev::sim::${chain}::${name}`).get(name) as string);
}

export const root = urnIn("", rootType, "sim-dev");

/** An Output that has resolved, with the resources that it depends on. */
export interface Resolved {
  value: Json | undefined;
  from: string[];
}

/** Yields `false` while it waits, and `true` between two things that it does. */
export type Task = Generator<boolean, void>;

export class RunningProgram {
  /** By role or door: what its readers get. */
  readonly targets = new Map<string, Resolved>();
  key: Resolved | undefined;
  released = false;
  holdsSteps = false;
  private readonly gates = new Map<string, Opening>();
  private readonly builds: Build[] = [];
  private readonly declared: Declared[];
  private tasks: Task[];

  constructor(
    readonly session: Session,
    private readonly state: State,
    private readonly directive: Omit<PassDirective, "kind"> & { kind: string },
    readonly isDryRun: boolean,
    private readonly send: Relay["register"],
    readonly storeAttempt: (urn: string, attempt: Attempt) => void,
  ) {
    const { key, plain, units, readers } = session.program;
    this.register(undefined, rootType, root, {});
    this.declared = units.map((spec) => {
      const { name, members, keepPrevious, onFailure, minHealthy, cluster, heal, readsCandidates } = spec;
      return {
        ...{ name, members, keepPrevious, onFailure, minHealthy, cluster, heal, readsCandidates, where: undefined },
        hasHealth: minHealthy !== undefined,
        inPlace: spec.update === "inPlace" ? declaredSlots(spec) : [],
        scratch: spec.scratch || undefined,
      };
    });
    this.tasks = [
      ...(key ? [this.declareKey(key)] : []),
      ...plain.map((server) => this.declarePlain(server)),
      ...units.map((spec) => this.declareUnit(spec)),
      ...readers.map((spec) => (spec.each ? this.declareEach(spec) : this.declareReader(spec))),
    ];
  }

  get isPreview() {
    return this.directive.kind === "preview";
  }

  register(
    parent: string | undefined,
    type: string,
    urn: string,
    inputs: Record<string, Resolved | Json | undefined>,
    alias?: string,
    dependsOn: string[] = [],
  ) {
    const values: Values = {};
    const propertyDependencies: Record<string, string[]> = {};
    let dependencies = dependsOn;
    for (const key in inputs) {
      const given = inputs[key];
      const { value, from } = isRecord(given)
        ? (given as never as Resolved)
        : { value: given as Json | undefined, from: none };
      if (value === undefined) continue;
      values[key] = value;
      propertyDependencies[key] = from;
      if (from.length > 0) dependencies = [...new Set([...dependencies, ...from])];
    }
    const custom = type.startsWith("fake:");
    const deleteBeforeReplace = kindOf({ type }) === "Volume";
    const answer = this.send({
      urn,
      type,
      custom,
      parent,
      inputs: values,
      dependencies,
      propertyDependencies,
      alias,
      deleteBeforeReplace,
    });
    const missing = this.isDryRun ? unknown : undefined;
    // An output that the engine does not give is the input of that name, as in the SDK.
    const output = (key: string): Resolved => ({
      value: key === "id" ? answer.id || missing : (answer.outputs[key] ?? missing ?? values[key]),
      from: [answer.urn],
    });
    return { urn: answer.urn, output };
  }

  idle() {
    const { dice } = this.session.cloud.luck;
    for (let waiting: Task[] = []; ; ) {
      if (this.tasks.length === 0) {
        this.tasks = waiting;
        break;
      }
      const [task] = this.tasks.splice(this.isDryRun ? 0 : dice.below(this.tasks.length), 1) as [Task];
      const { done, value } = task.next();
      if (!done) waiting.push(task);
      if (!done && !value) continue;
      this.tasks.push(...waiting);
      waiting = [];
    }
    return { units: this.declared, builds: Object.fromEntries(this.builds.map(({ slot, status }) => [slot, status])) };
  }

  release() {
    this.released = true;
  }

  holdSteps(held: boolean) {
    this.holdsSteps = held;
  }

  draft(slot: string) {
    return this.buildIn(slot).record;
  }

  seal(slot: string, resources: Seal["resources"]) {
    return this.buildIn(slot).seal(resources);
  }

  open(opening: Opening) {
    const spec = this.specOf(opening.unit);
    if (!spec) return;
    const { role, members, fields } = spec;
    const rank = ({ member }: Served) => (members?.includes(member ?? "") ? members.indexOf(member ?? "") : 99);
    const served = opening.served?.toSorted((a, b) => rank(a) - rank(b));
    const ids = served?.map(({ outputs }) => (outputs as Values | null)?.[fields.at(-1) as string]);
    const value = !ids ? unknown : members ? ids.map((id) => id ?? null) : ids[0];
    this.gates.set(role, { ...opening, served });
    this.targets.set(role, { value, from: opening.seals });
  }

  stages(unit: string, outdated: string[]): Stage[] {
    const { update, batch, members, waitAt } = this.specOf(unit) as UnitSpec;
    const size = members?.length ?? 1;
    if (update !== "canary") return inBatches({ outdated, size }, batch, update);
    const first = outdated.slice(0, 1);
    const trials = [10, 50].map(
      (percent): Stage => ({ members: first, method: "trial", percent, wait: percent === waitAt }),
    );
    return [
      ...trials,
      { members: first, method: "replace" },
      ...inBatches({ outdated: outdated.slice(1), size }, batch, "replace"),
    ];
  }

  steps({ id, steps, moved }: Served, phase: StoredStep["phase"], as: StepPhase = phase) {
    const step = steps.find((each) => each.phase === phase);
    return { results: {}, failures: step ? this.stepOn(as, id, step.args, moved) : [] };
  }

  confirm(unit: string) {
    return { results: {}, failures: this.step("confirm", unit, { role: (this.specOf(unit) as UnitSpec).role }) };
  }

  judge(unit: string, onTrial: Served[]) {
    return onTrial.flatMap((member) => this.step("trial", unit, selfOf(member)));
  }

  membership(phase: "bootstrap" | "join" | "leave", member: Served, peers: Served[]) {
    if (!this.specOf(member.unit)?.cluster) return [];
    const failures = this.step(phase, member.id, {
      ...selfOf(member),
      peers: peers.map((peer) => selfOf(peer).server),
    });
    const build = this.builds.find(({ id }) => id === member.id);
    if (build && failures.length === 0) build.status = { phase: "waiting" };
    return failures;
  }

  health(member: Served): Health {
    const { minHealthy, slow } = this.specOf(member.unit) ?? {};
    const verify = member.steps.find(({ phase }) => phase === "verify");
    const args = minHealthy === undefined ? verify?.args : selfOf(member);
    if (!args || (minHealthy === undefined && releasedIn(args, member.moved))) return "unknown";
    const hurried = slow && verify && probeTiming(verify.timing).timeout < slowCheck;
    const call = {
      ...(minHealthy === undefined ? translated(args as never, member.moved) : (args as object)),
      hurried,
    };
    return this.step("health", member.id, call as never).length === 0 ? "healthy" : "dead";
  }

  /** A step of a generation, whose arguments have the addresses that it was sealed with. */
  stepOn(phase: StepPhase, subject: string, args: Json, moved: Served["moved"]): Failure[] {
    const hasMoved = moved && Object.keys(moved).length > 0;
    if (hasMoved && releasedIn(args, moved)) return [{ phase, subject, message: "Its address has been released." }];
    return this.step(phase, subject, (hasMoved ? translated(args, moved) : args) as never);
  }

  private step(phase: StepPhase, subject: string, args: Omit<StepCall, "phase">): Failure[] {
    const { cloud } = this.session;
    if (cloud.luck.isInterrupted) throw new Interrupted();
    return cloud.step({ ...args, phase }) ? [] : [{ phase, subject, message: `The ${phase} step failed.` }];
  }

  private specOf(name: string) {
    return this.session.program.units.find((spec) => spec.name === name);
  }

  private buildIn(slot: string) {
    return this.builds.find((build) => build.slot === slot) as Build;
  }

  private plain(
    kind: string,
    { name, alias }: { name: string; alias?: string | undefined },
    inputs: Parameters<RunningProgram["register"]>[3],
  ) {
    const type = `fake:index:${kind}`;
    return this.register(root, type, urnIn("", type, name), inputs, alias && urnIn("", type, alias));
  }

  private *declareKey(key: NonNullable<Session["program"]["key"]>): Task {
    this.key = this.plain("Key", key, { version: key.version }).output("id");
    yield true;
  }

  private *declarePlain({ role, name }: { role: string; name: string }): Task {
    this.targets.set(role, this.plain("Server", { name }, { role, release: 1, uses: [] }).output("id"));
    yield true;
  }

  private declareUnit(spec: UnitSpec): Task {
    const { builds } = this.directive;
    const type = spec.members ? types.fleet : types.unit;
    const mine = (spec.members ?? [undefined]).flatMap((member) => {
      const slot = slotOf(spec.name, member);
      const order = own(builds, slot);
      if (order || !this.isPreview) return order ? new Build(this, spec, member, order, undefined) : [];
      const former = formerSlot(Object.keys(builds), { unit: spec.name, member }, spec.alias ? [spec.alias] : []);
      const renamed = own(builds, former ?? slot);
      if (renamed) return new Build(this, spec, member, renamed, former);
      const number = (own(this.state.ledger.slots, slot)?.last ?? 0) + 1;
      return new Build(this, spec, member, { mode: "create", number, reason: "first", why: "" }, former);
    });
    this.builds.push(...mine);
    return function* (this: RunningProgram) {
      const { urn } = this.register(root, type, urnIn("", type, spec.name), {});
      this.tasks.push(...mine.map((build) => build.live(urn, type)));
      yield true;
    }.call(this);
  }

  private *declareReader(spec: ReaderSpec): Task {
    const { door, source, setting, ttl } = spec;
    while (!this.targets.has(source)) yield false;
    const gate = this.gates.get(source);
    const hasWeights = gate && this.specOf(gate.unit)?.update === "canary";
    const shares =
      hasWeights &&
      gate.served &&
      weightsFor(
        gate.served.map(({ onTrial }) => onTrial),
        gate.percent,
      );
    const weights = hasWeights ? { value: shares || unknown, from: gate.seals } : undefined;
    this.targets.set(
      door,
      this.plain(typeOfReader(spec), spec, { door, setting, ttl, target: this.targets.get(source), weights }).output(
        "target",
      ),
    );
  }

  private *declareEach({ door, name, kind, source, setting, each, byAddress, ttl }: ReaderSpec): Task {
    while (!this.targets.has(source)) yield false;
    const { value } = this.targets.get(source) as Resolved;
    const gate = this.gates.get(source);
    if (value === unknown) return;
    const members = [value].flat().map((target, index) => ({ target, member: gate?.served?.[index]?.member }));
    for (const { target, member } of this.isDryRun ? members : this.session.cloud.luck.dice.shuffled(members)) {
      const whose = each === "member" ? `member ${member}` : (target ?? undefined);
      this.plain(
        kind,
        { name: `${name} for ${whose}` },
        { door, setting, ttl, target: (byAddress ? this.session.cloud.server(target)?.address : target) ?? undefined },
      );
      yield true;
    }
  }
}

const none: string[] = [];

function selfOf({ outputs }: Served) {
  return (outputs as Values).self as never as StepCall & { server: string };
}
