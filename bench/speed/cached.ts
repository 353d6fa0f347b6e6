// A release of one changed page, on real lab servers that take 30 s to boot and 90 s to install.
import { once } from "node:events";
import { createServer } from "node:http";
import { Cloud, request, until } from "../../lab/index.js";
import { launch } from "../../test/support/changeover.js";
import { median, report, rounds, seconds } from "./measure.js";
import { project, succeed } from "./subjects.js";

const bootDelayMs = 30_000;
const install = "sleep 90 && apt-get install -y nginx";

const program = `import * as lab from "@changeover/lab";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";
import { DropletImage } from "changeover/digitalocean";
const { publicKey, privateKey } = lab.keyPair();
const login = { user: "root", privateKey };
const droplet = { size: "s", region: "fra1", sshKeys: [publicKey] };
const homePage = (address) => http.get(pulumi.interpolate\`http://\${address}/\`);
const image = new DropletImage("image", { server: { ...droplet, image: "debian-12-x64" }, login,
  build(base, host) { base.provision("install", ssh.run(host, "${install}")); } });
const web = new Unit("web", { build(gen) {
  const vm = new digitalocean.Droplet("vm", { ...droplet, name: gen.name, image: image.id }, { parent: gen });
  gen.provision("site", ssh.upload(gen.host({ ...login, host: vm.ipv4Address }), files("site"), "/var/www/html"));
  gen.verify("home page", homePage(vm.ipv4Address));
  return { id: vm.id.apply(Number) };
} });
const ip = new digitalocean.ReservedIp("ip", { region: "fra1", dropletId: web.outputs.id });
web.confirm("public address", homePage(ip.ipAddress));`;

/** OpenTofu cannot load the lab's provider, so its built-in resource calls the cloud through `api`, with curl. */
const configuration = (api, key) => `
variable "release" {}
variable "install" {}
locals {
  ssh = "ssh -i ${key} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null root@$(cat address)"
}
resource "terraform_data" "vm" {
  input            = "tofu-\${var.release}"
  triggers_replace = var.release
  lifecycle { create_before_destroy = true }
  provisioner "local-exec" { command = "curl -fsS ${api}/create/\${self.input} >address" }
  provisioner "local-exec" { command = "until \${local.ssh} true; do sleep 0.5; done; \${local.ssh} '\${var.install}'" }
  provisioner "local-exec" { command = "echo \${var.release} | \${local.ssh} 'cat >/var/www/html/index.html'" }
  provisioner "local-exec" {
    when    = destroy
    command = "curl -fsS ${api}/delete/\${self.input}"
  }
}
resource "terraform_data" "ip" {
  triggers_replace = terraform_data.vm.id
  lifecycle { create_before_destroy = true }
  provisioner "local-exec" { command = "curl -fsS ${api}/move/\${terraform_data.vm.output}" }
}`;

let releases = 0;

async function withChangeover(cloud) {
  const app = project(cloud);
  const release = async () => {
    app.write({ "index.ts": program, "site/index.html": `${++releases}` });
    const began = Date.now();
    const { code, text, events } = await app.json("up", "--yes");
    if (code !== 0) throw new Error(text);
    const live = events.findLast(({ type, state }) => type === "generation" && state === "live");
    const moved = cloud.moves.findLast(({ to }) => to?.startsWith("web-"));
    return { live: (Date.parse(live.time) - began) / 1000, moved: (moved.time - began) / 1000 };
  };
  return { first: await release(), release };
}

async function withOpenTofu(cloud) {
  const ip = await cloud.create("FloatingIp");
  const verbs = {
    create: async (name) => (await cloud.createServer(name)).address,
    move: (name) => cloud.update(ip.id, { serverId: cloud.server(name).id }),
    delete: (name) => cloud.delete(cloud.server(name).id),
  };
  const api = createServer(async ({ url }, response) => {
    const [, verb, name] = url.split("/");
    response.end(await verbs[verb](name));
  });
  await once(api.listen(0, "127.0.0.1").unref(), "listening");
  const { folder } = cloud.project({
    "main.tf": configuration(`http://127.0.0.1:${api.address().port}`, cloud.key.privateKeyPath),
  });
  const tofu = (...args) =>
    succeed(launch(`${process.env.CHANGEOVER_TOOLS}/conda/bin/tofu`, args, folder, cloud.env).done);
  const release = async (script = install) => {
    const began = Date.now();
    await tofu("apply", "-auto-approve", `-var=release=${++releases}`, `-var=install=${script}`);
    return (cloud.moves.findLast(({ address }) => address === ip.outputs.address).time - began) / 1000;
  };
  await tofu("init");
  await release("apt-get install -y nginx");
  return release;
}

/** The least that such a release can take: the cloud's calls and the boot, with no tool and no login. */
async function byHand(cloud, ip) {
  const name = `hand-${++releases}`;
  const time = await seconds(async () => {
    const server = await cloud.createServer(name, { image: cloud.resources("Snapshot")[0].id });
    await server.run(`echo ${name} >/var/www/html/index.html`);
    await until("it serves", () => request(`http://${server.address}/`).then(Boolean, () => false), 2 * bootDelayMs);
    await cloud.update(ip.id, { serverId: server.id });
  });
  await cloud.delete(cloud.server(name).id);
  return time;
}

export async function cached(count) {
  const cloud = await Cloud.start({ bootDelayMs });
  const [ours, tofu, ip] = await Promise.all([withChangeover(cloud), withOpenTofu(cloud), cloud.create("FloatingIp")]);
  const times = await rounds(count, { ours: ours.release, tofu: () => tofu(), cloud: () => byHand(cloud, ip) });
  const [live, moved] = ["live", "moved"].map((moment) => times.ours.map((time) => time[moment]));
  report("A changed page, cached, until live, against the cloud's own time", live, times.cloud);
  report("The same, against OpenTofu", live, times.tofu);
  console.log(`| The same, until the address moves | ${median(moved).toFixed(2)} s | | |`);
  console.log(`| The first release, which builds the image | ${ours.first.live.toFixed(2)} s | | |`);
  await cloud.stop();
}
