import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Runs `work` `count` times, and prints the processes of the run of median length. `env` is the environment that it runs in. */
export async function profile(title, env, work, count) {
  const file = join(env.HOME, "trace.json");
  Object.assign(env, { TRACE_FILE: file, NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, "trace.cjs"))}` });
  const runs = [];
  for (let run = 0; run < count; run++)
    runs.push({ time: await work(), spans: JSON.parse(readFileSync(file, "utf8")) });
  const { spans } = runs.sort((a, b) => a.time - b.time)[count >> 1];
  console.log(`\n| ${title} | From | To | CPU |\n| --- | --- | --- | --- |`);
  for (const { name, from, to, cpu } of spans)
    console.log(`| ${name} | ${[from, to, cpu].map((time) => `${time.toFixed(2)} s`).join(" | ")} |`);
  console.log(`| In all | | | ${spans.reduce((sum, { cpu }) => sum + cpu, 0).toFixed(2)} s |`);
}
