export type { PostgresServer } from "./server";
export { type PairUpgrade, upgradePair } from "./upgrade-pair";
