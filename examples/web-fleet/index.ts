// Five web servers behind nginx. Change the site, and they are replaced two at a time.
import * as pulumi from "@pulumi/pulumi";
import { Fleet, files, http, inPlace, rolling, ssh, Unit } from "changeover";
import { balance } from "./balancer";
import { droplet, root } from "./droplet";

const web = new Fleet("web", {
  size: 5,
  update: rolling({ batch: 2 }),
  inputs: { site: files("./site") },
  build(gen, { site }) {
    const vm = droplet(gen);
    gen.provision("install", ssh.run(root(vm.ipv4Address), "apt-get update && apt-get install -y nginx"));
    gen.provision("site", ssh.upload(root(vm.ipv4Address), site, "/var/www/html"));
    gen.verify("home page", http.get(pulumi.interpolate`http://${vm.ipv4Address}/`), { timeout: "2m" });
    return { address: vm.ipv4AddressPrivate };
  },
});

// The balancer keeps its server and its address. It is reconfigured after each batch.
const front = new Unit("front", {
  update: inPlace(),
  build(gen) {
    const vm = droplet(gen);
    balance(gen, vm.ipv4Address, web.members);
    return { address: vm.ipv4Address };
  },
});

export const url = pulumi.interpolate`http://${front.outputs.address}/`;
web.confirm("through the balancer", http.get(url), { timeout: "1m" });
