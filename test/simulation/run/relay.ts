// Stands in for `src/pulumi/relay.ts` and `held-resources.ts`, which speak gRPC. Every decision is the real policy's.
import { ChangeoverError } from "../../../src/core/errors";
import type { Targets } from "../../../src/core/scope/patterns";
import type { Treatment } from "../../../src/core/scope/treatment";
import { Wave } from "../../../src/core/scope/wave";
import type { Checkpoint, StoredResource } from "../../../src/core/stack/checkpoint";
import { sealedAs, withSealedAddresses } from "../../../src/core/stack/contents";
import type { Stored } from "../../../src/core/stack/stored";
import type { Registration } from "../../../src/core/stack/update";
import { labelOf, rootType } from "../../../src/core/stack/urn";
import type { RelayPolicy } from "../../../src/pulumi/relay";
import { requirementsOf } from "../pulumi/backend";
import type { Answer, Engine, Request, Values } from "../pulumi/engine";

export class Missed extends Error {
  override stack = "";
}

class Held {
  readonly sent = new Set<string>();

  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly targets: Targets,
    private readonly engine: Engine,
  ) {}

  blockerOf(urns: string[]) {
    if (urns.every((urn) => this.sent.has(urn))) return undefined;
    return [...this.checkpoint.withDependencies(urns, (urn) => !this.sent.has(urn))].find((urn) => {
      const stored = this.checkpoint.get(urn);
      return !this.sent.has(urn) && stored && this.targets.has(urn) && stored.type !== rootType;
    });
  }

  keep(urns: string[]) {
    const blocker = this.blockerOf(urns);
    if (blocker)
      throw new ChangeoverError(
        `A generation that must be kept depends on ${labelOf(blocker)}, which is not declared.`,
      );
    for (const urn of urns) this.keepOne(urn);
  }

  keepRest() {
    this.keep(
      this.checkpoint.resources
        .filter(({ urn, type }) => type === rootType || !this.targets.has(urn))
        .map(({ urn }) => urn),
    );
  }

  private keepOne(urn: string) {
    const stored = this.checkpoint.get(urn);
    if (!stored || this.sent.has(urn)) return;
    this.sent.add(urn);
    for (const need of requirementsOf(stored)) this.keepOne(need);
    const { type, custom = false, parent } = stored;
    this.engine.register({ urn, type, custom, parent, inputs: {}, dependencies: [], propertyDependencies: {} });
  }
}

export class Relay {
  readonly registrations = new Map<string, Registration>();
  readonly wave = new Wave();
  readonly held: Held | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly stored: Stored,
    private readonly policy: RelayPolicy,
    /** A plan's preview only asks whether a diff is spurious, which changes no output here. */
    private readonly isPlan: boolean,
  ) {
    this.held = policy.targets && new Held(stored.checkpoint, policy.targets, engine);
  }

  register(request: Request): Answer & { urn: string } {
    const { held, policy, stored } = this;
    const { urn, inputs, propertyDependencies: reads } = request;
    const kind = request.custom ? "custom" : "component";
    const needs = [...requirementsOf(request)];
    const registration: Registration = {
      urn,
      kind,
      inputs,
      ignored: [],
      replaceWith: [],
      needs,
      reads,
      inApply: undefined,
      answer: undefined,
    };
    const implied = this.wave.attribute(registration);
    if (implied.length > 0) request.dependencies = [...request.dependencies, ...implied];

    const treatment = policy.treat(registration);
    if (treatment.kind === "missed") throw new Missed();
    this.registrations.set(urn, registration);
    if (treatment.kind === "answer") return this.fromCheckpoint(urn, treatment.stored);
    if (held?.sent.has(urn) && stored.checkpoint.get(urn)) return this.fromCheckpoint(urn, stored.checkpoint.get(urn));

    const amended = amend(request, treatment);
    held?.keep(requirementsOf(amended));
    held?.sent.add(urn);
    const { id, outputs } = this.engine.register(amended);
    registration.answer = { id, outputs: this.asSealed(urn, outputs) };
    if (!this.isPlan) void policy.registered?.(registration, treatment);
    return { urn, id, outputs: registration.answer.outputs };
  }

  private asSealed(urn: string, outputs: Values) {
    const current = this.stored.checkpoint.get(urn);
    const placement = current?.custom ? this.stored.placementAround(urn) : undefined;
    const sealed = placement?.seal && sealedAs(placement.contents, current);
    return current && sealed ? withSealedAddresses(outputs, current, sealed) : outputs;
  }

  private fromCheckpoint(urn: string, stored: StoredResource | undefined) {
    return { urn: stored?.urn ?? urn, id: stored?.id ?? "", outputs: this.asSealed(urn, stored?.outputs ?? {}) };
  }
}

function amend(request: Request, { overrides = {}, without = [] }: Treatment & { kind: "send" }): Request {
  const entries = Object.entries(overrides);
  if (entries.length + without.length === 0) return request;
  const isKept = (urn: string) => !without.includes(urn);
  const inputs = { ...request.inputs };
  const propertyDependencies = Object.fromEntries(
    Object.entries(request.propertyDependencies).map(([key, urns]) => [key, urns.filter(isKept)]),
  );
  for (const [key, { value, reads }] of entries) {
    if (value === undefined) delete inputs[key];
    else inputs[key] = value;
    propertyDependencies[key] = reads;
  }
  const dependencies = [
    ...new Set([...request.dependencies.filter(isKept), ...entries.flatMap(([, { reads }]) => reads)]),
  ];
  return { ...request, inputs, dependencies, propertyDependencies };
}
