// `npm run bench [-- CASE...]`. ROUNDS sets the number of paired rounds.
import { Cloud } from "../../lab/index.js";
import { cached } from "./cached.js";
import { goingBack, rollback } from "./going-back.js";
import { cpuSeconds, report, rounds } from "./measure.js";
import { outage } from "./outage.js";
import { profile } from "./profile.js";
import { changeover, plain } from "./subjects.js";

const count = Number(process.env.ROUNDS ?? 3);

/** Gives a case a cloud that takes no time, whose servers are only records. */
const instant = (measure) => async () => {
  const cloud = await Cloud.start({ bare: true });
  await measure(cloud, count).finally(() => cloud.stop());
};

const cases = {
  cached: () => cached(count),
  back: instant(goingBack),
  rollback: instant(rollback),

  one: instant(async (cloud) => {
    const [ours, theirs] = [await changeover(cloud), await plain(cloud)];
    const changed = await rounds(count, { ours: ours.change, plain: theirs.change });
    const same = await rounds(count, { ours: ours.same, plain: theirs.same });
    report("Nothing changed, against plain", same.ours, same.plain);
    report("Replace one unit, against plain", changed.ours, changed.plain);
  }),

  hundred: instant(async (cloud) => {
    const [ours, theirs] = [await changeover(cloud, 100), await plain(cloud, 100)];
    const withCpu = (change) => async () => {
      let wall = 0;
      const cpu = await cpuSeconds(async () => {
        wall = await change();
      });
      return { wall, cpu };
    };
    const changed = await rounds(count, { ours: withCpu(ours.changeWatchingMemory), plain: withCpu(theirs.change) });
    const sides = (kind) => [changed.ours, changed.plain].map((times) => times.map((time) => time[kind]));
    report("Replace 100 units of 3 resources, against plain", ...sides("wall"));
    report("The same, in CPU time", ...sides("cpu"));
    console.log(`| The same, peak memory | ${Math.max(...ours.peaks)} MB | | |`);
    const sizes = (await Promise.all([ours.checkpoint(), theirs.checkpoint()])).map(
      (text) => `${JSON.parse(text).deployment.resources.length} resources, ${Math.round(text.length / 1000)} kB`,
    );
    console.log(`| The same, the checkpoint | ${sizes.join(" | ")} | |`);
  }),

  outage,

  profile: instant(async (cloud) => {
    const units = Number(process.env.UNITS ?? 0);
    const { env, same, change } = await changeover(cloud, units);
    await profile("Nothing changed", env, same, count);
    await profile(units ? `Replace ${units} units` : "Replace one unit", env, change, count);
  }),
};

async function main(names) {
  const stranger = names.find((name) => !Object.hasOwn(cases, name));
  if (stranger) throw new Error(`There is no case "${stranger}", only ${Object.keys(cases).join(", ")}.`);
  console.log("| Work | changeover | Against | Ratio (range) |\n| --- | --- | --- | --- |");
  for (const name of names.length > 0 ? names : Object.keys(cases)) await cases[name]();
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
