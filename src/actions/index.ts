export { ansible, type PlaybookOptions, type PlaybookResult } from "./ansible";
export { type HttpGetOptions, type HttpResult, http } from "./http";
export { type LocalRunOptions, local } from "./local";
export { type PrometheusQuery, type PrometheusResult, prometheus } from "./prometheus";
export { sh } from "./sh";
export {
  type Connection,
  type CopyOptions,
  type CopyResult,
  type RebootOptions,
  type SshRunOptions,
  ssh,
  type UploadOptions,
  type UploadResult,
  type WriteOptions,
} from "./ssh";
export type { CommandResult } from "./tail";
export { type TcpConnectOptions, tcp } from "./tcp";
