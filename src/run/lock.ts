// One run at a time. A lock is taken over only when its owner, and the Pulumi process that holds it, are provably dead.
import { createHash } from "node:crypto";
import { statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../core/duration";
import { ChangeoverError } from "../core/errors";
import { PulumiError, pulumi, type Workspace } from "../pulumi/cli";
import { Journal, readJournal } from "../pulumi/journal";
import { fateOf, holdersIn, isPulumiRunning, type LockHolder } from "../pulumi/owner";
import type { Context } from "./context";
import { entriesFrom, ofKind, type Started, unfinishedIn } from "./history";

/** How long a dead run's Pulumi processes get to stop. Their watchdog ends them after ten seconds. */
const patience = 15_000;

/** How long a run that has only just taken the lock gets to say who it is. */
const introduction = 2500;

function held(context: Context, run: Started | undefined, holder: LockHolder | undefined): ChangeoverError {
  const since = run ? run.at : Date.parse(holder?.since ?? "");
  const owner = run?.owner ?? holder;
  const who = owner ? `${owner.user}@${owner.host} (pid ${owner.pid})` : "another update";
  const when = Number.isNaN(since)
    ? ""
    : ` since ${new Date(since).toISOString().replace(/\.\d+/, "")} (${formatDuration(Date.now() - since)} ago)`;
  const doing = run ? `, running \`changeover ${run.command}\`${run.message ? `: ${run.message}` : ""}` : "";
  const alive = run ? fateOf(run.owner) === "alive" : holder?.host === hostname() && isPulumiRunning(holder.pid);
  return new ChangeoverError(`Stack ${context.stack.name} is held by ${who}${when}${doing}.`, {
    fix: alive
      ? "Wait for it to finish."
      : `Wait for it to finish. If you are sure that it is dead: changeover unlock --stack ${context.stack.name}`,
    exitCode: 3,
  });
}

/** `pulumi cancel` removes every lock, so of two runs that find the same dead one, only one may call it. */
function claim(holders: LockHolder[]): boolean {
  const file = path.join(
    tmpdir(),
    `changeover-takeover-${createHash("sha256").update(JSON.stringify(holders)).digest("hex").slice(0, 16)}`,
  );
  try {
    writeFileSync(file, "", { flag: "wx" });
    return true;
  } catch {
    // The run that claimed it may have died in turn.
    if (Date.now() - statSync(file).mtimeMs < 5000) return false;
    utimesSync(file, new Date(), new Date());
    return true;
  }
}

export function cancel(workspace: Workspace, stack: string): Promise<string> {
  return pulumi(workspace, ["cancel", "--stack", stack, "--yes"]);
}

interface Contest {
  workspace: Workspace;
  stack: string;
  /** The changeover run that made these locks, as far as the journal tells. */
  runOf(holders: LockHolder[]): Promise<Started | undefined>;
}

async function contend<T>(
  context: Context,
  { workspace, stack, runOf }: Contest,
  operation: () => Promise<T>,
): Promise<T> {
  for (const began = Date.now(); ; await sleep(200)) {
    let holders: LockHolder[];
    try {
      return await operation();
    } catch (error) {
      if (!(error instanceof PulumiError && error.kind === "locked")) throw error;
      holders = holdersIn(error.stderr);
    }
    const run = await runOf(holders);
    const waited = Date.now() - began;
    const elsewhere = holders.some(({ host }) => host !== hostname()) || (holders.length === 0 && !run);
    if (elsewhere || waited > patience || (run && fateOf(run.owner) !== "dead")) throw held(context, run, holders[0]);
    const pids = holders.length > 0 ? holders.map(({ pid }) => pid) : [run?.lockPid ?? 0];
    const running = pids.some(isPulumiRunning);
    if (!run && waited < introduction) continue;
    if (!run && running) throw held(context, run, holders[0]);
    if (running || !claim(holders)) continue;
    context.say("warning", "An earlier run on this machine died. Its lock was taken over.");
    await cancel(workspace, stack);
  }
}

export function lockRun(context: Context): Promise<Journal> {
  const { stack } = context;
  const runOf = async (holders: LockHolder[]): Promise<Started | undefined> => {
    const entries = entriesFrom((await readJournal(stack)).entries);
    // Pulumi Cloud does not say who holds a stack, and then it is the run that has not ended.
    if (holders.length === 0) return unfinishedIn(entries);
    const last = ofKind(entries, "started").at(-1);
    return holders.some(({ pid, host }) => pid === last?.lockPid && host === last.owner.host) ? last : undefined;
  };
  return contend(context, { workspace: stack.companion, stack: stack.companionName, runOf }, () => Journal.lock(stack));
}

/** For the holder of the run's lock: the stack itself may still be locked, by the run that died before it or by plain Pulumi. */
export function takingOver(context: Context, previous: Started | undefined): Context["unlocked"] {
  const { workspace, name } = context.stack;
  const runOf = async (holders: LockHolder[]): Promise<Started | undefined> =>
    holders.length > 0 && holders.every(({ since }) => Date.parse(since) < context.startedAt) ? previous : undefined;
  return (operation) => contend(context, { workspace, stack: name, runOf }, operation);
}
