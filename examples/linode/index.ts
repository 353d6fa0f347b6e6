// Three web servers behind a NodeBalancer. They are created together and changed in turn: each leaves the balancer, is
// updated or resized in place, and returns once it works. Try `pulumi config set type g6-standard-1`.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as linode from "@pulumi/linode";
import * as pulumi from "@pulumi/pulumi";
import { defineAction, Fleet, files, http, inPlace, sh, ssh } from "changeover";

// A drill brings a key of its own, which opens no other stack's servers.
const keyFile = process.env.CHANGEOVER_DRILL_KEY ?? "deploy-key";
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const publicKey = readFileSync(`${keyFile}.pub`, "utf8").trim();

const config = new pulumi.Config();
const region = config.get("region") ?? "eu-central";
const drainSeconds = config.getNumber("drainSeconds") ?? 60;

const balancer = new linode.NodeBalancer("web", { region });
const nodebalancerId = balancer.id.apply(Number);
const port = new linode.NodeBalancerConfig("http", {
  nodebalancerId,
  port: 80,
  protocol: "http",
  algorithm: "roundrobin",
  stickiness: "none",
  check: "http",
  checkPath: "/",
  checkInterval: 5,
  checkTimeout: 3,
  checkAttempts: 2,
});

// The balancer goes on using a node for a while after it is deleted. This waits, and then hands on the new type.
const onceDrained = defineAction("onceDrained", (type: string, { signal }) =>
  sleep(1000 * drainSeconds, type, { signal }),
);

const install = (name: string) => sh`
  apt-get update && apt-get install -y nginx
  echo ${`add_header X-Generation ${name} always;`} >/etc/nginx/conf.d/generation.conf
  systemctl reload nginx`;

/** The server that answers names itself in a header, so this never passes against another generation. */
const homePage = (address: pulumi.Input<string>, name: string) =>
  http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>", responseHeaders: { "x-generation": name } });

const web = new Fleet("web", {
  size: config.getNumber("servers") ?? 3,
  update: inPlace(),
  inputs: { site: files("./site") },
  // The servers hold nothing that a new one would lack, so the fleet may shrink, and a lost member be rebuilt.
  scratch: true,
  build(gen, { site }) {
    // A resize shuts the server down at once. Taking the type from a step makes it wait for that step.
    const type = gen.provision("drain for resize", onceDrained(config.get("type") ?? "g6-nanode-1"));
    const vm = new linode.Instance(
      "vm",
      { label: gen.name, image: "linode/debian12", region, type, privateIp: true, authorizedKeys: [publicKey] },
      { parent: gen },
    );
    const address = vm.ipv4s.apply((all) => all.find((each) => !each.startsWith("192.168.")) ?? "");
    const host = gen.host({ host: address, user: "root", privateKey });
    gen.provision("install", ssh.run(host, install(gen.name)));
    gen.provision("site", ssh.upload(host, site, "/var/www/html"));
    gen.verify("home page", homePage(address, gen.name), { timeout: "3m" });
    gen.retire("last requests", ssh.run(host, sh`sleep ${drainSeconds}`));
    return { address: vm.privateIpAddress, name: gen.name };
  },
});

web.members.apply((members) => {
  const parents = { nodebalancerId, configId: port.id.apply(Number) };
  for (const { address, name } of members)
    new linode.NodeBalancerNode(name, { ...parents, label: name, address: `${address}:80`, mode: "accept" });
});
// The next member leaves only once this one has answered through the balancer.
web.confirm("through the balancer", ({ name }) => homePage(balancer.ipv4, name));

export const address = balancer.ipv4;
