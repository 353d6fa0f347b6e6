// How a workflow's cost grows with its length. Run it as: scripts/in-lab tsx bench/workflow.ts [PAIRS]
import { deployment } from "../test/support/changeover.js";
import { Cloud } from "../test/support/lab.js";

const [short, long] = [100, 1000];
const allowed = 12;

const program = `
const { Workflow } = require("changeover");
new Workflow("count", { args: { steps: { type: "number" } } }, async (wf, { steps }) => {
  for (let index = 0; index < steps; index++) await wf.step("step " + index, ({ log }) => (log("done\\n"), { index }));
});`;

/** In seconds: the whole command, and the time from its first step's start to its last step's end. */
async function measure(cloud, steps) {
  const app = deployment(cloud, { "index.js": program, "Pulumi.yaml": `name: count-${Date.now()}\nruntime: nodejs\n` });
  await app.up();
  const began = performance.now();
  const { code, text, events } = await app.json("run", "count", "--yes", "--arg", `steps=${steps}`);
  const whole = (performance.now() - began) / 1000;
  const times = events.filter(({ type }) => type === "step").map(({ time }) => Date.parse(time));
  if (code !== 0 || events.filter(({ status }) => status === "passed").length !== steps) throw new Error(text);
  return { whole, steps: (times.at(-1) - times[0]) / 1000 };
}

async function main() {
  const cloud = await Cloud.start({ bare: true });
  const ratios = [];
  try {
    for (let pair = 0; pair < Number(process.argv[2] ?? 3); pair++) {
      const [a, b] = [await measure(cloud, short), await measure(cloud, long)];
      ratios.push(b.whole / a.whole);
      for (const [count, { whole, steps }] of [
        [short, a],
        [long, b],
      ])
        console.log(`${count} steps: ${whole.toFixed(1)} s, of which ${steps.toFixed(1)} s from the first to the last`);
    }
  } finally {
    await cloud.stop();
  }
  const median = ratios.sort((a, b) => a - b)[Math.floor(ratios.length / 2)];
  console.log(`${long} steps take ${median.toFixed(1)} times as long as ${short}. The limit is ${allowed}.`);
  process.exitCode = median <= allowed ? 0 : 1;
}

void main();
