// A strategy of your own: servers in two regions, and never a change to both at once.
import * as pulumi from "@pulumi/pulumi";
import { Fleet, http, ssh } from "changeover";
import { droplet, root } from "../web-fleet/droplet";
import { byZone } from "./by-zone";

const regionOf = (member: string): string => member.replace(/-\d+$/, "");

const edge = new Fleet("edge", {
  size: ["fra1-1", "nyc3-1", "fra1-2", "nyc3-2"],
  update: byZone(regionOf),
  inputs: { greeting: new pulumi.Config().get("greeting") ?? "Hello" },
  build(gen, { greeting }) {
    const vm = droplet(gen, regionOf(gen.member));
    gen.provision("install", ssh.run(root(vm.ipv4Address), "apt-get update && apt-get install -y nginx"));
    gen.provision("page", ssh.write(root(vm.ipv4Address), "/var/www/html/index.html", greeting));
    gen.verify("page is served", http.get(pulumi.interpolate`http://${vm.ipv4Address}/`, { body: greeting }));
    return vm.ipv4Address;
  },
});

export const addresses = edge.members;
