export { type HttpGetOptions, type HttpResult, http } from "./http";
export { type LocalRunOptions, local } from "./local";
export {
  type Connection,
  type RebootOptions,
  type SshRunOptions,
  ssh,
  type UploadOptions,
  type UploadResult,
  type WriteOptions,
} from "./ssh";
export type { CommandResult } from "./tail";
