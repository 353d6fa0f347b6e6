// How a workflow's cost grows with its length. Run it as: scripts/in-lab tsx bench/workflow.ts [PAIRS]
import { readFileSync } from "node:fs";
import { Cloud } from "../lab/index.js";
import { deployment } from "../test/support/changeover.js";

const [short, long] = [100, 1000];
const allowed = 12;

const program = `
const { Workflow } = require("changeover");
new Workflow("count", { args: { steps: { type: "number" } } }, async (wf, { steps }) => {
  for (let index = 0; index < steps; index++) await wf.step("step " + index, ({ log }) => (log("done\\n"), { index }));
});`;

/** The seconds of CPU that the processes which have ended under this one have used. */
function childrensCpu() {
  const [user, system] = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1).split(" ").slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

/** Runs the whole command on a new stack. */
async function measure(steps) {
  const cloud = await Cloud.start({ bare: true });
  try {
    const app = deployment(cloud, { "index.js": program });
    await app.up();
    const [began, used] = [performance.now(), childrensCpu()];
    const { code, text, events } = await app.json("run", "count", "--yes", "--arg", `steps=${steps}`);
    const [wall, cpu] = [(performance.now() - began) / 1000, childrensCpu() - used];
    if (code !== 0 || events.filter(({ status }) => status === "passed").length !== steps) throw new Error(text);
    console.log(`${steps} steps: ${wall.toFixed(1)} s, and ${cpu.toFixed(1)} s of CPU`);
    return { wall, cpu };
  } finally {
    await cloud.stop();
  }
}

async function main() {
  const pairs = [];
  while (pairs.length < Number(process.argv[2] ?? 3)) pairs.push([await measure(short), await measure(long)]);
  const [wall, cpu] = ["wall", "cpu"].map(
    (kind) => pairs.map(([a, b]) => b[kind] / a[kind]).sort((a, b) => a - b)[Math.floor(pairs.length / 2)],
  );
  console.log(`${long} steps take ${wall.toFixed(1)} times the time of ${short}, and ${cpu.toFixed(1)} times the CPU.`);
  process.exitCode = Math.max(wall, cpu) <= allowed ? 0 : 1;
}

void main();
