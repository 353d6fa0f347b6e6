// One run at a time. A lock is taken over only when its owner, and the Pulumi process that holds it, are provably dead.
import { createHash, randomBytes } from "node:crypto";
import { createServer, type Server } from "node:net";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/duration";
import { ChangeoverError, Interrupted } from "../../core/errors";
import { PulumiError, pulumi } from "../../pulumi/cli";
import { Journal } from "../../pulumi/journal";
import { readJournal } from "../../pulumi/journal-pages";
import { fateOf, holdersIn, isPulumiRunning, isUnreadableLock, type LockHolder } from "../../pulumi/owner";
import { isMissing, type Stack } from "../../pulumi/stack";
import { sweepScratch } from "../../system/scratch";
import type { Context } from "../context";
import { entriesFrom, ofKind, type Started, unfinishedIn } from "./history";

/** How long a dead run's Pulumi processes get to stop. Their watchdog ends them after ten seconds. */
const patience = 20_000;

/** How long a run that has only just taken the lock gets to say who it is. */
const introduction = 10_000;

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

/** A mutex for this machine. It is a listening socket, because the system frees that however its owner dies. */
function claim({ project, name }: Stack): Promise<Server | undefined> {
  const digest = createHash("sha256").update(`${project.name} ${name}`).digest();
  const address =
    process.platform === "linux"
      ? { path: `\0changeover-${digest.toString("hex")}` }
      : { host: "127.0.0.1", port: 20_000 + (digest.readUInt16BE() % 10_000) };
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once("error", () => resolve(undefined)).listen({ ...address, exclusive: true }, () => resolve(server));
  });
}

/** Removes every lock of a stack. Returns false if there is no such stack. */
export async function cancel(stack: Stack, name: string): Promise<boolean> {
  try {
    await pulumi(stack.companion, ["cancel", "--stack", name, "--yes"]);
  } catch (error) {
    if (isMissing(error)) return false;
    // Pulumi Cloud refuses to cancel when nothing is running.
    if (!(error instanceof PulumiError && /already completed|has never been updated/.test(error.stderr))) throw error;
  }
  return true;
}

/**
 * A kill inside `stack init` can leave a lock with no stack, which stops `stack init` and which `cancel` cannot reach.
 * An empty stack that is renamed to that name brings it within reach.
 */
async function cancelUnborn(stack: Stack, name: string): Promise<void> {
  const run = (...args: string[]): Promise<string> => pulumi(stack.companion, ["stack", ...args]);
  if (await run("export", "--stack", name).then(Boolean, (error) => !isMissing(error))) return;
  const spare = `spare-${randomBytes(4).toString("hex")}.changeover`;
  await run("init", "--stack", spare, "--no-select");
  await run("rename", "--stack", spare, name);
  await cancel(stack, name);
  await run("rm", "--stack", name, "--yes", "--preserve-config");
}

/** Removes whatever keeps a run from taking its lock. */
export async function cancelRunLock(stack: Stack): Promise<void> {
  if (await cancel(stack, stack.companionName)) return;
  await cancelUnborn(stack, stack.name);
  await cancelUnborn(stack, stack.companionName);
}

interface Contest {
  /** The changeover run that made these locks, as far as the journal tells. */
  runOf(holders: LockHolder[]): Promise<Started | undefined>;
  clear(): Promise<unknown>;
}

function isRefusal(error: unknown): error is PulumiError {
  return error instanceof PulumiError && (error.kind === "locked" || isUnreadableLock(error.stderr));
}

async function contend<T>(context: Context, { runOf, clear }: Contest, operation: () => Promise<T>): Promise<T> {
  let mutex: Server | undefined;
  try {
    for (let began = Date.now(), seen = ""; !context.options.signal?.aborted; ) {
      const refusal = await operation().then(
        (result) => ({ result }),
        (error) => (isRefusal(error) ? error : Promise.reject(error)),
      );
      if (!(refusal instanceof PulumiError)) return refusal.result;
      const holders = holdersIn(refusal.stderr);
      if (seen !== JSON.stringify(holders)) [began, seen] = [Date.now(), JSON.stringify(holders)];
      const waited = Date.now() - began;
      const run = await runOf(holders ?? []);
      if (run && fateOf(run.owner) !== "dead") throw held(context, run, undefined);
      const foreign = holders?.find(({ host }) => host !== hostname());
      if (foreign || (holders?.length === 0 && !run)) throw held(context, undefined, foreign);

      const running = holders?.find(({ pid }) => isPulumiRunning(pid));
      const stopping = running !== undefined || (run !== undefined && isPulumiRunning(run.lockPid));
      // With no word from the owner, it may be starting in another container of the same name.
      const since = Math.max(...(holders ?? []).map((holder) => Date.parse(holder.since)));
      const age = Math.max(waited, holders?.length ? Date.now() - since : 0);
      const unknown = !(run && holders) && age < introduction;
      if (stopping && !unknown && (!run || waited > patience)) throw held(context, undefined, running);
      if (stopping || unknown) await sleep(1000);
      else if (mutex) {
        if (waited > 3 * patience) throw held(context, run, holders?.[0]);
        await clear();
        context.say("warning", "An earlier run died holding the stack. Its lock was taken over.");
      } else {
        // `pulumi cancel` removes every lock, a rival's new one too. So only one run may call it, after a second look.
        mutex = await claim(context.stack);
        if (!mutex && waited > 3 * patience) throw held(context, run, holders?.[0]);
        if (!mutex) await sleep(1000);
      }
    }
    throw new Interrupted();
  } finally {
    mutex?.close();
  }
}

export async function lockRun(context: Context): Promise<Journal> {
  const { stack } = context;
  const runOf = async (holders: LockHolder[]): Promise<Started | undefined> => {
    const entries = entriesFrom((await readJournal(stack)).entries);
    // Pulumi Cloud does not say who holds a stack, and then it is the run that has not ended.
    if (holders.length === 0) return unfinishedIn(entries);
    const last = ofKind(entries, "started").at(-1);
    return holders.some(({ pid, host }) => pid === last?.lockPid && host === last.owner.host) ? last : undefined;
  };
  const journal = await contend(context, { runOf, clear: () => cancelRunLock(stack) }, () => Journal.lock(stack));
  sweepScratch();
  return journal;
}

/** For the holder of the run's lock: the stack itself may still be locked, by the run that died before it or by plain Pulumi. */
export function takingOver(context: Context, previous: Started | undefined): Context["unlocked"] {
  const { stack } = context;
  const runOf = async (holders: LockHolder[]): Promise<Started | undefined> =>
    holders.length > 0 && holders.every(({ since }) => Date.parse(since) < context.startedAt) ? previous : undefined;
  return (operation) => contend(context, { runOf, clear: () => cancel(stack, stack.name) }, operation);
}
