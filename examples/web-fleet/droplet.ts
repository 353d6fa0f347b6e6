// Shared by the fleet examples. Make a key in the example's folder first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import type { Generation } from "changeover";

const config = new pulumi.Config();
const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });

/** A Debian Droplet that belongs to this generation. */
export function droplet(gen: Generation, region = config.get("region") ?? "fra1"): digitalocean.Droplet {
  return new digitalocean.Droplet(
    "vm",
    { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
    { parent: gen },
  );
}

export function root(host: pulumi.Input<string>) {
  return { host, user: "root", privateKey };
}
