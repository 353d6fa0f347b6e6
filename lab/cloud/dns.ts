// A real caching resolver, Unbound, for the records of one cloud.
import { Resolver } from "node:dns/promises";
import { mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Queue, run, startDaemon, stopDaemon } from "../system.js";
import type { Api } from "./api.js";
import type { Network } from "./network.js";

export interface Dns {
  /** The one zone that it knows. It refuses every other name. */
  zone: string;
  resolve(name: string): Promise<string>;
  /** Put before a command, so that it and its children use this resolver. */
  prefix: string[];
  stop(): Promise<void>;
}

const zone = "example.test";

/** A zone that is only `for-upstream` stands where the name servers would, so its answers go through the cache. */
function configuration(folder: string, address: string): string {
  return `server:
      interface: ${address}
      access-control: 10.0.0.0/8 allow
      directory: "${folder}"
      chroot: ""
      username: ""
      pidfile: ""
      use-syslog: no
      verbosity: 1
      do-ip6: no
      module-config: "iterator"
      local-zone: "." refuse
      local-zone: "${zone}." transparent
    auth-zone:
      name: "${zone}."
      zonefile: "zone"
      for-upstream: yes
      for-downstream: no
    remote-control:
      control-enable: yes
      control-interface: "${folder}/control"
  `;
}

function zoneFile(api: Api): string {
  const records = api.all("DnsRecord").flatMap(({ inputs, outputs }) => {
    const name = String(outputs.fqdn ?? inputs.name);
    return name.endsWith(zone)
      ? `${name}. ${outputs.ttl ?? inputs.ttl ?? 0} IN ${inputs.type ?? "A"} ${inputs.value}`
      : [];
  });
  return [`${zone}. 1 IN SOA ns.${zone}. admin.${zone}. 1 60 60 60 1`, ...records, ""].join("\n");
}

export async function startDns(api: Api, { folder: parent, gateway }: Network): Promise<Dns> {
  const folder = await mkdtemp(join(parent, "dns-"));
  const [settings, resolvConf] = [join(folder, "unbound.conf"), join(folder, "resolv.conf")];
  const publish = (): Promise<void> => writeFile(join(folder, "zone"), zoneFile(api));
  await Promise.all([
    publish(),
    writeFile(settings, configuration(folder, gateway)),
    writeFile(resolvConf, `nameserver ${gateway}\n`),
  ]);
  const daemon = await startDaemon(["/usr/sbin/unbound", "-d", "-c", settings], /start of service/);
  const reloads = new Queue();
  api.followers.push(async ({ type }) => {
    if (type !== "DnsRecord") return;
    await reloads.add(async () => {
      await publish();
      await run("/usr/sbin/unbound-control", ["-c", settings, "auth_zone_reload", zone]);
    });
  });
  const resolver = new Resolver();
  resolver.setServers([gateway]);
  return {
    zone,
    resolve: async (name) => String((await resolver.resolve4(name))[0]),
    prefix: ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/resolv.conf; exec "$@"', resolvConf],
    stop: () => stopDaemon(daemon),
  };
}
