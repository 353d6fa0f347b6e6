// A plan, as people and workflows read it. These shapes are public, and fields are only ever added.
import type { Reason } from "./records";
import type { GenerationState } from "./state";
import type { PlannedStage } from "./strategy";

export interface UnitChange {
  unit: string;
  member?: string | undefined;
  /**
   * `resume`: a generation that exists is checked again and goes live. `retry`: a failed one goes on from its failed step.
   * `return`: readers go back to an earlier one.
   */
  action: "create" | "replace" | "resume" | "retry" | "update" | "adopt" | "rename" | "return" | "remove" | "same";
  from?: number | undefined;
  to?: number | undefined;
  reason?: Reason | undefined;
  /** Such as "site/index.html changed". */
  why: string[];
  /** `candidate`: the new generation is verified, and then waits for `promote`. `later`: nothing happens before that. */
  waits?: "candidate" | "later" | undefined;
}

/** A change to a resource outside all units. */
export interface ResourceChange {
  urn: string;
  type: string;
  name: string;
  action: "create" | "update" | "replace" | "delete" | "import";
  properties: string[];
  /** This delete will not happen if the resource is declared in an `apply` on a value that is not known yet. */
  uncertain?: boolean | undefined;
  /** It does not happen before `promote`. */
  waits?: boolean | undefined;
}

/** One value that the plan changes. */
export interface ValueChange {
  /** Such as "inputs.release", "vm.size" or "provision.install.script". */
  path: string;
  kind: "added" | "removed" | "changed";
  /** As JSON, or as it is if it has several lines, or "[secret]". Absent if there is none, or none was stored. */
  before?: string | undefined;
  /** The same, or "[not known yet]". */
  after?: string | undefined;
}

export interface ValueChanges {
  /** A unit, the members of a fleet that change alike, a resource outside all units, or "outputs". */
  subject: string;
  changes: ValueChange[];
  /** Why old values are missing. */
  note?: string | undefined;
}

export interface Plan {
  stack: string;
  units: UnitChange[];
  /** The order in which each fleet's members change. Absent when the program is not applied, as in `destroy`. */
  stages?: PlannedStage[] | undefined;
  resources: ResourceChange[];
  /** The watched values that have moved since the last run that finished. A secret one shows as "[secret]". */
  moved?: { name: string; from: string; to: string }[] | undefined;
  /** The units and members that hand over, and so stand still for a moment. */
  pauses?: string[] | undefined;
  /** Generations that earlier runs left, and that this one deletes. */
  cleanup: { generation: string; state: GenerationState }[];
  /** Present with the option `diff`. It includes edits that rebuild nothing, such as those of checks. */
  diff?: ValueChanges[] | undefined;
  warnings: string[];
  hasChanges: boolean;
}
