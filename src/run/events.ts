// What a run reports. These shapes are public: `--json` prints them, and fields are only ever added.
import type { Json } from "../core/data";
import type { Origin, Source } from "../core/origin";
import type { Failure } from "../core/pass";
import type { Plan, ResourceChange, UnitChange } from "../core/plan";
import type { Reason } from "../core/records";
import type { Leak } from "../core/stack/leaks";
import type { GenerationState } from "../core/state";
import type { PlannedStage } from "../core/strategy";
import type { StepReport } from "../protocol/messages";
import type { WatchStatus } from "./watch/status-types";

export type { Leak, Plan, ResourceChange, UnitChange };

export interface GenerationStatus {
  number: number;
  /** The value of `gen.name`. */
  name: string;
  state: GenerationState;
  /** Readers are on it, or may be. */
  serving: boolean;
  /** It serves in a fleet whose other members, or some of them, have had a change that it has not. */
  outdated?: boolean | undefined;
  /** It waits for `promote`. On trial, it has `percent` of the traffic meanwhile. */
  waiting?: { percent?: number | undefined } | undefined;
  /** `retry` went on with it after a failed step, so it may differ from a clean build. */
  mended?: boolean | undefined;
  createdAt: string;
  reason: Reason;
  why: string;
  /** Who built it, or last updated it in place, and from which commit. Absent if release 0.1.0 did. */
  origin?: Origin | undefined;
  /** Today's address of the server that `changeover ssh` logs in to. A secret one is "[secret]". */
  address?: string | undefined;
  keptUntil?: string | undefined;
  resources: { type: string; name: string; id: string }[];
}

export interface UnitStatus {
  unit: string;
  member?: string | undefined;
  /** A switch was begun and is not settled. */
  switching: boolean;
  /** That switch has run a handOver step, so the work may stand still. */
  paused?: boolean | undefined;
  /** A rollback left this generation, and the program has not been applied since. */
  rolledBackFrom?: { number: number; source?: Source | undefined } | undefined;
  generations: GenerationStatus[];
}

/** A workflow that has begun and not ended. */
export interface WorkflowStatus {
  name: string;
  /** With each secret as "[secret]". */
  args: Record<string, Json>;
  by: string;
  since: string;
  state: "running" | "waiting" | "failed" | "interrupted";
  /** It is past its point of no return. */
  committed: boolean;
  /** It failed or was aborted, and its handlers have not all run. */
  undoing: boolean;
  /** Oldest first. A `call` reads like `step "load data"`. */
  finished: { call: string; passed: boolean }[];
  current: string[];
  /** What a person must answer: an approval, or whether a `once` step took effect. */
  question?: { kind: "approval" | "once"; name: string; text: string } | undefined;
  failures: Failure[];
}

export interface Status {
  stack: string;
  units: UnitStatus[];
  leaks: Leak[];
  /** The stack's outputs, with each secret as "[secret]". */
  outputs: Record<string, Json>;
  /** The values that workflows have stored, with each secret as "[secret]". */
  params: Record<string, Json>;
  workflow?: WorkflowStatus | undefined;
  /** Only `status` itself has it. */
  watch?: WatchStatus | undefined;
  /** A run that has not recorded its end. */
  unfinished?: { command: string; by: string; since: string; owner: "alive" | "dead" | "unknown" } | undefined;
}

/** From the start of a slot's handOver steps to the end of the takeOver steps that followed. */
export interface Pause {
  unit: string;
  member?: string | undefined;
  milliseconds: number;
}

export interface Result {
  /**
   * `stuck`: a person must act, because the readers did not go back. Only a workflow ends as `waiting` (for a person's
   * answer), `halted` (it failed where it cannot be undone, and is still unfinished) or `aborted` (undone on request).
   */
  outcome: "done" | "declined" | "failed" | "interrupted" | "stuck" | "waiting" | "halted" | "aborted";
  exitCode: 0 | 1 | 4;
  failures: Failure[];
  status: Status;
  /** The generations that this run read from the cloud, with their readers on them. The rest of `status` is as recorded. */
  seen: string[];
  pauses: Pause[];
  /** The commands to type next. */
  next: { command: string; why: string }[];
  milliseconds: number;
}

export interface CheckResult {
  exitCode: 0 | 1;
  /** One sentence for each way in which the cloud differs from the stack. */
  drift: string[];
  failures: Failure[];
  /** The live generations that a verify or confirm step was run for, and those that have none. */
  checked: string[];
  unchecked: string[];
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
  /** From the watcher. `acting` begins a run, which ends as `ran`, `failed`, or `waiting` for another run. */
  | {
      type: "watch";
      status: "started" | "acting" | "waiting" | "ran" | "failed" | "problem" | "recovered" | "stopped";
      text: string;
    }
  | { type: "result"; result: Result };

/** Ignore types and fields that you do not know. */
export type Event = { version: 1; time: string } & EventBody;
