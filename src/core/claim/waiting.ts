// How a run waits when Pulumi refuses to start an update.
import { Interrupted } from "../errors";
import type { ClaimBackend, Refusal } from "./backend";
import { refusedBy } from "./errors";
import { brief, identityOf, pause, Unchanged } from "./terms";

export interface Wait {
  patience: number;
  signal?: AbortSignal | undefined;
  /** Removes the lock if it was left behind, and tells whether it did. `watched` is how long it has been the same. */
  clear?(refusal: Refusal, watched: number): Promise<boolean>;
}

type Refuser = Pick<ClaimBackend<unknown>, "clock" | "stackName" | "refusalIn" | "warn">;

/** Calls `start` until Pulumi takes it. A lock that is gone in a moment, as a rival's look is, needs no patience. */
export async function whenAccepted<T>(backend: Refuser, wait: Wait, start: () => Promise<T>): Promise<T> {
  const { clock, stackName } = backend;
  const refusals = new Unchanged(clock);
  for (let began: number | undefined, clearings = 0; ; ) {
    const outcome = await start().then(
      (result) => ({ result }),
      (error) => backend.refusalIn(error) ?? Promise.reject(error),
    );
    if ("result" in outcome) return outcome.result;
    if (clearings < 3 && (await wait.clear?.(outcome, refusals.for(identityOf(outcome))))) {
      clearings++;
      continue;
    }
    began ??= clock.now();
    const waited = clock.now() - began;
    if (waited > Math.max(wait.patience, 1.5 * brief)) throw refusedBy(stackName, outcome);
    if (waited > brief && wait.signal?.aborted) throw new Interrupted();
    if (waited > brief / 2) backend.warn(`Waiting. ${refusedBy(stackName, outcome).message}`);
    await pause(clock, waited > brief ? 3000 : 1000);
  }
}
