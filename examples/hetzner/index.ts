// A web server behind a floating IP. Change the site or the server, and the address moves once the new one works.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as hcloud from "@pulumi/hcloud";
import * as pulumi from "@pulumi/pulumi";
import { files, http, sh, ssh, Unit } from "changeover";

// A drill brings a key of its own, since an account takes each key only once.
const keyFile = process.env.CHANGEOVER_DRILL_KEY ?? "deploy-key";
const privateKey = pulumi.secret(readFileSync(keyFile, "utf8"));
const publicKey = readFileSync(`${keyFile}.pub`, "utf8").trim();

const config = new pulumi.Config();
const location = config.get("location") ?? "fsn1";
const key = new hcloud.SshKey("deploy", { publicKey });

// The address comes first, and has no server of its own: each server must know it before it gets it.
const ip = new hcloud.FloatingIp("ip", { type: "ipv4", homeLocation: location });

const install = (name: string) => sh`
  apt-get update && apt-get install -y nginx
  echo ${`add_header X-Generation ${name} always;`} >/etc/nginx/conf.d/generation.conf
  systemctl reload nginx`;

// Hetzner only routes the address to a server. This service puts it on the interface, also after a reboot.
const service = pulumi.interpolate`[Unit]
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address replace ${ip.ipAddress}/32 dev eth0

[Install]
WantedBy=multi-user.target
`;

const hasAddress = sh`
  ip -o address show to ${ip.ipAddress} | grep -q . || { echo "This server lacks the floating IP."; exit 1; }
  curl -fsS -o /dev/null --max-time 5 http://${ip.ipAddress}/`;

/** The server that answers names itself in a header, so this never passes against another generation. */
const homePage = (address: pulumi.Input<string>, name: string) =>
  http.get(pulumi.interpolate`http://${address}/`, { body: "<h1>", responseHeaders: { "x-generation": name } });

const web = new Unit("web", {
  inputs: { site: files("./site") },
  keepPrevious: "1h",
  build(gen, { site }) {
    const vm = new hcloud.Server(
      "vm",
      {
        name: gen.name,
        image: "debian-12",
        serverType: config.get("serverType") ?? "cx23",
        location,
        sshKeys: [key.id],
      },
      { parent: gen },
    );
    const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
    gen.provision("address service", ssh.write(host, "/etc/systemd/system/floating-ip.service", service));
    gen.provision("address", ssh.run(host, "systemctl daemon-reload && systemctl enable --now floating-ip"));
    gen.provision("install", ssh.run(host, install(gen.name)));
    gen.provision("site", ssh.upload(host, site, "/var/www/html"));
    gen.verify("home page", homePage(vm.ipv4Address, gen.name), { retries: 3 });
    gen.verify("floating IP", ssh.run(host, hasAddress), { retries: 3 });
    return { id: vm.id.apply(Number), name: gen.name };
  },
});

new hcloud.FloatingIpAssignment("ip", { floatingIpId: ip.id.apply(Number), serverId: web.outputs.id });
web.confirm("public address", ({ name }) => homePage(ip.ipAddress, name), { timeout: "1m" });

export const address = ip.ipAddress;
