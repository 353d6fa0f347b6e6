// Kills `changeover up`, with its whole process tree, at random instants. Run it as: npm run kills -- [--kills N] [--seed N]
import { setTimeout as sleep } from "node:timers/promises";
import { Cloud } from "../lab/index.js";
import { Dice } from "../test/simulation/model/dice.js";
import { openSite } from "../test/support/site.js";
import { eventsOf, isWork, phaseOf, seen, wholeFlags } from "./killing.js";

const { kills: wanted, seed } = wholeFlags({ kills: 100, seed: 1 });

/** The most kills in a row, each of the run that recovers from the one before. */
const streak = 5;

/**
 * Most of a run's time is spent starting processes, and the dangerous part lasts under a second. So a third of the
 * instants are even over the length of a run, and the rest come a few milliseconds after a random one of its events.
 */
async function instant(run, dice: Dice, length: number): Promise<void> {
  if (dice.chance(1 / 3)) return sleep(dice.below(length), undefined, { ref: false });
  const [count, delay] = [1 + dice.below(32), dice.below(30)];
  await seen(run, (events) => events.filter(isWork).length >= count);
  await sleep(delay);
}

async function main(): Promise<void> {
  const cloud = await Cloud.start();
  const dice = new Dice(seed);
  const began = Date.now();
  const site = await openSite(cloud);
  let length = Date.now() - began;
  let good = site.wanted();
  const phases: Record<string, number> = {};
  const counts = { kills: 0, recoveries: 0, leaks: 0 };

  while (counts.kills < wanted) {
    let release = site.describe(undefined, dice.chance(0.2));
    let broken = site.isBroken();
    for (let row = 0; row < streak && counts.kills < wanted; row++) {
      const started = Date.now();
      const run = site.app.start("up", "--yes", "--json");
      await Promise.race([run.done, instant(run, dice, length)]);
      if (run.child.exitCode === null) await run.kill();
      const { code, text } = await run.done;
      site.checkSafety();
      if (code !== null) {
        if (code !== 0 && !(broken && code === 1)) throw new Error(`up exited ${code}:\n${text}`);
        length = (length + Date.now() - started) / 2;
        break;
      }
      const phase = phaseOf(eventsOf(run));
      phases[phase] = (phases[phase] ?? 0) + 1;
      const then = dice.pick(["kept", "kept", "reverted", "changed", "changed"]);
      console.log(`kill ${++counts.kills}: ${release}${broken ? " (broken)" : ""} in ${phase}; program ${then}`);
      if (then !== "kept")
        release = then === "reverted" ? site.describe(good) : site.describe(undefined, dice.chance(0.2));
      broken = site.isBroken();
    }
    good = site.describe(release);
    const { leaked } = await site.converge();
    if (site.litter().length > 0) throw new Error(`Left behind: ${site.litter().join(", ")}`);
    counts.recoveries++;
    counts.leaks += leaked.length;
    console.log(`converged on ${good}${leaked.length > 0 ? `; leaked and named: ${leaked.join(", ")}` : ""}`);
  }

  const { requests, failures } = await site.load.stop();
  site.checkSafety();
  console.table(phases);
  console.table({
    seed,
    ...counts,
    moves: cloud.moves.length,
    requests,
    failures,
    minutes: Math.round((Date.now() - began) / 60_000),
  });
  await cloud.stop();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
