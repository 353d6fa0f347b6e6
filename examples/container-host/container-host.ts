import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { http, sh, ssh, tcp, Unit } from "changeover";

export interface ContainerHostArgs {
  /** With its registry, as in "docker.io/library/nginx:1.27". */
  image: pulumi.Input<string>;
  /** Each public TCP port, and the container's port behind it. */
  ports: Record<number, number>;
  /** A path that must give a 2xx status on the lowest public port. Without it, the ports need only accept connections. */
  healthPath?: string;
  region: pulumi.Input<string>;
  size?: pulumi.Input<string>;
  sshKey: digitalocean.SshKey;
  privateKey: pulumi.Input<string>;
}

const service = `
[Unit]
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/podman start --attach app
ExecStop=/usr/bin/podman stop app
Restart=always

[Install]
WantedBy=multi-user.target
`;

// Published ports are forwarded, so their connections show only inside the container's network.
const drain = (ports: number[]) => sh`
  pid=$(podman inspect --format '{{.State.Pid}}' app)
  for port in ${ports}; do
    while [ -n "$(nsenter --target "$pid" --net ss -Htn state established sport = ":$port")" ]; do sleep 1; done
  done
`;

/** One container on a server of its own, behind a fixed address. A new image or new ports get a new server. */
export class ContainerHost extends pulumi.ComponentResource {
  readonly address: pulumi.Output<string>;

  constructor(name: string, args: ContainerHostArgs, opts?: pulumi.ComponentResourceOptions) {
    const publicPorts = Object.keys(args.ports).map(Number);
    if (publicPorts[0] === undefined) throw new Error(`${name} has no ports. Give at least one, as in { 80: 8080 }.`);
    super("examples:index:ContainerHost", name, {}, opts);
    const { region, size = "s-1vcpu-1gb", sshKey, privateKey, healthPath } = args;
    const mainPort = publicPorts[0];
    const health = (address: pulumi.Input<string>, path: string) =>
      http.get(pulumi.interpolate`http://${address}:${mainPort}${path}`);

    const unit = new Unit(
      name,
      {
        inputs: { image: args.image, ports: args.ports },
        build(gen, { image, ports }) {
          const vm = new digitalocean.Droplet(
            "vm",
            { name: gen.name, image: "debian-12-x64", size, region, sshKeys: [sshKey.fingerprint] },
            { parent: gen },
          );
          const host = { host: vm.ipv4Address, user: "root", privateKey };
          const publish = Object.entries(ports).map(([outer, inner]) => `--publish=${outer}:${inner}`);
          gen.provision("install", ssh.run(host, "apt-get update && apt-get install -y podman"));
          gen.provision("pull", ssh.run(host, sh`podman create --name app ${publish} -- ${image}`));
          gen.provision("service", ssh.write(host, "/etc/systemd/system/app.service", service));
          gen.provision("start", ssh.run(host, "systemctl enable --now app"));
          for (const port of publicPorts)
            gen.verify(`port ${port}`, tcp.connect(vm.ipv4Address, port), { stableFor: "2s" });
          if (healthPath) gen.verify("health", health(vm.ipv4Address, healthPath));
          gen.retire("drain", ssh.run(host, drain(Object.values(ports))), { timeout: "1m", optional: true });
          return { id: vm.id.apply(Number) };
        },
      },
      { parent: this },
    );

    const ip = new digitalocean.ReservedIp(name, { region, dropletId: unit.outputs.id }, { parent: this });
    if (healthPath) unit.confirm("public address", health(ip.ipAddress, healthPath));
    else unit.confirm("public address", tcp.connect(ip.ipAddress, mainPort));

    this.address = ip.ipAddress;
    this.registerOutputs({ address: this.address });
  }
}
