// What the kill benchmarks share: their flags, and where a run was when it was killed.
import { parseArgs } from "node:util";

/** Reads flags that each take a whole number. */
export function wholeFlags<Name extends string>(defaults: Record<Name, number>): Record<Name, number> {
  const options = Object.fromEntries(Object.keys(defaults).map((name) => [name, { type: "string" as const }]));
  const given = Object.entries(parseArgs({ options }).values);
  for (const [name] of given.filter(([, value]) => !/^\d+$/.test(String(value)))) {
    console.error(`--${name} takes a whole number.`);
    process.exit(2);
  }
  return { ...defaults, ...Object.fromEntries(given.map(([name, value]) => [name, Number(value)])) };
}

export function eventsOf(run) {
  return run.seen.stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

export function isWork({ type, status }): boolean {
  return ["step", "resource", "generation"].includes(type) && status !== "progress";
}

/** Resolves once the run's events pass `test`. */
export function seen(run, test: (events) => boolean): Promise<void> {
  return new Promise((resolve) => run.child.stdout.on("data", () => test(eventsOf(run)) && resolve()));
}

/** What the run had last reported. */
export function phaseOf(events): string {
  const last = events.findLast(({ type }) => ["activity", "step", "resource", "generation"].includes(type));
  if (!last) return "starting";
  if (last.type === "activity") return last.text.toLowerCase();
  if (last.type === "step") return last.phase;
  if (last.type === "resource") return last.subject ? last.action : "switch";
  return { building: "applying", verified: "verify", switching: "switch", deleted: "delete" }[last.state] ?? "retire";
}
