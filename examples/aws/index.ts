// Web servers in the region's default VPC: one behind an Elastic IP or, with `pulumi config set servers 3`, a fleet behind
// a load balancer. Change the site or the server, and traffic moves once the new one works.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { type Files, Fleet, files, type Generation, http, sh, ssh, Unit } from "changeover";

// A drill brings a key of its own, which opens no other stack's servers.
const keyFile = process.env.CHANGEOVER_DRILL_KEY ?? "deploy-key";
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const publicKey = readFileSync(`${keyFile}.pub`, "utf8").trim();

const config = new pulumi.Config();
const key = new aws.ec2.KeyPair("deploy", { publicKey });

const egress = [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks: ["0.0.0.0/0"] }];
const port80 = { protocol: "tcp", fromPort: 80, toPort: 80, cidrBlocks: ["0.0.0.0/0"] };
const port22 = { protocol: "tcp", fromPort: 22, toPort: 22, cidrBlocks: [config.get("sshFrom") ?? "0.0.0.0/0"] };
const firewall = new aws.ec2.SecurityGroup("web", { ingress: [port22, port80], egress });

// When Debian publishes a new image, the next `up` builds a new server from it.
const debian = aws.ec2.getAmiOutput({
  owners: ["136693071363"],
  filters: [{ name: "name", values: ["debian-12-amd64-*"] }],
  mostRecent: true,
});

const install = (name: string) => sh`
  apt-get update && apt-get install -y nginx
  echo ${`add_header X-Generation ${name} always;`} >/etc/nginx/conf.d/generation.conf
  systemctl reload nginx`;

/** The server that answers names itself in a header, so this never passes against another generation. */
const homePage = (address: pulumi.Input<string>, name: string) =>
  http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>", responseHeaders: { "x-generation": name } });

function server(gen: Generation, site: Files) {
  const vm = new aws.ec2.Instance(
    "vm",
    {
      ami: debian.id,
      instanceType: config.get("instanceType") ?? "t3.micro",
      keyName: key.keyName,
      vpcSecurityGroupIds: [firewall.id],
      associatePublicIpAddress: true,
      tags: { Name: gen.name },
    },
    { parent: gen },
  );
  const host = gen.host({ host: vm.publicIp, user: "admin", privateKey });
  gen.provision("install", ssh.run(host, install(gen.name), { sudo: true }));
  gen.provision("site", ssh.upload(host, site, "/var/www/html", { sudo: true }));
  gen.verify("home page", homePage(vm.publicIp, gen.name), { retries: 3 });
  return { id: vm.id, host };
}

function behindElasticIp(): pulumi.Output<string> {
  const web = new Unit("web", {
    inputs: { site: files("./site") },
    keepPrevious: "1h",
    build: (gen, { site }) => ({ id: server(gen, site).id, name: gen.name }),
  });

  // An association moves the address in one call. The `instance` of an Eip would detach it first, and leave a gap.
  const ip = new aws.ec2.Eip("ip", { domain: "vpc" });
  new aws.ec2.EipAssociation("ip", { allocationId: ip.id, instanceId: web.outputs.id, allowReassociation: true });
  web.confirm("public address", ({ name }) => homePage(ip.publicIp, name), { timeout: "1m" });
  return ip.publicIp;
}

function behindBalancer(size: number): pulumi.Output<string> {
  const drainSeconds = config.getNumber("drainSeconds") ?? 30;
  const vpcId = aws.ec2.getVpcOutput({ default: true }).id;
  const group = new aws.lb.TargetGroup("web", {
    vpcId,
    port: 80,
    protocol: "HTTP",
    deregistrationDelay: drainSeconds,
    healthCheck: { interval: 10, healthyThreshold: 2 },
  });
  const balancer = new aws.lb.LoadBalancer("web", {
    subnets: aws.ec2.getSubnetsOutput({ filters: [{ name: "default-for-az", values: ["true"] }] }).ids,
    securityGroups: [new aws.ec2.SecurityGroup("balancer", { ingress: [port80], egress }).id],
  });
  const listener = new aws.lb.Listener("http", {
    loadBalancerArn: balancer.arn,
    port: 80,
    defaultActions: [{ type: "forward", targetGroupArn: group.arn }],
  });

  const fleet = new Fleet("fleet", {
    size,
    inputs: { site: files("./site") },
    build(gen, { site }) {
      const { id, host } = server(gen, site);
      // Deleting an attachment only starts the deregistration. The instance has requests to finish until the delay is over.
      gen.retire("drain", ssh.run(host, sh`sleep ${drainSeconds + 5}`));
      return { id, name: gen.name };
    },
  });

  fleet.members.apply((members) => {
    for (const { id, name } of members)
      new aws.lb.TargetGroupAttachment(name, { targetGroupArn: group.arn, targetId: id }, { dependsOn: listener });
  });
  // A new target gets no requests until its health check passes. So the roll goes on only once it has answered one.
  fleet.confirm("through the balancer", ({ name }) => homePage(balancer.dnsName, name));
  return balancer.dnsName;
}

const servers = config.getNumber("servers") ?? 1;
export const address = servers === 1 ? behindElasticIp() : behindBalancer(servers);
