// One Pulumi update, as the core orders it, and how it can end.
import type { Json } from "./data";
import type { ErrorCode } from "./errors";
import type { Place } from "./ledger";
import type { Ledger, Reason } from "./records";
import type { GenerationId } from "./state";
import type { PlannedStage } from "./strategy";

export interface BuildOrder {
  number: number;
  /**
   * - `create`: a new generation.
   * - `resume`: an existing one, unchanged, verified again.
   * - `finish`: one that was never verified goes on from the first step that has not passed.
   * - `same`: the live one, unchanged. No step runs.
   * - `update`: the live one, changed in place.
   * - `adopt`: existing resources become a generation. Only verify steps run.
   * - `replay`: the live one, which is held. `build` runs, and nothing of it reaches the engine.
   */
  mode: "create" | "resume" | "finish" | "same" | "update" | "adopt" | "replay";
  reason: Reason;
  why: string;
  /** A person has asked for this very generation, so if it fails no other is built in its place. */
  named?: boolean | undefined;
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
  /** They go back to what they were before the switch that is open. */
  restores?: boolean | undefined;
  /** With nothing to serve, the gate shows this generation, only so that the program declares its readers. */
  standIn?: number | undefined;
  /** Fields that the generation which serves lacks, so that the program can read it at all. */
  padding?: Record<string, Json> | undefined;
  /** The stored verify steps must pass before readers move. */
  recheck?: boolean | undefined;
  activate: boolean;
  /** Readers leave the live generation, which stays live, so that it can be updated in place. */
  drains?: boolean | undefined;
  /** The switch is final once it is confirmed. */
  commits: boolean;
  keepUntil?: number | undefined;
  /** The slot has a kept generation, which stays the way back if the live one turns out to be dead. */
  hasWayBack?: boolean | undefined;
  /** The live generation is being replaced because it is unhealthy. */
  heals?: boolean | undefined;
}

/** The live generations are probed before the pass takes any out. All lists are of slots. */
export interface HealthOrder {
  /** The answers can stop the move, so its builds wait for them. Otherwise they only say what is fit to keep. */
  gates: boolean;
  /** The fleet's `minHealthy`, at this stage. */
  minimum: number | undefined;
  /** The serving members that the pass takes out or changes, and those of them that the program has dropped. */
  leaving: string[];
  dropped: string[];
  /** The members that already have the change that is being rolled out. */
  earlier: string[];
  /** A person has asked for the move, so it may delete members though none answers. */
  mayActBlind: boolean;
}

export interface UnitOrder {
  name: string;
  slots: SlotOrder[];
  confirm: boolean;
  /** The move only takes members out of service, so there is nothing new for its confirm steps to see. */
  interim?: boolean | undefined;
  cluster: boolean;
  percent?: number | undefined;
  health?: HealthOrder | undefined;
  stage?: PlannedStage | undefined;
  /** The units that share its fate, itself included. */
  linked?: string[] | undefined;
  /** It has failed in this run or must wait, so a forward pass leaves what serves and its readers as they are. */
  aside?: boolean | undefined;
  /** While it is aside, it builds candidates that will wait for a person. */
  stages?: boolean | undefined;
}

/** Switches whose update has ended, and whose confirm steps have passed. */
export interface Moved {
  purpose: Pass["purpose"];
  units: UnitOrder[];
  /** By unit: the results of its confirm steps. */
  confirmed: Record<string, Record<string, Json>>;
  /** Members that failed the health check before the switch. */
  down: GenerationId[];
  /** The slots whose readers may have been on a generation other than the live one. */
  exposed: string[];
}

export interface Pass {
  /**
   * A forward pass applies the program. A settle pass only touches readers and removes generations.
   * Of either kind, a pass that switches removes no generation.
   */
  kind: "forward" | "settle";
  /** `repeat`: a switch that was cut short. `sweep`: deletes the old copies of readers. */
  purpose: "apply" | "tidy" | "repeat" | "sweep" | "back" | "rollback" | "destroy";
  /** Stored before anything else happens. */
  ledger: Ledger;
  units: UnitOrder[];
  hold: GenerationId[];
  remove: GenerationId[];
  skipRetire: GenerationId[];
  /** The plain resources that stay as they are, and the only ones that change. See `Goal`. */
  aside?: string[] | undefined;
  only?: string[] | undefined;
  /** See `Goal.assumeStopped`. */
  assumeStopped?: GenerationId[] | undefined;
  /** The run applies the program, so even a settle pass may make a create or delete that the plan has shown. */
  underPlan?: boolean | undefined;
  /** It tidies up before a build. If it fails, the run goes on, and a later pass has the same work. */
  courtesy?: boolean | undefined;
  /** It deletes the readers of these units that the program no longer declares, so that the next pass can retire what they read. */
  drops?: string[] | undefined;
  /** The switches that `ledger` makes final. */
  concludes?: Moved | undefined;
  /** Those of them that no pass has stored yet. Their successors must still be healthy before this one does. */
  proves?: Moved | undefined;
  /** Generations that readers have gone back to. Their verify steps must pass before anything retires. */
  check?: GenerationId[] | undefined;
  /** The stack's outputs are stored. They name only generations that are live, so never in a pass that switches. */
  writesOutputs?: boolean | undefined;
  /** All has gone well and no unit has a move left, so what the program no longer declares is deleted. */
  last?: boolean | undefined;
  /** See `Goal.suspects`. */
  suspects?: GenerationId[] | undefined;
}

export function slotOrders({ units }: Pick<Pass, "units">): SlotOrder[] {
  return units.flatMap(({ slots }) => slots);
}

export function isSwitch(pass: Pick<Pass, "units">): boolean {
  return pass.units.some(({ slots }) => slots.some(({ switches }) => switches));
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
  | "handOver"
  | "switch"
  | "takeOver"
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
  /** Present in every result and status. */
  code?: ErrorCode | undefined;
  phase: Phase;
  message: string;
  /** The generation or unit that failed. */
  subject?: string | undefined;
  /** For a reader that failed: the unit that it reads. */
  unit?: string | undefined;
  step?: string | undefined;
  /** The end of the step's output. */
  output?: string | undefined;
  logFile?: string | undefined;
  /** A try of the step ran out of time, so it may have taken effect. */
  timedOut?: boolean | undefined;
  /** Its last try says nothing of the server: a login was refused, say, or the source of metrics is down. */
  inconclusive?: boolean | undefined;
  fix?: string | undefined;
  where?: string | undefined;
}

export interface Outcome {
  failures: Failure[];
  /** The pass's ledger has been stored. */
  stored: boolean;
  /** Nothing failed, but the update ended before it had done all its work, and the pass is to be decided again. */
  again?: boolean | undefined;
  /** A reader that it has moved may have given its server another address. */
  readdressed?: boolean | undefined;
  /** The update has ended with these units' readers moved. Those with a failure of their own are not confirmed. */
  moved?: Moved | undefined;
  /** Generations that were not removed, because all of `until` serve in their place and are dead. */
  spared?: { id: GenerationId; until: GenerationId[]; failure: Failure }[] | undefined;
}
