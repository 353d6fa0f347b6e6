// npm run simulate -- SEED prints one history. npm run simulate -- FIRST LAST searches a range of seeds.
import { play } from "./history";

async function replay(seed: number) {
  const { sim, error } = await play(seed);
  console.log(`${sim.transcript()}\n\n${error ? `BROKEN ${error.message}` : "Every promise was kept."}`);
  return error === undefined;
}

async function search(first: number, last: number) {
  const found = new Map<string, { seed: number; lines: number }[]>();
  for (let seed = first; seed <= last; seed++) {
    const { sim, error } = await play(seed);
    if (!error) continue;
    const kind = error.message.replace(/\b(web|db|lb)(-new)?(\[.\])?( \d+)?(, )?/g, "…").replace(/…+/g, "…");
    found.set(kind, [...(found.get(kind) ?? []), { seed, lines: sim.transcript().split("\n").length }]);
  }
  for (const [kind, cases] of found) {
    const shortest = cases.sort((a, b) => a.lines - b.lines).slice(0, 3);
    console.log(`${cases.length} × ${kind} (shortest: ${shortest.map(({ seed }) => seed).join(", ")})`);
  }
  console.log(`${[...found.values()].flat().length} of ${last - first + 1} histories broke a promise.`);
  return found.size === 0;
}

const [first, last] = process.argv.slice(2).map(Number);
if (first === undefined || !Number.isInteger(first) || !Number.isInteger(last ?? 0)) {
  console.error("Give one seed, or the first and last of a range.");
  process.exitCode = 2;
} else {
  (last === undefined ? replay(first) : search(first, last)).then((kept) => {
    process.exitCode = kept ? 0 : 1;
  });
}
