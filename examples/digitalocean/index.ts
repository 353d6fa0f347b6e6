// A web server behind a reserved IP. Change the site or the server, and the address moves once the new one works.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, sh, ssh, Unit } from "changeover";

// A drill brings a key of its own, since an account takes each key only once.
const keyFile = process.env.CHANGEOVER_DRILL_KEY ?? "deploy-key";
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const publicKey = readFileSync(`${keyFile}.pub`, "utf8").trim();

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const key = new digitalocean.SshKey("deploy", { publicKey });

const homePage = (address: pulumi.Input<string>) => http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>" });
const drain = 'while [ -n "$(ss -Htn state established sport = :80)" ]; do sleep 1; done';

const web = new Unit("web", {
  inputs: { server: config.get("server") ?? "nginx", site: files("./site") },
  build(gen, inputs) {
    const vm = new digitalocean.Droplet(
      "vm",
      { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
      { parent: gen },
    );
    const host = { host: vm.ipv4Address, user: "root", privateKey };
    gen.provision("install", ssh.run(host, sh`apt-get update && apt-get install -y ${inputs.server}`));
    gen.provision("site", ssh.upload(host, inputs.site, "/var/www/html"));
    gen.provision("name", ssh.write(host, "/var/www/html/generation.txt", gen.name));
    gen.verify("home page", homePage(vm.ipv4Address), { retries: 3 });
    gen.retire("drain", ssh.run(host, drain), { timeout: "90s", optional: true });
    return { id: vm.id.apply(Number), name: gen.name };
  },
});

const ip = new digitalocean.ReservedIp("ip", { region, dropletId: web.outputs.id });
// Until the address has moved, the old server would pass any check. Only the new one serves its own name.
const nameFile = pulumi.interpolate`http://${ip.ipAddress}/generation.txt`;
web.confirm("new server", ({ name }) => http.get(nameFile, { body: name }), { timeout: "1m" });
web.confirm("public address", homePage(ip.ipAddress), { timeout: "1m" });

export const address = ip.ipAddress;
