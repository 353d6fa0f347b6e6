import { expect, onTestFinished, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";

const program = (database, release) => `
const lab = require("@changeover/lab");
const { Unit, ssh } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const root = (host) => ({ host, user: "root", privateKey });
const web = new Unit("web", {
  inputs: { release: ${release} },
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    gen.provision("register", ssh.write(root("${database}"), "/root/release", "${release}"));
    return { id: vm.id };
  },
});
const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
web.confirm("login", ssh.run(root(ip.address), "true"), { retries: 0 });
`;

test.runIf(allCases)(
  "a lasting server's key is pinned for every generation, and a moving address's is not",
  async () => {
    const cloud = await Cloud.start();
    onTestFinished(() => cloud.stop());
    const database = await cloud.createServer("database");
    const app = deployment(cloud, { "index.js": program(database.address, 1) });
    await app.up();
    app.write({ "index.js": program(database.address, 2) });
    await app.up();
    expect(await database.readFile("/root/release")).toBe("2");

    await cloud.delete(database.id);
    const stranger = await cloud.createServer("stranger");
    expect(stranger.address).toBe(database.address);
    app.write({ "index.js": program(database.address, 3) });
    expect((await app.up(1)).text).toMatch(/host key of .* is not the one that it had/);
    expect((await stranger.exec("test -e /root/release")).code).toBe(1);
  },
);
