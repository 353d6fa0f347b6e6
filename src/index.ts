export * from "./actions";
export type { Duration } from "./core/duration";
export { ChangeoverError, type ErrorDetails, type ExitCode } from "./core/errors";
export { type Action, type ActionContext, type ActionOptions, call, defineAction, type Inputs } from "./program/action";
export { type Files, type FilesOptions, files } from "./program/files";
