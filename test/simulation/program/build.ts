// One run of a unit's `build`: a server, its steps, and the seal.
import { type Json, unknownValue } from "../../../src/core/data";
import type { BuildStatus } from "../../../src/core/pass-driver";
import { unknownDigest } from "../../../src/core/planning/differences";
import type { BuildDirective, Draft } from "../../../src/core/program";
import type { Birth, Seal, StoredStep } from "../../../src/core/records";
import { encodeName, generationType, types } from "../../../src/core/stack/urn";
import { idOf, slotOf } from "../../../src/core/state";
import { encode } from "../../../src/format/decode";
import type { StepPhase } from "../model/faults";
import { checkTimeout, type UnitSpec } from "../model/program";
import { unknown } from "../pulumi/backend";
import { type Resolved, type RunningProgram, type Task, urnIn } from "./program";

const timing = { timeout: checkTimeout, retries: 0, interval: 1, stableFor: 0 };

function digestOf(...values: unknown[]) {
  return values.includes(unknown) ? unknownDigest : values.join(" ");
}

function known(value: Json | undefined) {
  return value === unknown ? unknownValue : (value ?? null);
}

export class Build {
  readonly slot: string;
  readonly id: string;
  status: BuildStatus = { phase: "waiting", waitsFor: "its inputs", untouched: true };
  record!: Seal;
  private attempted: Draft["attempted"];
  private where!: { urn: string; chain: string; name: string; server: string; reads: string[] };

  constructor(
    private readonly program: RunningProgram,
    private readonly spec: UnitSpec,
    private readonly member: string | undefined,
    private readonly order: BuildDirective,
    private readonly formerly: string | undefined,
  ) {
    this.slot = slotOf(spec.name, member);
    this.id = idOf(this.slot, order.number);
  }

  *live(parent: string, parentType: string): Task {
    const { program, spec, member, order } = this;
    const { number, mode, stored, reason, why } = order;
    const { role, release } = spec;
    while (order.waits && !program.released) yield false;
    const name = `${encodeName(this.slot)}-dev-${number}`;
    const birth: Birth = stored?.birth ?? {
      unit: spec.name,
      member,
      number,
      reason,
      why,
      name,
      createdAt: 0,
      adopted: mode === "adopt" || undefined,
    };
    const born = slotOf(birth.unit, birth.member);
    const type = generationType(born, number);
    const { urn } = program.register(parent, type, urnIn(parentType, type, encodeName(born)), {
      record: recordOf(birth),
    });
    yield true;

    const reads = program.session.program.units.some((other) => other.role === spec.reads);
    while ((reads && !program.targets.has(spec.reads ?? "")) || (spec.keyed && !program.key)) yield false;
    const upstream = reads ? (program.targets.get(spec.reads ?? "") as Resolved) : { value: [], from: [] };
    const uses = { value: upstream.value === unknown ? unknown : [upstream.value ?? null].flat(), from: upstream.from };
    const chain = `${parentType}$${type}`;
    const inputs = { role, member, release, uses, key: spec.keyed ? program.key : undefined };
    const serverType = spec.store ? "fake:index:Database" : "fake:index:Server";
    const adopted = spec.adopt && number === 1 ? urnIn("", serverType, "vm") : undefined;
    const server = program.register(urn, serverType, urnIn(chain, serverType, "vm"), inputs, adopted);
    const [id, address] = [server.output("id").value, server.output("publicIp").value];
    this.where = { urn, chain, name: encodeName(born), server: server.urn, reads: [...uses.from, server.urn] };
    yield true;

    const self = { role, server: known(id), number, address: known(address) };
    const digests = {
      "inputs.release": digestOf(release),
      "inputs.uses": digestOf(uses.value),
      "provision.provision": digestOf(id, address, release, uses.value),
    };
    const before = stored?.seal?.fingerprint.digests["provision.provision"];
    const { attempt } = stored ?? {};
    const isBegun = ["create", "finish"].includes(mode) && !program.isPreview;
    const upTo = (passed: number) => ({
      digests: Object.fromEntries(Object.entries(digests).slice(0, 2 + passed)),
      files: {},
    });
    const note = (passed: number) =>
      isBegun &&
      program.storeAttempt(urn, {
        passed,
        complete: passed > 0,
        fingerprint: upTo(passed),
        results: {},
        memory: {},
        pending: [],
      });
    this.attempted = attempt && upTo(attempt.passed);
    const isDue =
      mode === "create" ||
      attempt?.passed === 0 ||
      (mode === "update" && (order.dirty || before !== digests["provision.provision"]));
    if (isDue) yield* this.unheld();
    if (isDue && !this.passes("provision", self)) return void note(0);
    note(1);
    yield true;

    const outputs: Record<string, Json> = { self, ...(member !== undefined && { member }) };
    for (const field of spec.fields) outputs[field] = self.server;
    if (spec.cluster && isBegun) {
      this.status = { phase: "joining", outputs };
      while (this.status.phase === "joining") yield false;
    }
    if (mode !== "same") yield* this.unheld();
    if (mode !== "same" && !this.passes("verify", self)) return;
    const phases: StoredStep["phase"][] = spec.hooks ? ["verify", "activate", "retire"] : ["verify"];
    if (spec.handsOver) phases.push("handOver", "takeOver");
    const steps = phases.map((phase) => ({ phase, name: phase, kind: "step", args: self, timing }));
    this.record = { fingerprint: { digests, files: {} }, outputs, results: {}, steps, memory: {} };
    this.status = { phase: "ready" };
  }

  seal(resources: Seal["resources"]): Draft {
    const { urn, chain, name, server, reads } = this.where;
    const seal = { ...this.record, resources };
    // Nothing reads the record of a seal in a preview.
    const inputs = { record: this.program.isDryRun ? "" : encode(seal), reads: { value: true, from: reads } };
    const marker = this.program.register(urn, types.seal, urnIn(chain, types.seal, name), inputs, undefined, [server]);
    return { seal, urn, sealUrn: marker.urn, formerly: this.formerly, attempted: this.attempted };
  }

  private *unheld(): Task {
    while (this.program.holdsSteps) {
      this.status = { ...this.status, isHeld: true };
      yield false;
    }
  }

  private passes(phase: StepPhase, args: Json) {
    if (this.program.isPreview) return true;
    const [failure] = this.program.stepOn(phase, this.id, args, this.order.moved);
    this.status = failure ? { phase: "failed", failure } : { phase: "waiting", untouched: false };
    return !failure;
  }
}

const records = new WeakMap<Birth, string>();

function recordOf(birth: Birth) {
  return records.get(birth) ?? (records.set(birth, encode(birth)).get(birth) as string);
}
