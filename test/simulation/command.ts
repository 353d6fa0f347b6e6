// npm run simulate -- NUMBER prints one history. npm run simulate -- FIRST LAST plays a range, on every core.
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { bundle, load } from "./bundled";
import type { Finding } from "./simulation";

async function replay(history: number) {
  const { player, broke } = await (await load()).play(history);
  console.log(`${player.transcript()}\n\n${broke ? `BROKEN ${broke.error.stack}` : "Every promise was kept."}`);
  return broke === undefined;
}

async function search(first: number, last: number) {
  const source = `const { search } = ${await bundle()};
    const { parentPort } = require("node:worker_threads");
    parentPort.on("message", async (range) => parentPort.postMessage(await search(...range)));`;
  const found = new Map<string, Finding[]>();
  let next = first;
  const work = async () => {
    const worker = new Worker(source, { eval: true, execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 96 } });
    while (next <= last) {
      const range = [next, Math.min(last, Math.ceil(next / 500) * 500)] as const;
      next = range[1] + 1;
      worker.postMessage(range);
      const [findings] = (await once(worker, "message")) as [Finding[]];
      for (const finding of findings) {
        console.log(`${finding.history} broke ${finding.kind}`);
        found.set(finding.kind, [...(found.get(finding.kind) ?? []), finding]);
      }
      if (range[1] % 50_000 === 0 && range[1] < last)
        console.log(`At history ${range[1]}, ${[...found.values()].flat().length} have broken a promise.`);
    }
    await worker.terminate();
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  for (const [kind, cases] of [...found].sort((a, b) => b[1].length - a[1].length)) {
    const shortest = cases.sort((a, b) => a.lines - b.lines).slice(0, 3);
    console.log(`${cases.length} × ${kind} (shortest: ${shortest.map(({ history }) => history).join(", ")})`);
  }
  console.log(`${[...found.values()].flat().length} of ${last - first + 1} histories broke a promise.`);
  return found.size === 0;
}

const [first = Number.NaN, last] = process.argv.slice(2).map(Number);
if (!Number.isInteger(first) || !Number.isInteger(last ?? 0) || first < 1 || (last ?? first) < first) {
  console.error("Give one history's number, or the first and last of a range. They count from 1.");
  process.exitCode = 2;
} else {
  (last === undefined ? replay(first) : search(first, last)).then((kept) => {
    process.exitCode = kept ? 0 : 1;
  });
}
