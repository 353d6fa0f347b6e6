import { own } from "./data";
import type { BuildStatus, PassState } from "./pass-driver";
import { idOf, liveIn } from "./state";

/**
 * Fails a build that is ready if the generation that it was to heal passes its checks again. The successor has just
 * been reached over the same network, so only now is it certain that the fault was the server's and not the watcher's.
 */
export async function cancelHealIfRecovered(
  run: PassState,
  builds: Record<string, BuildStatus>,
): Promise<Record<string, BuildStatus>> {
  const { suspects = [], units } = run.pass;
  const spared = { ...builds };
  for (const { slot, build } of suspects.length > 0 ? units.flatMap(({ slots }) => slots) : []) {
    const live = liveIn(run.state, slot);
    const ready = build?.mode === "create" && own(builds, slot)?.phase === "ready" && !run.isSealed(slot);
    if (!ready || !live || live.lost || !suspects.includes(live.id)) continue;
    // One that has been taken out of its cluster cannot stay, whatever it answers.
    if (run.marks(slot, live.number).rejected) continue;
    const health = await run.health(run.served({ slot }, live.number), false);
    if (health === "dead") continue;
    const message = `${live.id} ${health === "healthy" ? "passes its checks again" : "can no longer be checked"}, so it stays.`;
    spared[slot] = { phase: "failed", failure: { phase: "health", subject: idOf(slot, build.number), message } };
  }
  return spared;
}
