// `npm run bench [-- CASE...]`. ROUNDS sets the number of paired rounds.
import { Cloud } from "../../lab/index.js";
import { report, rounds } from "./measure.js";
import { outage } from "./outage.js";
import { profile } from "./profile.js";
import { blueGreen, changeover, fleet, openTofu, plain } from "./subjects.js";

const count = Number(process.env.ROUNDS ?? 5);
const fewer = Math.ceil(count / 2);

const cases = {
  async one(cloud) {
    const [ours, theirs, scripted, tofu] = [
      await changeover(cloud),
      await plain(cloud),
      await blueGreen(cloud),
      await openTofu(cloud),
    ];
    const changed = await rounds(count, {
      ours: ours.change,
      plain: theirs.change,
      scripted: scripted.change,
      tofu: tofu.change,
    });
    const same = await rounds(count, { ours: ours.same, plain: theirs.same });
    report("Nothing changed, against plain", same.ours, same.plain, 0.6);
    report("Replace one unit, against plain", changed.ours, changed.plain, 1);
    report("The same, against blue/green over three stacks", changed.ours, changed.scripted, 0.5);
    report("The same, against OpenTofu", changed.ours, changed.tofu);
  },
  async fleet(cloud) {
    const [five, one, theirs] = [await fleet(cloud, 5, 1), await fleet(cloud, 5, 5), await plain(cloud)];
    const times = await rounds(fewer, { five: five.change, one: one.change, plain: theirs.upAlone });
    const further = times.five.map((time, round) => (time - times.one[round]) / 4);
    report("Each further batch of a fleet, against one plain no-op `up()`", further, times.plain, 0.6);
  },
  async hundred(cloud) {
    const [ours, ten] = [await changeover(cloud, 100), await changeover(cloud, 10)];
    const same = await rounds(fewer, { ours: ours.same, ten: ten.same });
    report("Nothing changed, 100 units against 10", same.ours, same.ten, 10);
    const theirs = await plain(cloud, 100);
    const changed = await rounds(fewer, { ours: ours.changeWatchingMemory, plain: theirs.change });
    report("Replace 100 units of 3 resources, against plain", changed.ours, changed.plain, 2);
    console.log(`| The same, peak memory | ${Math.max(...ours.peaks)} MB | | | under 1 GB |`);
    const sizes = (await Promise.all([ours.checkpoint(), theirs.checkpoint()])).map(
      (text) => `${JSON.parse(text).deployment.resources.length} resources, ${Math.round(text.length / 1000)} kB`,
    );
    console.log(`| The same, the checkpoint | ${sizes.join(" | ")} | | |`);
  },
  async aged(cloud) {
    const [old, young] = [await changeover(cloud), await changeover(cloud)];
    for (let run = 1; run < 100; run++) await old.change();
    const times = await rounds(2 * count, { old: old.same, young: young.same });
    report("Nothing changed, after 100 runs against after 1", times.old, times.young, 1.1);
  },
  outage,
  async profile(cloud) {
    const one = await changeover(cloud);
    await profile("Nothing changed", one.env, one.same, count);
    await profile("Replace one unit", one.env, one.change, count);
    const hundred = await changeover(cloud, 100);
    await profile("Replace 100 units", hundred.env, hundred.change, 1);
  },
};

async function main(names) {
  const stranger = names.find((name) => !Object.hasOwn(cases, name));
  if (stranger) throw new Error(`There is no case "${stranger}", only ${Object.keys(cases).join(", ")}.`);
  console.log("| Work | changeover | Against | Ratio (range) | Target |\n| --- | --- | --- | --- | --- |");
  for (const name of names.length > 0 ? names : Object.keys(cases)) {
    const cloud = await Cloud.start({ bare: true });
    await cases[name](cloud).finally(() => cloud.stop());
  }
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
