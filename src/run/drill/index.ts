// Puts a program through releases on a throwaway stack, while a client polls it.
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { shown } from "../../actions/request";
import { type Sample, trafficIn } from "../../core/drill/traffic";
import { parseDuration, parseWait } from "../../core/duration";
import { ChangeoverError, Interrupted } from "../../core/errors";
import type { Failure } from "../../core/pass";
import { checkVersion, refuseSkippedCheckpoints } from "../../pulumi/cli";
import { Stack } from "../../pulumi/stack";
import { scratchFolder } from "../../system/scratch";
import { cleanUp } from "./clean-up";
import type { DrilledUnit } from "./jobs";
import { parts } from "./parts";
import { Poller, whyUnready } from "./poller";
import { DrillSession, failureOf } from "./session";
import { createStack, nameBeside, readOthers, removeStack } from "./stacks";
import type { DrillOptions, DrillPart, DrillPlan, DrillResult } from "./types";

/** How long the first deployment has to begin answering. */
const startingTime = 120_000;
/** A part's last change may take a moment to show. */
const afterPart = 2000;

interface Played {
  url?: string;
  parts: DrillPart[];
  samples: Sample[];
  failures: Failure[];
}

function chosenOf(all: DrilledUnit[], names: string[] = []): DrilledUnit[] {
  const known = all.map(({ name }) => name);
  if (known.length === 0)
    throw new ChangeoverError("The program has no unit, so there is nothing to release.", {
      fix: "Put a server in a Unit.",
    });
  const missing = names.find((name) => !known.includes(name));
  if (missing !== undefined)
    throw new ChangeoverError(`The program has no unit "${missing}".`, {
      code: "not-found",
      fix: `It has ${known.join(", ")}.`,
    });
  const chosen = all.filter(({ name, staysPut }) => (names.length > 0 ? names.includes(name) : !staysPut));
  return chosen.length > 0 ? chosen : all;
}

async function prepare(session: DrillSession, source: Stack, folder: string): Promise<[DrillPlan, DrilledUnit[]]> {
  const { stack, options } = session;
  session.emit({ type: "activity", text: "Reading what other stacks own" });
  const others = await readOthers(source, folder);
  session.claims = others.claims;
  await createStack(stack, source, options.config ?? {});
  const { units: all, ...surveyed } = await session.run("survey", { release: 0 });
  const units = chosenOf(all, options.units);
  session.url = surveyed.url;
  session.units = units.map(({ name }) => name);
  const warnings = [...surveyed.warnings, ...others.warnings];
  return [{ ...surveyed, stack: stack.name, settingsFrom: source.name, units: session.units, warnings }, units];
}

async function play(session: DrillSession, units: DrilledUnit[], interval: number, played: Played): Promise<Failure[]> {
  const { signal } = session.options;
  session.emit({ type: "activity", text: "Drill: the first deployment" });
  const deployed = await session.run("deploy", { release: 0 });
  if (!deployed.url) return deployed.result.failures;
  session.deployed = [...new Set(deployed.result.status.units.map(({ unit }) => unit))];
  const url = new URL(deployed.url);
  played.url = shown(url, {});
  const error = await whyUnready(url, startingTime, signal);
  if (signal?.aborted) throw new Interrupted();
  if (error)
    return [{ phase: "check", message: `${played.url} does not answer. ${error}`, fix: "Give another --url." }];

  const poller = new Poller(url, interval);
  try {
    for (const [index, [name, part]] of parts.entries()) {
      session.emit({ type: "activity", text: `Drill, ${index + 1} of ${parts.length}: ${name}` });
      const began = Date.now();
      const failures = await part(session, units).catch((thrown) => [failureOf(thrown)]);
      await sleep(afterPart);
      if (failures.length > 0 || index === parts.length - 1) poller.stop();
      const samples = await poller.since(played.samples.length);
      played.samples = played.samples.concat(samples);
      played.parts.push({
        name,
        completed: failures.length === 0,
        milliseconds: Date.now() - began,
        ...trafficIn(samples),
      });
      if (failures.length > 0) return failures;
    }
    return [];
  } finally {
    poller.stop();
  }
}

async function conduct(session: DrillSession, source: Stack, folder: string): Promise<DrillResult> {
  const { stack, options } = session;
  const interval = Math.max(1, parseWait(options.interval ?? "50ms", "--interval"));
  const maxGap = options.maxGap === undefined ? undefined : parseDuration(options.maxGap, "--max-gap");
  refuseSkippedCheckpoints(stack.workspace);
  await checkVersion(stack.workspace);
  let [plan, units, isApproved]: [DrillPlan | undefined, DrilledUnit[], boolean] = [undefined, [], false];
  try {
    [plan, units] = await prepare(session, source, folder);
    isApproved = (await options.approve?.(plan)) ?? options.approve === undefined;
  } catch (error) {
    await removeStack(stack).catch(() => {});
    throw error;
  }

  const played: Played = { parts: [], samples: [], failures: [] };
  if (isApproved) {
    played.failures = await play(session, units, interval, played).catch((error) => [failureOf(error)]);
    session.emit({ type: "activity", text: "Drill: cleaning up" });
  }
  const { left, next, failures: untidy } = await cleanUp(session);
  const traffic = trafficIn(played.samples);
  const isSmooth = traffic.failed === 0 || (maxGap !== undefined && traffic.longestGap <= maxGap);
  const wasStopped = options.signal?.aborted && played.failures.length > 0;
  const hasPassed = isSmooth && played.failures.length === 0;
  const outcome = !isApproved ? "declined" : wasStopped ? "interrupted" : hasPassed ? "passed" : "failed";
  return {
    outcome,
    exitCode: left.length > 0 ? 4 : outcome === "passed" ? 0 : 1,
    stack: stack.name,
    url: played.url,
    ...traffic,
    parts: played.parts,
    failures: [...played.failures, ...untidy],
    warnings: plan.warnings,
    left,
    next,
  };
}

export async function drill(options: DrillOptions): Promise<DrillResult> {
  const { cwd = "." } = options;
  const env = { ...process.env, ...options.env };
  const source = await Stack.find(cwd, options.stack, env);
  const folder = scratchFolder();
  const key = path.join(folder, "key");
  let stack: Stack | undefined;
  try {
    await promisify(execFile)("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "drill", "-f", key]).catch(() => {
      throw new ChangeoverError("A drill makes an SSH key of its own, and ssh-keygen cannot be run.", {
        code: "not-set-up",
        fix: "Install OpenSSH's client.",
      });
    });
    stack = await Stack.find(cwd, nameBeside(source), { ...env, CHANGEOVER_DRILL_KEY: key });
    return await conduct(new DrillSession(stack, options), source, folder);
  } finally {
    source.close();
    stack?.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
