// The same resources under changeover and plain Pulumi. Each subject's `change` makes a new release.
import { deployment } from "../../test/support/changeover.js";
import { peakMemory, seconds } from "./measure.js";

export async function succeed(running) {
  const { code, text, stdout } = await running;
  if (code !== 0) throw new Error(text);
  return stdout;
}

let projects = 0;

/** Every side's TypeScript is checked with the same options. They are not strict, because `resources` is pasted in as JavaScript. */
export function project(cloud) {
  const compilerOptions = { strict: false, target: "es2022", module: "nodenext", types: ["node"], skipLibCheck: true };
  const files = {
    "Pulumi.yaml": `name: app${++projects}\nruntime: nodejs\n`,
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  };
  return deployment(cloud, files, cloud.freshEnv());
}

/** One server and a floating address; or, with `units`, that many groups of three resources and no address. */
function resources(lab, release, units, group) {
  if (!units) {
    const id = group("web", (opts) => new lab.Server("vm", { image: `v${release}` }, opts).id);
    return new lab.FloatingIp("ip", { serverId: id });
  }
  for (let index = 0; index < units; index++) {
    group(`web${index}`, (opts) => {
      const vm = new lab.Server(`vm${index}`, { image: `v${release}` }, opts);
      for (const name of ["a", "b"]) new lab.Thing(`${name}${index}`, { key: vm.id }, opts);
      return vm.id;
    });
  }
  return undefined;
}

const steps = `gen.provision("install", call({}, () => true)); gen.verify("check", call({}, () => true));`;
const importLab = `import * as lab from "@changeover/lab";`;
export const imports = `${importLab} import { call, Unit } from "changeover";`;

export async function changeover(cloud, units = 0) {
  const group = `(name, make) => new Unit(name, { build(gen) { const id = make({ parent: gen }); ${steps} return { id }; } }).outputs.id`;
  const program = (release) => `${imports} (${resources})(lab, ${release}, ${units}, ${group});`;
  let release = 0;
  const app = project(cloud);
  app.write({ "index.ts": program(release) });
  const same = () => seconds(() => succeed(app.run("up", "--yes")));
  const edit = () => app.write({ "index.ts": program(++release) });
  await same();
  const change = () => {
    edit();
    return same();
  };
  const peaks = [];
  const changeWatchingMemory = () => {
    edit();
    const running = app.start("up", "--yes");
    return seconds(async () => {
      peaks.push(await peakMemory(running));
      await succeed(running.done);
    });
  };
  const checkpoint = async () => (await app.pulumi("stack", "export")).stdout;
  return { same, change, changeWatchingMemory, peaks, env: app.env, checkpoint };
}

/** A stack under plain `pulumi up`, which the lab's language host runs. `code` may use `lab`. */
export async function plainStack(cloud) {
  const app = project(cloud);
  await succeed(app.pulumi("stack", "init"));
  return {
    write: (code) => app.write({ "index.ts": `${importLab} ${code}` }),
    up: () => succeed(app.pulumi("up", "--yes")),
    pulumi: (...args) => succeed(app.pulumi(...args)),
  };
}

export async function plain(cloud, units = 0) {
  let release = 0;
  const stack = await plainStack(cloud);
  const same = () => seconds(() => stack.up());
  const change = () => {
    stack.write(`(${resources})(lab, ${release++}, ${units}, (_, make) => make({}));`);
    return same();
  };
  await change();
  return { same, change, checkpoint: () => stack.pulumi("stack", "export") };
}
