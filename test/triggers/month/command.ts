// npx tsx test/triggers/month/command.ts NUMBER prints one month. With FIRST LAST, it plays a range and sums it up.
import { load } from "./load";

async function main([first, last]: number[]) {
  const { play } = await load();
  if (last === undefined) {
    const { month, broken } = play(first);
    console.log(`${month.transcript()}\n\n${broken ?? "Every promise was kept."}`);
    return !broken;
  }
  const found = new Map<string, number[]>();
  const outages = [];
  const sums = { polls: 0, messages: 0 };
  for (let seed = first; seed <= last; seed++) {
    const { month, broken } = play(seed);
    const kind = broken?.replace(/\d+/g, "N").slice(0, 110);
    if (kind) found.set(kind, [...(found.get(kind) ?? []), seed]);
    outages.push(...month.referee.outages);
    sums.polls += month.polls;
    sums.messages += month.referee.messages;
  }
  for (const [kind, seeds] of found) console.log(`${seeds.length} × ${kind} (${seeds.slice(0, 4)})`);
  for (const isUsual of [true, false]) {
    const minutes = outages
      .flatMap((each) => (each.isUsual === isUsual ? each.lasted / 60_000 : []))
      .sort((a, b) => a - b);
    const [median, most, longest] = [0.5, 0.99, 1].map((share) =>
      minutes[Math.ceil(share * minutes.length) - 1]?.toFixed(1),
    );
    console.log(
      `${minutes.length} outages on ${isUsual ? "usual" : "bad"} days, in minutes: median ${median}, 99% ${most}, longest ${longest}`,
    );
  }
  console.log(
    `${sums.polls} polls, ${sums.messages} messages. ${[...found.values()].flat().length} months broke a promise.`,
  );
  return found.size === 0;
}

const numbers = process.argv.slice(2).map(Number);
if (numbers.length === 0 || !numbers.every(Number.isInteger)) {
  console.error("Give one month's number, or the first and last of a range.");
  process.exitCode = 2;
} else {
  main(numbers).then((kept) => {
    process.exitCode = kept ? 0 : 1;
  });
}
