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
    if (!(await run.driver.healthy(run.served({ slot }, live.number), false))) continue;
    const message = `${live.id} passes its checks again, so it stays.`;
    spared[slot] = { phase: "failed", failure: { phase: "health", subject: idOf(slot, build.number), message } };
  }
  return spared;
}
