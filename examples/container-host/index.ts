// Runs one container image behind a reserved IP.
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { ContainerHost } from "./container-host";

const config = new pulumi.Config();

const app = new ContainerHost("app", {
  image: config.require("image"),
  ports: config.getObject<Record<number, number>>("ports") ?? { 80: 80 },
  healthPath: config.get("healthPath"),
  region: config.get("region") ?? "fra1",
  sshKey: new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") }),
  privateKey: pulumi.secret(readFileSync("deploy-key", "utf8")),
});

export const address = app.address;
