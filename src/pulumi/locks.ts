// Pulumi's own locks: what its refusals say of them, and how they are removed.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import type { Fate, Lock, Refusal } from "../core/claim/backend";
import { attempt, isRunning } from "../system/processes";
import { pulumi } from "./cli";
import { PulumiError } from "./errors";
import { isMissing, type Stack } from "./stack";

/** Pulumi could not read a lock: it was removed just then, or it is empty because its writer was killed. */
const unreadableLock =
  /^error: (could not create stack: )?(unexpected end of JSON input$|.*\.pulumi\/locks\/.*code=NotFound)/m;

function fateOf(host: string, pid: number): Fate {
  if (host !== hostname()) return "unknown";
  const name = attempt(() => readFileSync(`/proc/${pid}/comm`, "utf8"));
  return isRunning(pid) && (name === "" || name.includes("pulumi")) ? "alive" : "dead";
}

function locksIn(stderr: string): Lock[] {
  return [...stderr.matchAll(/created by (.*)@(\S+) \(pid (\d+)\) at (\S+)/g)].map(
    ([, user, host = "", pid, since = ""]) => ({
      holder: `${user}@${host} (pid ${pid}) since ${since}`,
      host,
      since: Date.parse(since),
      fate: fateOf(host, Number(pid)),
    }),
  );
}

export function refusalIn(stack: Stack, error: unknown): Refusal | undefined {
  if (!(error instanceof PulumiError)) return undefined;
  const { kind, stderr } = error;
  const message = error.message.replace(/\nTo learn more .*/s, "");
  if (unreadableLock.test(stderr)) return { by: "stack", locks: [], message };
  if (kind !== "locked") return undefined;
  // The service names the stack that has the account's one update.
  const named = /running update for the stack '([^']+)'/.exec(stderr)?.[1];
  const isOwn =
    error.stackName !== undefined && named === `${stack.project.name}/${path.posix.basename(error.stackName)}`;
  const isOfStack = !stack.isHosted || isOwn || stderr.includes("Another update is currently in progress");
  return { by: isOfStack ? "stack" : "account", locks: locksIn(stderr), message };
}

/** Removes every lock of a stack. Returns false if there is no such stack. */
export async function cancel(stack: Stack, name: string): Promise<boolean> {
  try {
    await pulumi(stack.companion, ["cancel", "--stack", name, "--yes"]);
  } catch (error) {
    if (isMissing(error)) return false;
    // Pulumi Cloud refuses to cancel when nothing is running.
    if (!(error instanceof PulumiError && /\[409\]|already completed|has never been updated/.test(error.stderr)))
      throw error;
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

/** Removes whatever keeps the journal from being opened. */
export async function cancelJournal(stack: Stack): Promise<void> {
  if (await cancel(stack, stack.companionName)) return;
  await cancelUnborn(stack, stack.name);
  await cancelUnborn(stack, stack.companionName);
}
