// The time from stopping nginx to the first good answer from its successor, and what a poll that finds nothing costs.
// Run: scripts/in-lab tsx bench/heal.ts [ROUNDS] [FLAGS OF changeover watch]
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Cloud, request } from "../lab/index.js";
import { deployment, treeOf } from "../test/support/changeover.js";

const program = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, http, ssh, watch } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const web = new Unit("web", {
  heal: true,
  inputs: { polls: watch.value("polls", () => fs.appendFileSync("polls", ".") ?? 0) },
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, image: "debian-12", sshKeys: [publicKey] }, { parent: gen });
    gen.provision("install", ssh.run({ host: vm.address, user: "root", privateKey }, "apt-get install -y nginx"));
    gen.verify("home page", http.get(pulumi.interpolate\`http://\${vm.address}/\`));
    return { id: vm.id };
  },
});
new lab.FloatingIp("ip", { serverId: web.outputs.id });
`;

async function until(condition: () => unknown) {
  for (const deadline = Date.now() + 600_000; !(await condition()); await sleep(100))
    if (Date.now() > deadline) throw new Error(`Never true: ${condition}`);
}

/** The CPU time of a process tree, with that of the children that it has waited for. */
function cpuSeconds(pid: number) {
  const times = (each) =>
    readFileSync(`/proc/${each}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" ")
      .slice(11, 15);
  return (
    treeOf(pid)
      .flatMap(times)
      .reduce((sum, ticks) => sum + Number(ticks), 0) / 100
  );
}

async function main([rounds = "3", ...flags]: string[]) {
  const cloud = await Cloud.start();
  const app = deployment(cloud, { "index.js": program });
  await app.up();
  const url = `http://${cloud.resources("FloatingIp")[0].outputs.address}/`;
  const watcher = app.start("watch", ...flags);
  const polls = () => readFileSync(`${app.folder}/polls`, "utf8").length;
  const justAfterPoll = async () => {
    const before = polls();
    await until(() => polls() > before);
    await sleep(1000);
    return cpuSeconds(watcher.child.pid);
  };
  try {
    for (let round = 1; round <= Number(rounds); round++) {
      const [first, second] = [await justAfterPoll(), await justAfterPoll()];
      await cloud.serving().run("systemctl stop nginx");
      const stopped = Date.now();
      await until(() => watcher.seen.stdout.split("Starting a run").length > round);
      const noticed = Date.now();
      await until(() =>
        request(url).then(
          ({ status }) => status === 200,
          () => false,
        ),
      );
      const seconds = (time) => `${((time - stopped) / 1000).toFixed(1)}s`;
      console.log(
        `noticed after ${seconds(noticed)}, healed after ${seconds(Date.now())}; a poll took ${(second - first).toFixed(2)}s of CPU`,
      );
      await until(() => watcher.seen.stdout.split("Done: ").length > round);
    }
  } finally {
    await watcher.kill();
    await cloud.stop();
  }
}

void main(process.argv.slice(2));
