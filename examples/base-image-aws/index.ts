// A web server whose packages are installed once, into an AMI. A change to the site then costs a boot and an upload.
// It uses the region's default VPC. Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";
import { Ec2Image } from "changeover/aws";

const config = new pulumi.Config();
const login = { user: "admin", privateKey: pulumi.secret(readFileSync("deploy-key", "utf8")) };
const key = new aws.ec2.KeyPair("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });
const firewall = new aws.ec2.SecurityGroup("web", {
  ingress: [
    { protocol: "tcp", fromPort: 22, toPort: 22, cidrBlocks: [config.get("sshFrom") ?? "0.0.0.0/0"] },
    { protocol: "tcp", fromPort: 80, toPort: 80, cidrBlocks: ["0.0.0.0/0"] },
  ],
  egress: [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks: ["0.0.0.0/0"] }],
});
const instance = {
  instanceType: "t3.micro",
  keyName: key.keyName,
  vpcSecurityGroupIds: [firewall.id],
  associatePublicIpAddress: true,
};

// When Debian publishes a new image, the next `up` builds a new AMI from it.
const debian = aws.ec2.getAmiOutput({
  owners: ["136693071363"],
  filters: [{ name: "name", values: ["debian-12-amd64-*"] }],
  mostRecent: true,
});

const image = new Ec2Image("image", {
  server: { ...instance, ami: debian.id },
  login,
  maxAge: "7d",
  build(base, host) {
    base.provision("install", ssh.run(host, "apt-get update && apt-get install -y nginx", { sudo: true }));
  },
});

const homePage = (address: pulumi.Input<string>) => http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>" });

const web = new Unit("web", {
  inputs: { site: files("./site") },
  build(gen, { site }) {
    const vm = new aws.ec2.Instance("vm", { ...instance, ami: image.id, tags: { Name: gen.name } }, { parent: gen });
    const host = gen.host({ ...login, host: vm.publicIp });
    gen.provision("site", ssh.upload(host, site, "/var/www/html", { sudo: true }));
    gen.verify("home page", homePage(vm.publicIp), { timeout: "1m" });
    return { id: vm.id };
  },
});

const ip = new aws.ec2.Eip("ip", { domain: "vpc" });
new aws.ec2.EipAssociation("ip", { allocationId: ip.id, instanceId: web.outputs.id, allowReassociation: true });
web.confirm("public address", homePage(ip.publicIp), { timeout: "1m" });

export const address = ip.publicIp;
