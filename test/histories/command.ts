// npm run histories -- NUMBER prints one history. npm run histories -- FIRST LAST plays a range, on every core.
import { availableParallelism } from "node:os";
import { endsOf } from "../simulation/model/history";
import { play } from "./play";

async function playRange(first: number, last: number, prints: boolean) {
  const ends = endsOf(first, last);
  let passed = 0;
  const work = async () => {
    for (let end = ends.shift(); end !== undefined; end = ends.shift()) {
      const { transcript, broke } = await play(end, (number) => {
        if (number >= first) console.log(`History ${number} kept every promise (${++passed} so far).`);
      });
      if (prints || broke) console.log(transcript);
      if (broke) console.log(`BROKEN ${broke.error.stack}\nTo play it again: npm run histories -- ${broke.history}\n`);
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  console.log(`${passed} of ${last - first + 1} histories kept every promise.`);
  return passed === last - first + 1;
}

const [first = 0, last] = process.argv.slice(2).map(Number);
if (![first, last ?? first].every((number) => Number.isInteger(number) && number >= Math.max(first, 1))) {
  console.error("Give one history's number, or the first and last of a range. They count from 1.");
  process.exitCode = 2;
} else {
  playRange(first, last ?? first, last === undefined).then((kept) => {
    process.exitCode = kept ? 0 : 1;
  });
}
