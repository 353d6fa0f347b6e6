import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const program = `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Fleet, http, inPlace, ssh } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();

const web = new Fleet("web", {
  size: 3,
  update: inPlace(),
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, size: require("./size.json"), sshKeys: [publicKey] }, { parent: gen });
    const host = gen.host({ host: vm.address, user: "root", privateKey });
    gen.provision("site", ssh.run(host, "apt-get install -y nginx; echo " + gen.member + " >/var/www/html/index.html"));
    gen.verify("page", http.get(pulumi.interpolate\`http://\${vm.address}/\`));
    return { address: vm.address };
  },
});
new lab.LoadBalancer("front", { backends: web.members });
`;

test.runIf(allCases)("a resize reboots each of three members behind a balancer, and no request fails", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, { "index.js": program, "size.json": '"small"' });
  await app.up();
  const [balancer] = cloud.resources("LoadBalancer");
  const before = cloud.servers().map(({ id }) => id);
  const load = cloud.load(`http://${balancer.outputs.address}/`, { intervalMs: 40 });

  app.write({ "size.json": '"large"' });
  await app.up();

  const { errors, bodies, requests } = await load.stop();
  console.log(`${requests} requests`);
  expect(errors).toEqual([]);
  expect(Object.keys(bodies)).toEqual(["0", "1", "2"]);
  expect(cloud.servers().map(({ id, inputs, boots }) => [id, inputs.size, boots])).toEqual(
    before.map((id) => [id, "large", 2]),
  );
  expect(balancer.inputs.backends).toHaveLength(3);
});
