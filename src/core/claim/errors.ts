// What a run says when it cannot have a stack, or keep it.
import { formatDuration } from "../duration";
import { ChangeoverError, messageOf } from "../errors";
import type { Refusal, StoredClaim } from "./backend";

const queue = "Wait for it to finish, or queue behind it with `--wait-for-lock 10m`.";

export function heldBy(stack: string, { holder, fate, claimTime }: StoredClaim): ChangeoverError {
  const ifDead =
    claimTime === undefined
      ? ` If you are sure that it is dead: changeover unlock --stack ${stack}`
      : ` If it has died, its claim frees itself after ${formatDuration(claimTime)} without a renewal.`;
  return new ChangeoverError(`Stack ${stack} is held by ${holder}.`, {
    fix: fate === "alive" ? queue : queue + ifDead,
    exitCode: 3,
  });
}

export function stillAlive(stack: string, { holder }: StoredClaim): ChangeoverError {
  return new ChangeoverError(`The run that holds stack ${stack} is alive, so nothing was unlocked: ${holder}.`, {
    fix: "Wait for it, or stop it where it runs. On Pulumi Cloud, the open update of a run that has died counts as alive until its lease ends, or until `pulumi cancel`.",
    exitCode: 3,
  });
}

export function refusedBy(stack: string, { by, locks: [lock], message }: Refusal): ChangeoverError {
  if (by === "account")
    return new ChangeoverError(`The account is running another update. Pulumi says: ${message}`, {
      fix: queue,
      exitCode: 3,
    });
  const ifDead = ` If you are sure that it is dead: changeover unlock --stack ${stack}`;
  return new ChangeoverError(`Stack ${stack} is held by ${lock?.holder ?? "another update"}.`, {
    fix: lock?.fate === "alive" ? queue : queue + ifDead,
    exitCode: 3,
  });
}

export function takenOver(stack: string, by: StoredClaim | undefined): ChangeoverError {
  return new ChangeoverError(
    `This run has lost its claim on stack ${stack}${by ? ` to ${by.holder}` : ""}, so it has stopped.`,
    { code: "claim-lost", fix: "`changeover status` shows where things stand.", exitCode: 3 },
  );
}

/** `cause` is why the last renewal failed, if one did. */
export function lapsed(stack: string, silence: number, cause: unknown): ChangeoverError {
  const why = cause ? messageOf(cause) : "This machine was asleep or frozen, or the backend did not answer.";
  return new ChangeoverError(
    `This run could not renew its claim on stack ${stack} for ${formatDuration(silence)}, so it has stopped. ${why}`,
    {
      code: "claim-lost",
      fix: "Check that the backend can be reached and written, then run the same command again.",
      exitCode: 1,
    },
  );
}
