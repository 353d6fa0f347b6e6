// A site over HTTPS. Each release gets a new server, which takes the certificate from the one before it.
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";
import { certificate } from "changeover/https";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const domain = config.require("domain");
const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });

// The address names no server, so it exists first and any step may read it.
const ip = new digitalocean.ReservedIp("ip", { region });
const tls = certificate({ domain, address: ip.ipAddress, acmeServer: config.get("acmeServer") });

const nginx = `server {
  listen 80 default_server;
  include https/*.conf;
  root /var/www/html;
  keepalive_time 1s;
}`;
const drain = 'while [ -n "$(ss -Htn state established sport = :443)" ]; do sleep 1; done';

const web = new Unit("web", {
  inputs: { site: files("./site") },
  build(gen, { site }) {
    const vm = new digitalocean.Droplet(
      "vm",
      { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
      { parent: gen },
    );
    const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
    gen.provision("install", ssh.run(host, "apt-get update && apt-get install -y nginx certbot"));
    gen.provision("nginx", ssh.write(host, "/etc/nginx/sites-available/default", nginx));
    gen.provision("site", ssh.upload(host, site, "/var/www/html"));
    const origin = tls.install(gen, host, gen.previous?.host);
    gen.verify("home page", http.get(origin, { connectTo: vm.ipv4Address, body: "<h1>" }), { timeout: "30s" });
    gen.retire("drain", ssh.run(host, drain), { timeout: "2m", optional: true });
    return { id: vm.id.apply(Number), host };
  },
});

new digitalocean.ReservedIpAssignment("ip", { ipAddress: ip.ipAddress, dropletId: web.outputs.id });
tls.obtain(web, web.outputs.host);
web.confirm("public address", http.get(`https://${domain}/`, { connectTo: ip.ipAddress }), { timeout: "30s" });

export const address = ip.ipAddress;
