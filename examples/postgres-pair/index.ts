// A PostgreSQL primary and its replica behind a reserved IP, and a workflow that resizes both with one short pause.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { Param, ssh, tcp, Workflow } from "changeover";
import { upgradePair } from "changeover/postgres";

type Name = "a" | "b";
type Outputs = { address: string; hosts: Record<Name, { public: string; private: string }> };

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const clients = config.require("clients");
const appPassword = config.requireSecret("appPassword");
const replicationPassword = config.requireSecret("replicationPassword");
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const login = (host: string) => ({ host, user: "root", privateKey: readFileSync("deploy-key", "utf8") });

const serving = new Param<Name>("serving", "a");
const sizes = { a: new Param("size-a", "s-1vcpu-1gb"), b: new Param("size-b", "s-1vcpu-1gb") };

// These hold data, so they are in no unit, and nothing may replace them. A resize that spares the disk can be undone.
const droplet = (name: Name) =>
  new digitalocean.Droplet(
    `db-${name}`,
    { image: "debian-12-x64", size: sizes[name].value, resizeDisk: false, region, sshKeys: [key.fingerprint] },
    { protect: true },
  );
const vms = { a: droplet("a"), b: droplet("b") };
const ip = new digitalocean.ReservedIp("ip", { region, dropletId: vms[serving.value].id.apply(Number) });

export const address = ip.ipAddress;
export const hosts = {
  a: { public: vms.a.ipv4Address, private: vms.a.ipv4AddressPrivate },
  b: { public: vms.b.ipv4Address, private: vms.b.ipv4AddressPrivate },
};

new Workflow("install", { description: "Installs PostgreSQL, with a as the primary" }, async (wf) => {
  const { hosts } = await wf.outputs<Outputs>();
  const script = readFileSync("install.sh", "utf8");
  const shared = { CLIENTS: clients, APP_PASSWORD: appPassword, REPLICATION_PASSWORD: replicationPassword };
  const install = (name: Name, peer: Name, role: string) =>
    ssh.run(login(hosts[name].public), script, { env: { ...shared, ROLE: role, PEER: hosts[peer].private } });
  await wf.step("install a", install("a", "b", "primary"));
  await wf.step("install b", install("b", "a", "replica"));
});

new Workflow(
  "upgrade",
  { args: { size: { type: "string" }, force: { type: "boolean", default: false } } },
  async (wf, args) => {
    const { address, hosts } = await wf.outputs<Outputs>();
    const server = (name: Name) => ({ connection: login(hosts[name].public), service: "postgresql@15-main" });
    await upgradePair(wf, {
      servers: { a: server("a"), b: server("b") },
      async update(name) {
        const before = sizes[name].value;
        await wf.apply([sizes[name].to(args.size)]);
        wf.onAbort(`resize ${name} back`, () => wf.apply([sizes[name].to(before)]));
      },
      route: (name) => [serving.to(name)],
      confirm: tcp.connect(address, 5432),
      accept: config.getObject("accept"),
      force: args.force,
      switchTimeout: config.get("switchTimeout") ?? "1m",
    });
  },
);
