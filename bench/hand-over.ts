// Takes examples/sqlite-volume through good releases, bad ones and kills, under a writing client, and measures the pause.
// Run it as: npm run hand-over -- [--good N] [--bad N] [--kills N] [--stacks N] [--seed N]
import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Cloud } from "../lab/index.js";
import { Dice } from "../test/simulation/model/dice.js";
import { removeLeaks } from "../test/support/leaks.js";
import { openNotes } from "../test/support/notes.js";
import { eventsOf, isWork, phaseOf, seen, wholeFlags } from "./killing.js";

type Notes = Awaited<ReturnType<typeof openNotes>>;

const flags = wholeFlags({ good: 5, bad: 2, kills: 100, stacks: 1, seed: 1 });
const transcript = "build/hand-over.log";
/** The most kills in a row, each of the run that recovers from the one before. */
const streak = 20;
const phases: Record<string, number> = {};
const counts = { kills: 0, "kills that left a pause": 0, recoveries: 0, leaks: 0 };

const isHandOver = ({ type, phase }): boolean => type === "step" && ["handOver", "takeOver"].includes(phase);

/** The time in which the cloud was working on any of these calls. */
function busyTime(calls): number {
  let [total, until] = [0, 0];
  for (const { time, ended } of calls) {
    total += Math.max(0, ended - Math.max(time, until));
    until = Math.max(until, ended);
  }
  return total;
}

/** One good release, in milliseconds. The client's gap may begin after handOver does, so the longer of the two counts. */
async function measurePause(cloud: Cloud, notes: Notes) {
  const [calls, gaps] = [cloud.log.length, notes.writer.report.gaps.length];
  notes.describe();
  const { events, result } = await notes.converge();
  const [gap, ...more] = notes.writer.report.gaps.slice(gaps);
  assert.deepEqual(more, [], "a good release paused twice");
  const client = gap.to - gap.from;
  const reported = result.pauses[0].milliseconds;
  const steps = events.filter(isHandOver).reduce((sum, { milliseconds = 0 }) => sum + milliseconds, 0);
  const inCloud = busyTime(cloud.log.slice(calls).filter(({ time }) => time >= gap.from && time <= gap.to));
  return { client, reported, steps, cloud: inCloud, beyond: Math.max(client, reported) - steps - inCloud };
}

/**
 * A quarter of the instants are even over the length of a run. The rest follow the start of its first switch: some even
 * over a pause, and most a few milliseconds after one of the events that a pause has.
 */
async function instant(run, dice: Dice): Promise<void> {
  if (dice.chance(1 / 4)) return sleep(dice.below(20_000), undefined, { ref: false });
  const [count, delay] = dice.chance(1 / 3) ? [0, dice.below(3000)] : [dice.below(9), dice.below(100)];
  await seen(run, (events) => {
    const first = events.findIndex((event) => isHandOver(event) || event.state === "switching");
    return first >= 0 && events.slice(first).filter(isWork).length > count;
  });
  await sleep(delay);
}

async function release(cloud: Cloud, notes: Notes): Promise<void> {
  const pauses = [];
  while (pauses.length < flags.good) pauses.push(await measurePause(cloud, notes));
  console.table(pauses);
  const good = notes.wanted();
  for (let count = 0; count < flags.bad; count++) {
    const bad = notes.describe(undefined, true);
    await notes.app.up(1);
    assert.equal(await notes.checkService(), good);
    console.log(`${bad} (broken) went back to ${good}`);
  }
  notes.describe(good);
}

/** Kills one stack's runs until all stacks together have had enough. */
async function kill(cloud: Cloud, notes: Notes, stack: number): Promise<void> {
  const dice = new Dice(flags.seed * 1000 + stack);
  let good = notes.wanted();
  // A real cloud answers some time after it has acted, and a kill in between leaves the state behind.
  for (const type of ["VolumeAttachment", "FloatingIp"] as const)
    cloud.faults.delay({ type }, 300, { when: "after", times: Infinity });
  const describeNew = (): string => notes.describe(undefined, dice.chance(0.25));

  describeNew();
  for (let row = 0; counts.kills < flags.kills; ) {
    const run = notes.app.start("up", "--yes", "--json");
    await Promise.race([run.done, ...(row < streak ? [instant(run, dice)] : [])]);
    const isDue = run.child.exitCode === null && counts.kills < flags.kills;
    const number = isDue ? ++counts.kills : undefined;
    if (isDue) await run.kill();
    const { code, text } = await run.done;
    const release = `stack ${stack}, ${notes.wanted()}${notes.isBroken() ? " (broken)" : ""}`;
    appendFileSync(transcript, `# ${release}: ${code ?? `kill ${number}`}\n${text}\n`);
    notes.checkSafety();
    if (code === null) {
      const phase = phaseOf(eventsOf(run));
      phases[phase] = (phases[phase] ?? 0) + 1;
      await sleep(200);
      const { acknowledged } = notes.writer.report;
      await sleep(500);
      const isPaused = notes.writer.report.acknowledged === acknowledged;
      if (isPaused) counts["kills that left a pause"]++;
      const then = dice.pick(["kept", "kept", "kept", "reverted", "changed"]);
      console.log(`kill ${number}: ${release} in ${phase}${isPaused ? ", paused" : ""}; program ${then}`);
      if (then === "reverted") notes.describe(good);
      if (then === "changed") describeNew();
      row++;
      continue;
    }
    if (isDue) counts.kills--;
    assert.equal(code, notes.isBroken() ? 1 : 0, `${release}\n${text}`);
    const serving = await notes.checkService();
    if (code === 0) {
      good = notes.wanted();
      assert.equal(serving, good);
      counts.leaks += (await removeLeaks(cloud, eventsOf(run).at(-1).result.status)).length;
    }
    if (row > 0) counts.recoveries++;
    console.log(`${release} exited ${code}, and ${serving} serves`);
    describeNew();
    row = 0;
  }
  notes.describe(good);
  counts.leaks += (await notes.converge()).leaked.length;
  counts.recoveries++;
}

async function play(stack: number) {
  const cloud = await Cloud.start();
  try {
    const notes = await openNotes(cloud);
    if (stack === 1) await release(cloud, notes);
    if (flags.kills > 0) await kill(cloud, notes, stack);
    const { acknowledged, refused } = await notes.writer.stop();
    return {
      attached: cloud.calls({ op: "create", type: "VolumeAttachment" }).filter(({ applied }) => applied).length,
      acknowledged,
      refused,
      lost: (await notes.writer.lost()).length,
      "detached while mounted": cloud.pulledVolumes.length,
      "second workers": cloud.overlaps("worker").length,
    };
  } catch (error) {
    console.error(`Stack ${stack} failed. The output of its runs is in ${transcript}.`, error);
    process.exitCode = 1;
    return { failed: true };
  } finally {
    await cloud.stop();
  }
}

async function main(): Promise<void> {
  const began = Date.now();
  writeFileSync(transcript, "");
  const stacks = await Promise.all(Array.from({ length: flags.stacks }, (_, index) => play(index + 1)));
  console.table(phases);
  console.table(stacks);
  console.table({ ...flags, ...counts, minutes: Math.round((Date.now() - began) / 60_000) });
}

void main();
