// How long traffic stays where it should not be. Each time ends when the cloud gets the call that moves the address.
import { median, report, rounds } from "./measure.js";
import { imports, plainStack, project, succeed } from "./subjects.js";

const site = (release, confirms = true) => `${imports}
  const web = new Unit("web", { keepPrevious: "1h", build(gen) {
    const vm = new lab.Server("vm", { image: "v${release}" }, { parent: gen });
    gen.verify("check", call({}, () => true));
    return { id: vm.id };
  } });
  new lab.FloatingIp("ip", { serverId: web.outputs.id });
  web.confirm("confirm", call({}, () => ${confirms}), { retries: 0 });`;

const lastMove = (cloud) => cloud.calls({ op: "update", type: "FloatingIp" }).at(-1).time;

async function deployed(cloud) {
  const app = project(cloud);
  app.write({ "index.ts": site(0) });
  await app.up();
  return app;
}

export async function goingBack(cloud, count) {
  const app = await deployed(cloud);
  const times = [];
  for (let release = 1; release <= count; release++) {
    app.write({ "index.ts": site(release, false) });
    const { events } = await app.json("up", "--yes");
    const failed = events.find(({ type, status }) => type === "step" && status === "failed");
    if (cloud.moves.at(-1).to !== cloud.moves[0].to) throw new Error("The address did not go back.");
    times.push((lastMove(cloud) - Date.parse(failed.time)) / 1000);
  }
  const range = `${Math.min(...times).toFixed(2)}–${Math.max(...times).toFixed(2)}`;
  console.log(
    `| From a failed confirm step to the call that moves traffic back | ${median(times).toFixed(2)} s (${range}) | | |`,
  );
}

export async function rollback(cloud, count) {
  const [app, stack] = [await deployed(cloud), await plainStack(cloud)];
  const untilMoved = async (command) => {
    const began = Date.now();
    await command();
    if (lastMove(cloud) < began) throw new Error("The address did not move.");
    return (lastMove(cloud) - began) / 1000;
  };
  let [release, serving] = [0, 0];
  const plain = () => {
    stack.write(`const both = ["a", "b"].map((name) => new lab.Server(name, {}));
      new lab.FloatingIp("ip", { serverId: both[${serving++} % 2].id });`);
    return stack.up();
  };
  await plain();
  const ours = async () => {
    app.write({ "index.ts": site(++release) });
    await app.up();
    return untilMoved(() => succeed(app.run("rollback", "web", "--yes")));
  };
  const times = await rounds(count, { ours, plain: () => untilMoved(plain) });
  report("`rollback`, until the address moves, against plain moving it", times.ours, times.plain);
}
