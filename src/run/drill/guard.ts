// Holds every preview and update of a drill's stack to its isolation, and notes what they show.
import type { Json } from "../../core/data";
import type { DrillDirective } from "../../core/drill/directive";
import {
  type Deed,
  type Isolation,
  isOpaque,
  labelOfDeed,
  type Objection,
  runsOwnCode,
} from "../../core/drill/isolation";
import { ChangeoverError } from "../../core/errors";
import { isManaged, type StoredResource } from "../../core/stack/checkpoint";
import type { Stored } from "../../core/stack/stored";
import { isProvided, type Registration } from "../../core/stack/update";
import { isGenerationType, labelOf, typeOf } from "../../core/stack/urn";
import { plain } from "../../core/stack/values";
import type { RelayPolicy } from "../../pulumi/relay";
import { quote } from "../../system/shell";

export function refusal(objections: Objection[]): ChangeoverError {
  const lines = objections.map(({ message, where }) => (where ? `${message} (${where})` : message));
  const names = new Set(objections.flatMap(({ allow }) => allow ?? []));
  const flags = [...names].map((name) => `--allow ${/^[\w.-]+$/.test(name) ? name : quote(name)}`).join(" ");
  return new ChangeoverError(["A drill could reach what is not its own.", ...new Set(lines)].join("\n  "), {
    code: "plan-refused",
    fix: `Make each depend on pulumi.getStack(), or on a setting that you change with --config.${flags && `\nIf sharing does no harm, add ${flags}`}`,
  });
}

export class DrillGuard {
  readonly objections: Objection[] = [];
  readonly unseen = new Set<string>();
  /** By ID: the resources that Pulumi will forget and not delete. */
  readonly retained = new Map<string, StoredResource>();
  outputs: Record<string, Json> = {};

  /** The first preview only `collects` objections, so that a person sees them all at once. */
  constructor(
    readonly isolation: Isolation,
    readonly directive: DrillDirective,
    private readonly collects: boolean,
  ) {}

  around(policy: RelayPolicy, stored: Stored): RelayPolicy {
    this.note(stored);
    return {
      ...policy,
      treat: (registration) => {
        this.judge(registration);
        return policy.treat(registration);
      },
      registered: (registration, treatment) => {
        const { inputs, answer } = registration;
        if (isProvided(registration)) this.isolation.add({ inputs, ...answer });
        return policy.registered?.(registration, treatment);
      },
      stackOutputs: (declared) => {
        this.outputs = plain(declared) as Record<string, Json>;
        return policy.stackOutputs(declared);
      },
    };
  }

  note({ checkpoint, state }: Stored): void {
    for (const { birth } of state.generations) this.isolation.addGeneration(birth.name);
    for (const resource of checkpoint.resources.filter(isManaged)) {
      this.isolation.add(resource);
      if (resource.retainOnDelete) this.retained.set(`${resource.type} ${resource.id}`, resource);
    }
  }

  judge(registration: Registration): void {
    const { urn, inputs } = registration;
    if (isGenerationType(typeOf(urn))) this.isolation.addGeneration(JSON.parse(String(inputs.record)).data.name);
    if (runsOwnCode(urn)) this.unseen.add(labelOf(urn));
    this.object(this.isolation.objectionTo(registration));
  }

  /** Throws if the action must not run. */
  vet(deed: Deed): void {
    if (isOpaque(deed)) this.unseen.add(labelOfDeed(deed));
    this.object(this.isolation.objectionToDeed(deed));
  }

  private object(objection: Objection | undefined): void {
    if (objection && this.collects) this.objections.push(objection);
    else if (objection) throw refusal([objection]);
  }
}
