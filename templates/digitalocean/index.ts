// A web server behind a reserved IP. Change the site or the server, and the address moves once the new one works.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, sh, ssh, Unit } from "changeover";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const keyFile = config.get("sshKeyFile") ?? `${homedir()}/.ssh/id_ed25519`;
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync(`${keyFile}.pub`, "utf8") });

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
    gen.verify("home page", http.get(pulumi.interpolate`http://${vm.ipv4Address}/`), { timeout: "2m" });
    return { id: vm.id.apply(Number) };
  },
});

const ip = new digitalocean.ReservedIp("ip", { region, dropletId: web.outputs.id });
web.confirm("public address", http.get(pulumi.interpolate`http://${ip.ipAddress}/`));

export const address = ip.ipAddress;
