// A web server behind a DNS record, for any host: it needs no floating address and no balancer. The record moves once
// the new server works, and the old one stays until the record's TTL has run out.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, type Generation, http, sh, ssh, Unit } from "changeover";

// A drill brings a key of its own, since an account takes each key only once.
const keyFile = process.env.CHANGEOVER_DRILL_KEY ?? "deploy-key";
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const publicKey = readFileSync(`${keyFile}.pub`, "utf8").trim();

const config = new pulumi.Config();
const domain = config.require("domain");
const ttl = config.getNumber("ttl") ?? 60;
// Only the stack "prod" has the public name, so no other stack can take it.
const label = pulumi.getStack() === "prod" ? "www" : pulumi.getStack();

// For another host, rewrite this key and this function. It makes a Debian server, and gives its public address.
const key = new digitalocean.SshKey("deploy", { publicKey });
function server(gen: Generation): pulumi.Output<string> {
  const droplet = { image: "debian-12-x64", size: "s-1vcpu-1gb", region: config.get("region") ?? "fra1" };
  return new digitalocean.Droplet("vm", { ...droplet, name: gen.name, sshKeys: [key.fingerprint] }, { parent: gen })
    .ipv4Address;
}

const install = (name: string) => sh`
  apt-get update && apt-get install -y nginx
  echo ${`add_header X-Generation ${name} always;`} >/etc/nginx/conf.d/generation.conf
  systemctl reload nginx`;

/** The server that answers names itself in a header, so this never passes against another generation. */
const homePage = (address: pulumi.Input<string>, name: string) =>
  http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>", responseHeaders: { "x-generation": name } });

const web = new Unit("web", {
  inputs: { site: files("./site") },
  build(gen, { site }) {
    const address = server(gen);
    const host = gen.host({ host: address, user: "root", privateKey });
    gen.provision("install", ssh.run(host, install(gen.name)));
    gen.provision("site", ssh.upload(host, site, "/var/www/html"));
    gen.verify("home page", homePage(address, gen.name), { retries: 3 });
    return { address, name: gen.name };
  },
});

// For another DNS service, put its record here. Changeover reads the TTL from the record.
const record = new digitalocean.DnsRecord("site", { domain, name: label, type: "A", value: web.outputs.address, ttl });

// This machine's resolver may give the old address until the TTL is over, so the check has that long and more.
web.confirm("by name", ({ name }) => homePage(record.fqdn, name), { timeout: `${ttl + 120}s` });

export const url = pulumi.interpolate`http://${record.fqdn}/`;
