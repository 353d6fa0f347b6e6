// WordPress on a server that each upgrade replaces. The posts are on a database server, and the uploads in a bucket.
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { ansible, files, type Generation, http, inPlace, ssh, Unit } from "changeover";
import { certificate } from "changeover/https";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const domain = config.require("domain");
const dbPassword = config.requireSecret("dbPassword");
const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const ip = new digitalocean.ReservedIp("ip", { region });
const tls = certificate({ domain, address: ip.ipAddress, acmeServer: config.get("acmeServer") });

function server(gen: Generation, packages: string, backups: boolean) {
  const vm = new digitalocean.Droplet(
    "vm",
    { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint], backups },
    { parent: gen },
  );
  const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
  gen.provision("install", ssh.run(host, `apt-get update && apt-get install -y ${packages}`));
  return { vm, host };
}

// inPlace() keeps this server: a change that would replace it is refused in the plan.
const database = new Unit("database", {
  update: inPlace(),
  build(gen) {
    const { vm, host } = server(gen, "mariadb-server", true);
    const env = { ADDRESS: vm.ipv4AddressPrivate, PASSWORD: dbPassword };
    gen.provision("configure", ssh.run(host, readFileSync("database.sh", "utf8"), { env }));
    gen.verify("answers", ssh.run(host, "mariadb wordpress -e 'SELECT 1'"));
    return { address: vm.ipv4AddressPrivate };
  },
});

const homePage = (origin: pulumi.Input<string>, connectTo: pulumi.Input<string>) =>
  http.get(origin, { connectTo, body: "</html>" });
const drain = 'while [ -n "$(ss -Htn state established sport = :443)" ]; do sleep 1; done';

const web = new Unit("web", {
  inputs: {
    playbook: files("./ansible"),
    vars: {
      domain,
      release: { url: config.require("releaseUrl"), sha1: config.require("releaseSha1") },
      db_host: database.outputs.address,
      uploads: { endpoint: config.require("endpoint"), bucket: config.require("bucket") },
      access_key: config.require("accessKey"),
    },
    // A change to secretVars alone rebuilds nothing. As inputs, these do.
    secrets: { db_password: dbPassword, secret_key: config.requireSecret("secretKey") },
  },
  build(gen, { playbook, vars, secrets }) {
    const { vm, host } = server(gen, "nginx certbot php-fpm php-mysql php-gd rclone fuse3", false);
    const secretVars = { ...secrets, admin_password: config.requireSecret("adminPassword") };
    gen.provision("wordpress", ansible.playbook(host, playbook, { vars, secretVars }));
    const origin = tls.install(gen, host, gen.previous?.host);
    gen.verify("uploads", ssh.run(host, "cd /srv/wordpress/wp-content/uploads && mountpoint . && ls"));
    gen.verify("home page", homePage(origin, vm.ipv4Address));
    gen.retire("drain", ssh.run(host, drain), { timeout: "2m", optional: true });
    return { id: vm.id.apply(Number), host };
  },
});

new digitalocean.ReservedIpAssignment("ip", { ipAddress: ip.ipAddress, dropletId: web.outputs.id });
tls.obtain(web, web.outputs.host);
web.confirm("public address", homePage(`https://${domain}`, ip.ipAddress));

export const address = ip.ipAddress;
