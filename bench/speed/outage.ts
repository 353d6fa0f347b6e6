// Failed requests through a good release and a bad one, on real servers that install nginx when they boot.
import { setTimeout as sleep } from "node:timers/promises";
import { Cloud, request, until } from "../../lab/index.js";
import { plainStack, project } from "./subjects.js";

/** The pause stands for a real boot and install, which take far longer. */
const boot = (release, works) =>
  `#!/bin/sh\nsleep 2\n${works ? `apt-get install -y nginx\necho ${release} > /var/www/html/index.html` : "exit 1"}\n`;

const deployers = {
  async "plain Pulumi"(cloud) {
    const stack = await plainStack(cloud);
    return (script) => {
      stack.write(`const vm = new lab.Server("vm", { image: "debian-12", userData: ${JSON.stringify(script)} });
        new lab.FloatingIp("ip", { serverId: vm.id });`);
      return stack.up();
    };
  },
  async changeover(cloud) {
    const app = project(cloud);
    return (script) => {
      app.write({
        "index.ts": `import * as lab from "@changeover/lab"; import { http, Unit } from "changeover";
          const web = new Unit("web", { build(gen) {
            const vm = new lab.Server("vm", { image: "debian-12", userData: ${JSON.stringify(script)} }, { parent: gen });
            gen.verify("home page", http.get(vm.address.apply((address) => "http://" + address)), { timeout: "6s" });
            return { id: vm.id };
          } });
          new lab.FloatingIp("ip", { serverId: web.outputs.id });`,
      });
      return app.run("up", "--yes");
    };
  },
};

export async function outage() {
  console.log("\n| Failed requests | Good release | Bad release |\n| --- | --- | --- |");
  for (const [name, start] of Object.entries(deployers)) {
    const cloud = await Cloud.start();
    const deploy = await start(cloud);
    await deploy(boot(0, true));
    const url = `http://${cloud.resources("FloatingIp")[0].outputs.address}/`;
    const cells = [];
    for (const works of [true, false]) {
      await until("the site serves", () => request(url).then(Boolean, () => false));
      const load = cloud.load(url);
      await deploy(boot(cells.length + 1, works));
      await sleep(5000);
      const { failures, requests } = await load.stop();
      cells.push(`${failures} of ${requests}`);
    }
    console.log(`| ${name} | ${cells.join(" | ")} |`);
    await cloud.stop();
  }
}
