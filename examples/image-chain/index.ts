// A chain: a new base image is built on, scanned and signed, and the result gets a new server. It needs podman, and:
//   npm install "$(npm pack --silent ./supply-chain)"
//   ssh-keygen -t ed25519 -N '' -f deploy-key
//   openssl genpkey -algorithm ed25519 -out signing-key && openssl pkey -in signing-key -pubout -out signing-key.pub
//   pulumi config set repository REGISTRY/NAME
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, local, sh, ssh, Unit, watch } from "changeover";
import { checkSignature, scanned, signed } from "changeover-supply-chain-example";

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const repository = config.require("repository");
const scanner = config.getObject<string[]>("scanner") ?? ["trivy", "image", "--exit-code=1", "--severity=CRITICAL"];
const baseImage = config.get("base") ?? "docker.io/library/busybox:stable";
const insecure = config.getBoolean("insecure");

const image = new Unit("image", {
  inputs: { base: watch.image(baseImage, { platform: "linux/amd64", insecure }), site: files("./site") },
  maxAge: "7d",
  build(gen, { base }) {
    const tag = `${repository}:${gen.name}`;
    const cache = gen.reason === "maxAge" ? ["--no-cache"] : [];
    const build = local.run(sh`
      podman build ${cache} --build-arg BASE=${base} --tag ${tag} site >&2
      digest=$(mktemp)
      podman push --digestfile "$digest" ${tag} >&2
      echo ${repository}@"$(cat "$digest" && rm "$digest")"
    `);
    return gen.provision("build", signed({ build: scanned({ build, scanner }), keyFile: "signing-key" }));
  },
});

const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const publicKey = readFileSync("signing-key.pub", "utf8");
const proxy = "server { listen 80 default_server; location / { proxy_pass http://127.0.0.1:8080; } }\n";
const drain = 'while [ -n "$(ss -Htn state established sport = :80)" ]; do sleep 1; done';

const web = new Unit("web", {
  inputs: { image: image.outputs.image, signature: image.outputs.signature },
  heal: true,
  build(gen, inputs) {
    // No server is paid for before there is an image to run on it.
    const name = inputs.image.apply(() => gen.name);
    const vm = new digitalocean.Droplet(
      "vm",
      { name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
      { parent: gen },
    );
    const host = { host: vm.ipv4Address, user: "root", privateKey };
    const start = sh`
      podman run --detach --restart always --network host -- ${inputs.image}
      systemctl restart nginx
      until curl --silent --output /dev/null http://127.0.0.1:8080/; do sleep 1; done
    `;
    gen.provision("signature", checkSignature({ ...inputs, publicKey }));
    gen.provision("install", ssh.run(host, "apt-get update && apt-get install -y curl nginx podman"));
    gen.provision("proxy", ssh.write(host, "/etc/nginx/sites-available/default", proxy));
    gen.provision("start", ssh.run(host, start), { timeout: "5m" });
    gen.verify("home page", http.get(pulumi.interpolate`http://${vm.ipv4Address}/`, { body: "<h1>" }), { retries: 3 });
    gen.retire("drain", ssh.run(host, drain), { timeout: "90s", optional: true });
    return { id: vm.id.apply(Number) };
  },
});

export const address = new digitalocean.ReservedIp("ip", { region, dropletId: web.outputs.id }).ipAddress;
