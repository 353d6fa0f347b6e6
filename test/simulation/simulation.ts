// Histories on the simulated Pulumi.
import { endsOf, stackOf } from "./model/history";
import { Player } from "./model/player";
import { SimulatedStack } from "./run/stack";

export * from "./model/drift";
export { records } from "./run/decode";
export { slept } from "./run/timers";

export interface Finding {
  history: number;
  /** The broken promise, without the names in it. */
  kind: string;
  lines: number;
}

export function newStack(seed = 1) {
  return new Player(seed, (cloud) => new SimulatedStack(cloud));
}

/** Plays a history, after those that come before it on its stack. */
export async function play(history: number) {
  const player = newStack(stackOf(history));
  return { player, broke: await player.playUpTo(history) };
}

export async function search(first: number, last: number) {
  const findings: Finding[] = [];
  for (const end of endsOf(first, last)) {
    const { player, broke } = await play(end);
    if (!broke) continue;
    const kind = broke.error.message
      .replace(/"[^"]*"|urn:\S*|\b(web|db|lb|old|door\d+)(-new|site)?(\[.\])?( \d+)?(, )?|\d+/g, "…")
      .replace(/…+/g, "…");
    findings.push({ history: broke.history, kind: kind.slice(0, 150), lines: player.transcript().split("\n").length });
  }
  return findings;
}
