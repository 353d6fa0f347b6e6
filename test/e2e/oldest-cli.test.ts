import { expect, test } from "vitest";
import { deployment, launch } from "../support/changeover.js";
import { folders, startCloud } from "../support/lab.js";

const program = (release, confirmed = release) => `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, http, ssh } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const page = (address, body) => http.get(pulumi.interpolate\`http://\${address}/\`, { body });

const web = new Unit("web", {
  inputs: { release: "${release}" },
  build(gen, { release }) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    const host = { host: vm.address, user: "root", privateKey };
    gen.provision("site", ssh.run(host, "apt-get install -y nginx; echo " + release + " >/var/www/html/index.html"));
    gen.verify("page", page(vm.address, release));
    return { id: vm.id };
  },
});
const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
web.confirm("public", page(ip.address, "${confirmed}"), { retries: 0 });
`;

test("on Pulumi 3.125.0, a good release switches, a failed confirm goes back, and destroy leaves nothing", async () => {
  const cloud = await startCloud();
  const env = { ...cloud.env, PATH: `${folders().oldestCli}:${cloud.env.PATH}` };
  const app = deployment(cloud, { "index.js": program("v1") }, env);
  expect((await launch("pulumi", ["version"], app.folder, env).done).stdout).toContain("3.125.0");
  await app.up();
  const load = cloud.load(`http://${cloud.resources("FloatingIp")[0].outputs.address}/`, { intervalMs: 50 });

  app.write({ "index.js": program("v2") });
  await app.up();
  const good = cloud.serving().name;
  expect(cloud.servers().map(({ name }) => name)).toEqual([good]);

  app.write({ "index.js": program("v3", "never") });
  await app.up(1);
  expect(cloud.moves.slice(-2)).toMatchObject([{ from: good }, { to: good }]);
  expect(await load.stop()).toMatchObject({ failures: 0 });
  expect(load.report.sequence.at(-1)).toBe("v2");

  const destroyed = await app.run("destroy", "--yes");
  expect(destroyed.code, destroyed.text).toBe(0);
  expect(cloud.resources()).toEqual([]);
});
