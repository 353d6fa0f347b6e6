// A web server and a worker that each release replaces, and a PostgreSQL that stays. Migrations run before the switch.
import { existsSync, readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, type Generation, http, inPlace, ssh, Unit } from "changeover";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const read = (file: string) => readFileSync(file, "utf8");
const privateKey = pulumi.secret(read("deploy-key"));
const key = new digitalocean.SshKey("deploy", { publicKey: read("deploy-key.pub") });
const publicKeys = ["deploy-key.pub", "next-key.pub"].filter(existsSync).map(read).join("\n");
const passwords = config.requireSecretObject<Record<string, string>>("dbPasswords");
const user = config.require("dbUser");

function server(gen: Generation, packages: string, lasts: boolean) {
  const droplet = { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, backups: lasts };
  // Other sshKeys would replace a Droplet, so the one that lasts gets later keys from a step.
  const options = { parent: gen, ignoreChanges: lasts ? ["sshKeys"] : [] };
  const vm = new digitalocean.Droplet("vm", { ...droplet, sshKeys: [key.fingerprint] }, options);
  const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
  gen.provision("install", ssh.run(host, `apt-get update && apt-get install -y ${packages}`));
  return { vm, host };
}

const database = new Unit("database", {
  update: inPlace(),
  build(gen) {
    const { vm, host } = server(gen, "postgresql", true);
    const env = { ADDRESS: vm.ipv4AddressPrivate, PASSWORDS: pulumi.jsonStringify(passwords), APP_USER: user };
    gen.provision("keys", ssh.write(host, ".ssh/authorized_keys", publicKeys));
    gen.provision("configure", ssh.run(host, read("database.sh"), { env }));
    gen.verify("answers", ssh.run(host, "psql app -c 'SELECT 1'", { sudo: "postgres", cwd: "/" }));
    return { address: vm.ipv4AddressPrivate };
  },
});

const login = { host: database.outputs.address, dbname: "app", user, password: passwords[user] };
const health = (address: pulumi.Input<string>) => http.get(pulumi.interpolate`http://${address}/health`);
const drain = 'while [ -n "$(ss -Htn state established sport = :80)" ]; do sleep 1; done';

const app = new Unit("app", {
  inputs: { code: files("./app"), services: files("./services"), login },
  build(gen, inputs) {
    const { vm, host } = server(gen, "python3-psycopg2", false);
    gen.provision("code", ssh.upload(host, inputs.code, "/srv/app"));
    gen.provision("services", ssh.upload(host, inputs.services, "/etc/systemd/system"));
    gen.provision("login", ssh.write(host, "/etc/database.json", pulumi.jsonStringify(inputs.login)));
    gen.provision("migrate", ssh.run(host, "python3 /srv/app/migrate.py"));
    gen.provision("start web", ssh.run(host, "systemctl enable --now web"));
    gen.verify("health", health(vm.ipv4Address), { timeout: "20s" });
    gen.handOver("stop worker", ssh.run(host, "systemctl disable --now worker"));
    gen.takeOver("start worker", ssh.run(host, "systemctl enable --now worker"));
    gen.retire("drain", ssh.run(host, drain), { timeout: "2m", optional: true });
    return { id: vm.id.apply(Number), host };
  },
});

const ip = new digitalocean.ReservedIp("ip", { region, dropletId: app.outputs.id });
app.confirm("public address", health(ip.ipAddress), { timeout: "20s" });
app.confirm("worker", ssh.run(app.outputs.host, "pgrep -f app/worker.py"), { timeout: "20s", stableFor: "3s" });

export const address = ip.ipAddress;
