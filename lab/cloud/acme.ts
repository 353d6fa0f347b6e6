import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { run, startDaemon, stopDaemon, until } from "../system.js";
import type { Network } from "./network.js";

export interface Acme {
  /** The URL that an ACME client starts from. */
  directory: string;
  /** The root of the certificates that it issues, and a file that holds it. */
  ca: string;
  caFile: string;
  /** How many certificates it has issued, and how many orders it has taken. */
  counts(): { certificates: number; orders: number };
  /** Adds an A record, which the authority and the servers see. */
  point(name: string, address: string): Promise<void>;
  stop(): Promise<void>;
}

/** Pebble and its DNS server, on the gateway. Servers that are created from now on trust the one and ask the other. */
export async function startAcme({ folder: cloudFolder, gateway }: Network): Promise<Acme> {
  const folder = join(cloudFolder, "acme");
  const [certificate, privateKey, config, caFile] = ["api.pem", "api.key", "config.json", "root.pem"].map((name) =>
    join(folder, name),
  ) as [string, string, string, string];
  await mkdir(folder);
  await run("openssl", [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pebble".split(" "),
    ...["-addext", `subjectAltName=IP:${gateway}`, "-out", certificate, "-keyout", privateKey],
  ]);
  const addresses = { listenAddress: `${gateway}:14000`, managementListenAddress: `${gateway}:15000` };
  const pebble = { ...addresses, certificate, privateKey, httpPort: 80, tlsPort: 443 };
  await writeFile(config, JSON.stringify({ pebble }));

  const unused = ["defaultIPv4", "defaultIPv6", "http01", "https01", "tlsalpn01"].map((flag) => `-${flag}=`);
  const dns = await startDaemon(
    ["pebble-challtestsrv", ...unused, `-dns01=${gateway}:53`, `-management=${gateway}:8055`],
    /Starting management server/,
  );
  // It neither sleeps nor rejects nonces at random, and each order, a renewal too, must prove the name again.
  const settings = ["PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"];
  const authority = await startDaemon(
    ["env", ...settings, "pebble", "-config", config, "-dnsserver", `${gateway}:53`],
    /ACME directory available/,
  );
  let log = "";
  authority.child.stdout?.on("data", (text) => {
    log += text;
  });
  const curl = (...args: string[]): Promise<string> => run("curl", ["-fsS", "--noproxy", "*", ...args]);
  const ca = await until("pebble's root", () => curl("--cacert", certificate, `https://${gateway}:15000/roots/0`));
  await writeFile(caFile, ca);

  const etc = join(cloudFolder, "every-server/etc");
  await mkdir(join(etc, "ssl/certs"), { recursive: true });
  await writeFile(join(etc, "ssl/certs/ca-certificates.crt"), (await readFile(certificate, "utf8")) + ca);
  await writeFile(join(etc, "resolv.conf"), `nameserver ${gateway}\n`);
  const count = (line: string): number => log.split(line).length - 1;
  return {
    directory: `https://${gateway}:14000/dir`,
    ca,
    caFile,
    counts: () => ({ certificates: count("Issued certificate serial"), orders: count("Added order") }),
    async point(host, address): Promise<void> {
      await curl("-d", JSON.stringify({ host, addresses: [address] }), `http://${gateway}:8055/add-a`);
    },
    async stop(): Promise<void> {
      await Promise.all([dns, authority].map(stopDaemon));
    },
  };
}
