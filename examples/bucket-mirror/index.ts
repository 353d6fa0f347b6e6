// Serves a copy of a bucket through nginx, with rate limits, so that the bucket itself can be private.
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";
import { certificate } from "changeover/https";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const size = config.get("size") ?? "s-1vcpu-1gb";
const domain = config.require("domain");
const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const ip = new digitalocean.ReservedIp("ip", { region });
const tls = certificate({ domain, address: ip.ipAddress, acmeServer: config.get("acmeServer") });

const remote = pulumi.interpolate`
[s3]
type = s3
provider = Other
endpoint = ${config.require("endpoint")}
access_key_id = ${config.require("accessKey")}
secret_access_key = ${config.requireSecret("secretKey")}

[bucket]
type = alias
remote = s3:${config.require("bucket")}
`;

const site = `
limit_req_zone $binary_remote_addr zone=requests:10m rate=${config.getNumber("requestsPerSecond") ?? 10}r/s;
limit_conn_zone $binary_remote_addr zone=connections:10m;

server {
  listen 80 default_server;
  include https/*.conf;
  root /srv/mirror;
  limit_req zone=requests burst=50 nodelay;
  limit_req_status 429;
  limit_conn connections 10;
  limit_conn_status 429;
  limit_rate 10m;
  keepalive_time 1s;
}
`;

const refresh = `
[Service]
ExecStart=/bin/sh -c 'while sleep ${config.getNumber("refreshSeconds") ?? 300}; do copy-bucket; done'

[Install]
WantedBy=multi-user.target
`;

// An empty or wrong bucket is copied without an error, so ask for an object that must be there.
const knownPath = config.require("knownObject").split("/").map(encodeURIComponent).join("/");
const knownObject = (origin: pulumi.Input<string>, connectTo: pulumi.Input<string>) =>
  http.get(pulumi.interpolate`${origin}/${knownPath}`, { connectTo });
const drain = 'while [ -n "$(ss -Htn state established sport = :443)" ]; do sleep 1; done';

const mirror = new Unit("mirror", {
  inputs: { remote, site, refresh, script: files("./copy-bucket", { executable: ["*"] }) },
  build(gen, inputs) {
    const vm = new digitalocean.Droplet(
      "vm",
      { name: gen.name, image: "debian-12-x64", size, region, sshKeys: [key.fingerprint] },
      { parent: gen },
    );
    const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
    gen.provision("install", ssh.run(host, "apt-get update && apt-get install -y nginx certbot rclone rsync"));
    gen.provision("credentials", ssh.write(host, "/etc/rclone.conf", inputs.remote));
    gen.provision("site", ssh.write(host, "/etc/nginx/sites-available/default", inputs.site));
    gen.provision("script", ssh.upload(host, inputs.script, "/usr/local/bin/"));
    gen.provision("service", ssh.write(host, "/etc/systemd/system/copy-bucket.service", inputs.refresh));
    gen.provision("copy", ssh.run(host, "copy-bucket"), { timeout: "6h" });
    gen.provision("start", ssh.run(host, "systemctl enable --now copy-bucket"));
    const origin = tls.install(gen, host, gen.previous?.host);
    gen.verify("known object", knownObject(origin, vm.ipv4Address), { timeout: "1m" });
    gen.activate("catch up", ssh.run(host, "copy-bucket"));
    gen.retire("drain", ssh.run(host, drain), { timeout: "10m", optional: true });
    return { id: vm.id.apply(Number), host };
  },
});

new digitalocean.ReservedIpAssignment("ip", { ipAddress: ip.ipAddress, dropletId: mirror.outputs.id });
tls.obtain(mirror, mirror.outputs.host);
mirror.confirm("public address", knownObject(`https://${domain}`, ip.ipAddress));

export const address = ip.ipAddress;
