import { joinSession } from "./program/session";

export * from "./actions";
export type { Json } from "./core/data";
export type { Duration } from "./core/duration";
export { ChangeoverError, type ErrorCode, type ErrorDetails, type ExitCode } from "./core/errors";
export type { Origin, Source } from "./core/origin";
export type { Failure, Phase } from "./core/pass";
export type { Reason } from "./core/records";
export type { GenerationState } from "./core/state";
export type { Batch, PlannedStage, Rollout, Stage } from "./core/strategy";
export type { WorkflowArg } from "./core/workflow/args";
export { StepError } from "./core/workflow/step-error";
export { BaseImage, type BaseImageArgs, type ImageCloud, type ImageServer } from "./program/base-image";
export { type Cluster, Fleet, type FleetArgs } from "./program/fleet";
export type { AnyOutputs, Generation, MemberGeneration } from "./program/generation";
export type { Lifecycle } from "./program/group";
export { Param, type ParamOptions } from "./program/param";
export {
  type CanaryOptions,
  canary,
  inPlace,
  type RollingOptions,
  rolling,
  type Strategy,
  type Trial,
} from "./program/strategies";
export { Unit, type UnitArgs } from "./program/unit";
export {
  type WatchDownloadOptions,
  type WatchImageOptions,
  type WatchStackOptions,
  type WatchUrlOptions,
  watch,
} from "./program/watch";
export { Workflow } from "./program/workflow";
export type {
  ApplyOptions,
  ParamChange,
  WorkflowContext,
  WorkflowOptions,
  WorkflowStepOptions,
} from "./program/workflow-types";
export type { StepReport } from "./protocol/messages";
export * from "./run";
export { type Action, type ActionContext, type ActionOptions, call, defineAction, type Inputs } from "./steps/action";
export type { AsStored, StoredOrNull } from "./steps/as-stored";
export { type Files, type FilesOptions, files } from "./steps/files";
export type { CheckOptions, OnFailure, RetireOptions, StepOptions } from "./steps/options";

joinSession();
