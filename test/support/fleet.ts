import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { deployment } from "./changeover.js";
import { unchecked } from "./unchecked.js";

const examples = join(import.meta.dirname, "../../examples");

/** One of the fleet examples, unchanged, beside the folder whose helpers they share. */
export function fleetExample(cloud, name: string) {
  const sources = [name, "web-fleet"]
    .flatMap((folder) => readdirSync(join(examples, folder), { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .map((path) => [relative(examples, path), readFileSync(path, "utf8")]);
  const files = {
    ...Object.fromEntries(sources),
    "Pulumi.yaml": `name: app\nruntime: nodejs\nmain: ${name}/index.ts\n`,
    [`${name}/deploy-key`]: cloud.key.privateKey,
    [`${name}/deploy-key.pub`]: cloud.key.publicKey,
  };
  return { ...deployment(cloud, files, unchecked(cloud.env)), files };
}

/** Runs `up`, and kills its whole tree once it has printed a match. */
export async function killAt(app, pattern: RegExp) {
  const { child, seen, done, kill } = app.start("up", "--yes");
  const printed = new Promise((resolve) => child.stdout.on("data", () => pattern.test(seen.text) && resolve(true)));
  if ((await Promise.race([printed, done])) !== true) throw new Error(`up never printed ${pattern}:\n${seen.text}`);
  await kill();
  return seen.text;
}

// In `spec.json`, each fleet is its arguments, with `update` as [strategy, options]. Steps append to `steps.log`, and
// fail if their line is listed in `failing.json`.
const program = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const changeover = require("changeover");
const { Fleet, Unit, inPlace, defineAction } = changeover;

const step = defineAction("step", (line) => {
  fs.appendFileSync("steps.log", line + "\\n");
  if (JSON.parse(fs.readFileSync("failing.json", "utf8")).includes(line)) throw new Error(line + " is broken");
});
const once = { retries: 0 };

for (const [name, spec] of Object.entries(require("./spec.json"))) {
  const { release = "v1", update: [strategy, options] = ["rolling"], balancer, cluster, ...args } = spec;
  const membership = (phase) => (self, peers) => step(phase + " " + self + " with " + peers.join(", "));
  const fleet = new Fleet(name, {
    ...args,
    update: changeover[strategy](options),
    inputs: { release },
    ...(cluster && { cluster: { bootstrap: membership("bootstrap"), join: membership("join"), leave: membership("leave") } }),
    build(gen) {
      const id = name + "[" + gen.member + "] " + gen.number;
      new lab.Server("vm", { name: gen.name, bare: true, tags: [id] }, { parent: gen });
      gen.verify("works", step("verify " + id), once);
      gen.retire("drain", step("retire " + id));
      return id;
    },
  });
  const serving = fleet.members.apply((members) => members.join(", "));
  exports[name] = serving;
  if (!balancer) {
    new lab.Thing(name, { name, value: serving });
    continue;
  }
  new Unit("front", {
    update: inPlace(),
    build(gen) {
      new lab.Server("vm", { name: gen.name, bare: true, tags: ["front " + gen.number] }, { parent: gen });
      gen.provision("install", step("install front"));
      gen.provision("backends", step(pulumi.interpolate\`balance \${serving}\`));
    },
  });
  fleet.confirm("serves", step(pulumi.interpolate\`confirm \${serving}\`), once);
}
`;

/** Fleets of bare servers, whose steps only leave a line in a log. */
export function bareFleets(cloud) {
  const app = deployment(cloud, { "index.js": program });
  const log = join(app.folder, "steps.log");
  return {
    ...app,
    /** Gives what `up` printed, the steps that ran, and what the cloud saw, as in "create web[a] 2" or "web: web[a] 2". */
    async deploy(spec, { failing = [], code = 0, command = ["up"] } = {}) {
      app.write({ "spec.json": JSON.stringify(spec), "failing.json": JSON.stringify(failing), "steps.log": "" });
      const from = cloud.log.length;
      const { text, code: exit } = await app.run(...command, "--yes");
      if (exit !== code) throw new Error(`${command} exited ${exit}, not ${code}:\n${text}`);
      const calls = cloud.log
        .slice(from)
        .map(({ op, type, name, inputs }) =>
          type === "Thing" ? `${name}: ${inputs.value}` : `${op} ${inputs.tags[0]}`,
        );
      return { text, calls, steps: readFileSync(log, "utf8").split("\n").filter(Boolean) };
    },
    servers: () =>
      cloud
        .servers()
        .map(({ inputs }) => inputs.tags[0])
        .sort(),
  };
}
