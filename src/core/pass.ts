// One Pulumi update, as the core orders it, and how it can end.
import type { Place } from "./ledger";
import type { Ledger, Reason } from "./records";
import type { GenerationId } from "./state";
import type { PlannedStage } from "./strategy";

export interface BuildOrder {
  number: number;
  /**
   * - `create`: a new generation.
   * - `resume`: an existing one, unchanged, verified again.
   * - `same`: the live one, unchanged. No step runs.
   * - `update`: the live one, changed in place.
   * - `adopt`: existing resources become a generation. Only verify steps run.
   */
  mode: "create" | "resume" | "same" | "update" | "adopt";
  reason: Reason;
  why: string;
}

export interface SlotOrder extends Place {
  /** Runs the program's `build` for this generation. Without it, the slot's generations are held or removed. */
  build?: BuildOrder | undefined;
  /** The generation that readers get. */
  serve?: number | undefined;
  /** The generation that serves beside it, on trial. */
  trial?: number | undefined;
  /** Readers may have to move. */
  switches: boolean;
  /** The stored verify steps must pass before they do. */
  recheck?: boolean | undefined;
  activate: boolean;
  /** The switch is final once it is confirmed. */
  commits: boolean;
  keepUntil?: number | undefined;
  /** The live generation is being replaced because it is unhealthy. */
  heals?: boolean | undefined;
}

export interface UnitOrder {
  name: string;
  slots: SlotOrder[];
  confirm: boolean;
  cluster: boolean;
  percent?: number | undefined;
  /** Checked before and after: `leaving` are the serving members that this pass takes out or changes. */
  health?: { minimum: number; leaving: string[] } | undefined;
  stage?: PlannedStage | undefined;
}

export interface Pass {
  /** A forward pass applies the program. A settle pass only moves readers and removes generations. */
  kind: "forward" | "settle";
  purpose: "apply" | "tidy" | "finish" | "back" | "rollback" | "destroy";
  /** Stored before anything else happens. */
  ledger: Ledger;
  units: UnitOrder[];
  hold: GenerationId[];
  remove: GenerationId[];
  skipRetire: GenerationId[];
  /** No unit has a move to make after this pass. */
  last?: boolean | undefined;
  /** See `Goal.suspects`. */
  suspects?: GenerationId[] | undefined;
}

export type Phase =
  | "program"
  | "create"
  | "provision"
  | "bootstrap"
  | "join"
  | "verify"
  | "health"
  | "activate"
  | "switch"
  | "trial"
  | "confirm"
  | "retire"
  | "leave"
  | "delete"
  | "resource"
  | "step"
  | "check"
  | "interrupted";

export interface Failure {
  phase: Phase;
  message: string;
  /** The generation or unit that failed. */
  subject?: string | undefined;
  step?: string | undefined;
  /** The end of the step's output. */
  output?: string | undefined;
  logFile?: string | undefined;
  /** A try of the step ran out of time, so it may have taken effect. */
  timedOut?: boolean | undefined;
  fix?: string | undefined;
  where?: string | undefined;
}

export interface Outcome {
  /** The ledger records the pass's switches as final. */
  committed: boolean;
  failures: Failure[];
  /** Nothing failed, but the pass ended before its deletes and wants to be decided again. */
  again?: boolean | undefined;
}
