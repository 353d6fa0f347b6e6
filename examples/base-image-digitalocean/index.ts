// A web server whose packages are installed once, into a snapshot. A change to the site then costs a boot and an upload.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";
import { DropletImage } from "changeover/digitalocean";

const region = new pulumi.Config().get("region") ?? "fra1";
const login = { user: "root", privateKey: pulumi.secret(readFileSync("deploy-key", "utf8")) };
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const droplet = { size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] };

const image = new DropletImage("image", {
  server: { ...droplet, image: "debian-12-x64" },
  login,
  maxAge: "7d",
  build(base, host) {
    base.provision("install", ssh.run(host, "apt-get update && apt-get install -y nginx"));
  },
});

const homePage = (address: pulumi.Input<string>) => http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>" });

const web = new Unit("web", {
  inputs: { site: files("./site") },
  keepPrevious: "1h",
  build(gen, { site }) {
    const vm = new digitalocean.Droplet("vm", { ...droplet, name: gen.name, image: image.id }, { parent: gen });
    const host = gen.host({ ...login, host: vm.ipv4Address });
    gen.provision("site", ssh.upload(host, site, "/var/www/html"));
    gen.verify("home page", homePage(vm.ipv4Address), { timeout: "1m" });
    return { id: vm.id.apply(Number) };
  },
});

const ip = new digitalocean.ReservedIp("ip", { region, dropletId: web.outputs.id });
web.confirm("public address", homePage(ip.ipAddress), { timeout: "1m" });

export const address = ip.ipAddress;
