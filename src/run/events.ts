// What a run reports. These shapes are public: `--json` prints them, and fields are only ever added.
import type { Json } from "../core/data";
import type { Failure } from "../core/pass";
import type { Reason } from "../core/records";
import type { GenerationState } from "../core/state";
import type { PlannedStage } from "../core/strategy";
import type { StepReport } from "../program/protocol";

export interface UnitChange {
  unit: string;
  member?: string | undefined;
  /** `resume`: a verified generation is checked again and goes live. `return`: readers go back to an earlier one. */
  action: "create" | "replace" | "resume" | "update" | "adopt" | "rename" | "return" | "remove" | "same";
  from?: number | undefined;
  to?: number | undefined;
  reason?: Reason | undefined;
  /** Such as "site/index.html changed". */
  why: string[];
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
}

export interface Plan {
  stack: string;
  units: UnitChange[];
  /** The order in which each fleet's members change. Absent when the program is not applied, as in `destroy`. */
  stages?: PlannedStage[] | undefined;
  resources: ResourceChange[];
  /** Generations that earlier runs left, and that this one deletes. */
  cleanup: { generation: string; state: GenerationState }[];
  warnings: string[];
  hasChanges: boolean;
}

export interface GenerationStatus {
  number: number;
  /** The value of `gen.name`. */
  name: string;
  state: GenerationState;
  /** Readers are on it, or may be. */
  serving: boolean;
  /** It serves in a fleet whose other members, or some of them, have had a change that it has not. */
  outdated?: boolean | undefined;
  createdAt: string;
  reason: Reason;
  why: string;
  keptUntil?: string | undefined;
  resources: { type: string; name: string; id: string }[];
}

export interface UnitStatus {
  unit: string;
  member?: string | undefined;
  /** A switch was begun and is not settled. */
  switching: boolean;
  generations: GenerationStatus[];
}

/** A create that was cut short. The cloud may have finished it without Pulumi learning its ID. */
export interface Leak {
  urn: string;
  type: string;
  /** Its name in the cloud, where its inputs have one. */
  name: string;
}

export interface Status {
  stack: string;
  units: UnitStatus[];
  leaks: Leak[];
  /** The stack's outputs, with each secret as "[secret]". */
  outputs: Record<string, Json>;
  /** A run that has not recorded its end. */
  unfinished?: { command: string; by: string; since: string; owner: "alive" | "dead" | "unknown" } | undefined;
}

export interface Result {
  /** `stuck`: a person must act, because the readers did not go back. */
  outcome: "done" | "declined" | "failed" | "interrupted" | "stuck";
  exitCode: 0 | 1 | 4;
  failures: Failure[];
  status: Status;
  /** The commands to type next. */
  next: { command: string; why: string }[];
  milliseconds: number;
}

export type EventBody =
  | { type: "activity"; text: string }
  | { type: "plan"; plan: Plan }
  | { type: "stage"; stage: PlannedStage }
  | {
      type: "resource";
      urn: string;
      resourceType: string;
      name: string;
      /** The generation that it belongs to. */
      subject?: string | undefined;
      action: ResourceChange["action"];
      status: "started" | "done" | "failed";
    }
  | ({ type: "step" } & StepReport)
  | { type: "generation"; subject: string; state: GenerationState | "switching" | "deleted" }
  | { type: "output"; text: string }
  | { type: "warning"; text: string }
  | { type: "result"; result: Result };

/** Ignore types and fields that you do not know. */
export type Event = { version: 1; time: string } & EventBody;
