// Takes the claim on a stack for one command.
import { Claim } from "../../core/claim/claim";
import { usualClaimTime } from "../../core/claim/terms";
import { parseDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import { thisProcess } from "../../pulumi/owner";
import { sweepScratch } from "../../system/scratch";
import type { Context } from "../context";
import { PulumiClaimBackend } from "./backend";
import type { Entry, Started } from "./history";

function claimTimeIn({ CHANGEOVER_CLAIM_TIME: setting }: NodeJS.ProcessEnv): number {
  const time = setting ? parseDuration(setting, "CHANGEOVER_CLAIM_TIME") : usualClaimTime;
  if (time >= 15_000 && time <= 86_400_000) return time;
  throw new ChangeoverError(`CHANGEOVER_CLAIM_TIME is ${setting}.`, { fix: 'Give a time from "15s" to "24h".' });
}

/** From now on, the context's updates take their turn under the claim. */
export async function takeClaim(context: Context, command: string, insists = false): Promise<Claim<Entry>> {
  const { stack, options, runId: run, patience } = context;
  const { env, children } = stack.workspace;
  const claimTime = claimTimeIn(env);
  const started = (): Started => ({
    kind: "started",
    run,
    at: Date.now(),
    command,
    message: options.message,
    owner: thisProcess(),
    origin: context.origin,
    claimTime,
    mark: children.mark,
  });
  const bid = { claimTime, patience, insists, signal: options.signal };
  const claim = await Claim.take(new PulumiClaimBackend(context), run, started, bid);
  context.update = (isPreview, start) => claim.update(isPreview, start);
  sweepScratch();
  return claim;
}
