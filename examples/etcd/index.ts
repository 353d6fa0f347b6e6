// Three etcd members. Each is replaced in turn: its successor joins, and then it leaves.
import * as pulumi from "@pulumi/pulumi";
import { Fleet, sh, ssh } from "changeover";
import { droplet, root } from "../web-fleet/droplet";
import { clientUrl, cluster, health } from "./membership";

const etcd = new Fleet("etcd", {
  size: ["a", "b", "c"],
  // Raise this to get new servers, with the newest packages.
  inputs: { edition: new pulumi.Config().getNumber("edition") ?? 1 },
  build(gen) {
    const vm = droplet(gen);
    const host = root(vm.ipv4Address);
    gen.provision("install", ssh.run(host, "apt-get update && apt-get install -y etcd-server etcd-client"));
    gen.verify("answers", ssh.run(host, sh`etcdctl --endpoints ${vm.ipv4AddressPrivate}:2379 endpoint health`));
    return { name: gen.name, host: vm.ipv4Address, address: vm.ipv4AddressPrivate };
  },
  cluster,
  health,
  minHealthy: "majority",
});

export const endpoints = etcd.members.apply((members) => members.map(clientUrl));
