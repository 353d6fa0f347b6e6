// A user's program, reduced to what the core can tell apart.
import type { Declaration } from "../../src/core/goal";
import { inBatches, type Rollout, type Stage } from "../../src/core/strategy";

export interface Spec extends Declaration {
  /** Stays the same when the unit is renamed. */
  role: string;
  release: number;
  /** The role whose outputs are among its inputs. */
  reads?: string;
  update: "replace" | "deleteFirst" | "inPlace" | "canary";
  batch: number;
  /** It has activate and retire steps. */
  hooks: boolean;
  /** The plain resources that read it. The provider of "dns" cannot read from the cloud. */
  readers: ("address" | "dns")[];
}

export type Program = Spec[];

export function unit(role: string, options: Partial<Spec> = {}): Spec {
  return {
    role,
    name: role,
    release: 1,
    update: "replace",
    batch: 1,
    hooks: true,
    readers: ["address"],
    keepPrevious: 0,
    onFailure: "rollback",
    cluster: false,
    heal: false,
    readsCandidates: false,
    ...options,
  };
}

/** A unit has two names to be renamed between. */
export function otherName({ role, name }: Spec) {
  return name === role ? `${role}-new` : role;
}

export function stagesFor({ update, batch }: Spec, rollout: Rollout): Stage[] {
  if (update !== "canary") return inBatches(rollout, batch, update);
  const members = rollout.outdated.slice(0, 1);
  if (members.length === 0) return [];
  return [
    { members, method: "trial", percent: 10 },
    { members, method: "trial", percent: 50 },
    { members, method: "replace" },
    ...inBatches({ ...rollout, outdated: rollout.outdated.slice(1) }, batch, "replace"),
  ];
}

export function describe(spec: Spec) {
  const plain = unit(spec.role) as unknown as Record<string, unknown>;
  const options = Object.entries(spec)
    .filter(([key, value]) => key !== "name" && key !== "release" && String(value) !== String(plain[key]))
    .map(([key, value]) => ` ${key}=${value}`);
  return `${spec.name} v${spec.release}${options.join("")}`;
}
