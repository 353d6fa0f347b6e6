export { inspectMove, type MoveInspection } from "./logical";
export type { PostgresServer } from "./server";
export { type PairUpgrade, upgradePair } from "./upgrade-pair";
