// An application with SQLite on a volume, and a worker of which only one may run. Each release gets a new server.
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { files, http, ssh, Unit } from "changeover";

const region = new pulumi.Config().get("region") ?? "fra1";
const privateKey = pulumi.secret(readFileSync("deploy-key", "utf8"));
const key = new digitalocean.SshKey("deploy", { publicKey: readFileSync("deploy-key.pub", "utf8") });

const disk = { name: "notes", region, size: 10, initialFilesystemType: "ext4" };
const volume = new digitalocean.Volume("notes", disk, { protect: true });
const fstab = "/dev/disk/by-id/scsi-0DO_Volume_notes /mnt/notes ext4 noauto";
const stop = "systemctl disable --now web worker; ! mountpoint -q /mnt/notes || umount /mnt/notes";

// Before the switch the server has no data, so the code tests itself. A server that has taken over must answer too.
const check = `python3 -B /srv/app/web.py --check
! systemctl is-enabled --quiet web || curl -fsS http://localhost/health`;

const app = new Unit("app", {
  inputs: { code: files("./app"), services: files("./services") },
  build(gen, { code, services }) {
    const vm = new digitalocean.Droplet(
      "vm",
      { name: gen.name, image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
      { parent: gen },
    );
    const host = gen.host({ host: vm.ipv4Address, user: "root", privateKey });
    gen.provision("code", ssh.upload(host, code, "/srv/app"));
    gen.provision("services", ssh.upload(host, services, "/etc/systemd/system"));
    gen.provision("fstab", ssh.run(host, `mkdir -p /mnt/notes; echo ${fstab} >>/etc/fstab; systemctl daemon-reload`));
    gen.verify("works", ssh.run(host, check), { timeout: "1m" });
    gen.handOver("stop", ssh.run(host, stop));
    gen.takeOver("start", ssh.run(host, "systemctl enable --now web worker"));
    return { id: vm.id.apply(Number) };
  },
});

const attachment = { volumeId: volume.id, dropletId: app.outputs.id };
new digitalocean.VolumeAttachment("notes", attachment, { deleteBeforeReplace: true });
const ip = new digitalocean.ReservedIp("ip", { region, dropletId: app.outputs.id });
app.confirm("public address", http.get(pulumi.interpolate`http://${ip.ipAddress}/health`), { timeout: "20s" });

export const address = ip.ipAddress;
