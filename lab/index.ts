export { Load, type LoadReport, request } from "./client/load.js";
export type { Project } from "./client/workstation.js";
export { Cloud, type CloudOptions } from "./cloud/cloud.js";
export type { Call, Move } from "./cloud/record.js";
export type { Server } from "./cloud/server.js";
export { folders, until } from "./system.js";
