// A site behind a floating address, under load, for the kill tests and `npm run kills`. It is judged by what the cloud,
// a client and the steps saw, and not by what changeover says of itself.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { deployment } from "./changeover.js";
import { removeLeaks } from "./leaks.js";

const program = `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, http, ssh } = require("changeover");
const { release, broken, desk } = require("./release.json");
const { publicKey, privateKey } = lab.keyPair();

const web = new Unit("web", {
  inputs: { release },
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey], tags: [release] }, { parent: gen });
    const host = { host: vm.address, user: "root", privateKey };
    const report = (phase) => http.get(desk + "/" + phase + "/" + gen.name);
    gen.provision("install", ssh.run(host, "apt-get install -y nginx"));
    gen.provision("halfway", report("provision"));
    gen.provision("page", ssh.run(host, "echo " + release + " >/var/www/html/index.html"));
    gen.verify("page is up", http.get(pulumi.interpolate\`http://\${vm.address}/\`, { body: release }));
    gen.verify("report", report("verify"));
    gen.activate("activate", report("activate"));
    gen.retire("drain", report("retire"));
    return { id: vm.id };
  },
});
const ip = new lab.FloatingIp("ip", { serverId: web.outputs.id });
new lab.DnsRecord("dns", { name: "www", value: ip.address });
web.confirm("report", http.get(desk + "/confirm/" + release));
web.confirm("public", http.get(pulumi.interpolate\`http://\${ip.address}/\`, { body: broken ? "never" : release }), { retries: 0 });
`;

/** Steps report here. It notes when each was answered, and can leave one waiting. */
async function openDesk() {
  const answered: { phase: string; name: string; time: number }[] = [];
  const holds = new Map<string, () => void>();
  const server = createServer((request, response) => {
    const [, phase, name] = request.url.split("/");
    const hold = holds.get(phase);
    if (holds.delete(phase)) return hold();
    answered.push({ phase, name, time: Date.now() });
    response.end("ok");
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    answered,
    /** Resolves when a step of this phase has come, and is waiting for an answer that it will never get. */
    hold: (phase: string) => new Promise<void>((resolve) => holds.set(phase, resolve)),
  };
}

/** Deploys release "v1", and starts the load. */
export async function openSite(cloud) {
  const desk = await openDesk();
  const temp = join(cloud.folder, "tmp");
  mkdirSync(temp);
  const app = deployment(cloud, { "index.js": program }, { ...cloud.env, TMPDIR: temp });
  let releases = 0;
  let wanted = { release: "", broken: false };
  /** Makes the program describe a release: by default a new one. A broken one fails its confirm step. */
  const describe = (release = `v${++releases}`, broken = false) => {
    app.write({ "release.json": JSON.stringify({ release, broken, desk: desk.url }) });
    wanted = { release, broken };
    return release;
  };
  describe();
  await app.up();
  const { address } = cloud.resources("FloatingIp")[0].outputs;
  const load = cloud.load(`http://${address}/`, { intervalMs: 50, timeoutMs: 30_000, durationMs: 4 * 3_600_000 });
  const first = (phase: string, name: string) =>
    desk.answered.find((entry) => entry.phase === phase && entry.name === name)?.time ?? Infinity;

  /** What must hold at every instant. */
  function checkSafety() {
    assert.deepEqual(load.report.errors, [], "requests failed");
    for (const body of load.report.sequence) assert.match(body, /^v\d+$/, "a half-provisioned server answered");
    for (const { to, time } of cloud.moves) assert.ok(first("verify", to) <= time, `the address went to ${to}`);
    for (const { name, time } of cloud.calls({ op: "delete", type: "Server" })) {
      if (cloud.moves.some(({ to }) => to === name)) assert.ok(first("retire", name) <= time, `${name} never retired`);
    }
  }

  /** One plain `up` must end on the program's release. Returns its output, its calls, and the servers that had leaked. */
  async function converge() {
    const from = cloud.log.length;
    const { code, text, last } = await app.json("up", "--yes");
    assert.equal(code, 0, text);
    const calls = cloud.transcript(from);
    checkSafety();
    const serving = cloud.serving();
    assert.equal((await serving.readFile("/var/www/html/index.html")).trim(), wanted.release);
    return { text, calls, leaked: await removeLeaks(cloud, last.result.status) };
  }

  /** What changeover has left in the temp folder, and the locks left in the backend. */
  const litter = () => [
    ...readdirSync(temp).filter((name) => name.startsWith("changeover")),
    ...readdirSync(join(cloud.folder, "state/.pulumi/locks"), { recursive: true, encoding: "utf8" }).filter((name) =>
      /\.(json|tmp)$/.test(name),
    ),
  ];

  return {
    app,
    desk,
    load,
    describe,
    wanted: () => wanted.release,
    isBroken: () => wanted.broken,
    checkSafety,
    converge,
    litter,
  };
}

/** Waits for `moment`, and throws with the command's output if that ends first. */
export function reaching<T>(command, moment: Promise<T>): Promise<T> {
  const ended = command.done.then(({ code, text }) => Promise.reject(new Error(`It exited ${code} first:\n${text}`)));
  return Promise.race([moment, ended]);
}
