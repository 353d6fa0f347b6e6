// The same resources under changeover, plain Pulumi and OpenTofu. Each subject's `change` makes a new release.
import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";
import * as lab from "../../lab/sdk/index.js";
import { deployment, launch } from "../../test/support/changeover.js";
import { peakMemory, seconds } from "./measure.js";

async function succeed(running) {
  const { code, text } = await running;
  if (code !== 0) throw new Error(text);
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
const imports = `import * as lab from "@changeover/lab"; import { call, Fleet, rolling, Unit } from "changeover";`;

async function changeoverOn(cloud, program) {
  let release = 0;
  const app = deployment(cloud, { "index.ts": program(release) }, cloud.freshEnv());
  app.write({ "Pulumi.yaml": `name: app${++projects}\nruntime: nodejs\n` });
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

let projects = 0;

export function changeover(cloud, units = 0) {
  const group = `(name, make) => new Unit(name, { build(gen) { const id = make({ parent: gen }); ${steps} return { id }; } }).outputs.id`;
  return changeoverOn(cloud, (release) => `${imports} (${resources})(lab, ${release}, ${units}, ${group});`);
}

export function fleet(cloud, size, batch) {
  return changeoverOn(
    cloud,
    (release) => `${imports}
    const web = new Fleet("web", { size: ${size}, update: rolling({ batch: ${batch} }), build(gen) {
      const vm = new lab.Server("vm", { image: "v${release}" }, { parent: gen }); ${steps} return vm.address; } });
    new lab.DnsRecord("all", { name: "web", value: web.members.apply(String) });`,
  );
}

export function plainStack(cloud, program) {
  return LocalWorkspace.createStack(
    { projectName: `app${++projects}`, stackName: "dev", program },
    { envVars: cloud.env },
  );
}

async function previewAndUp(stack) {
  await stack.preview();
  return stack.up();
}

export async function plain(cloud, units = 0) {
  let release = 0;
  const stack = await plainStack(cloud, async () => void resources(lab, release, units, (_, make) => make({})));
  const same = () => seconds(() => previewAndUp(stack));
  await stack.up();
  const change = () => {
    release++;
    return same();
  };
  const checkpoint = async () =>
    (await launch("pulumi", ["stack", "export", "--stack", "dev"], stack.workspace.workDir, cloud.env).done).stdout;
  return { same, change, upAlone: () => seconds(() => stack.up()), checkpoint };
}

/** Blue and green stacks with a server each, and a third with the address. */
export async function blueGreen(cloud) {
  let release = 0;
  let serverId = "";
  const colour = () => plainStack(cloud, async () => ({ id: new lab.Server("vm", { image: `v${release}` }).id }));
  const colours = [await colour(), await colour()];
  // The SDK refuses to destroy a stack that has an inline program on a CLI before 3.181.
  const withoutProgram = await Promise.all(
    colours.map(({ workspace: { workDir } }) =>
      LocalWorkspace.selectStack({ stackName: "dev", workDir }, { envVars: cloud.env }),
    ),
  );
  const router = await plainStack(cloud, async () => void new lab.FloatingIp("ip", { serverId }));
  serverId = (await colours[0].up()).outputs.id.value;
  await router.up();
  const change = () =>
    seconds(async () => {
      release++;
      serverId = (await previewAndUp(colours[release % 2])).outputs.id.value;
      await previewAndUp(router);
      await withoutProgram[(release + 1) % 2].destroy();
    });
  return { change };
}

/** OpenTofu cannot load the lab's provider, so its built-in resource stands for both the server and the address. */
export async function openTofu(cloud) {
  let release = 0;
  const { folder } = cloud.project({
    "main.tf": `
      variable "release" {}
      resource "terraform_data" "vm" {
        triggers_replace = var.release
        provisioner "local-exec" { command = "true" }
        provisioner "local-exec" { command = "true" }
        lifecycle { create_before_destroy = true }
      }
      resource "terraform_data" "ip" { input = terraform_data.vm.id }`,
  });
  const tofu = (...args) =>
    succeed(launch(`${process.env.CHANGEOVER_TOOLS}/conda/bin/tofu`, args, folder, cloud.env).done);
  const change = () => seconds(() => tofu("apply", "-auto-approve", `-var=release=${release++}`));
  await tofu("init");
  await change();
  return { change };
}
