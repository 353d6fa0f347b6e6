// HTTPS for nginx on Debian: certbot gets one certificate, and each generation passes it on to the next.
import { domainToASCII } from "node:url";
import * as pulumi from "@pulumi/pulumi";
import {
  type Action,
  ChangeoverError,
  type CheckOptions,
  type Connection,
  type Generation,
  type Inputs,
  ssh,
} from "../../index";
import { awaitName, configure, obtain } from "./scripts";

export interface CertificateArgs {
  /** The site's public name. */
  domain: string;
  /** The public address that the name must lead to before the authority is asked. */
  address: pulumi.Input<string>;
  /** A contact for the account with the authority. */
  email?: string | undefined;
  /** The URL of an ACME directory. Defaults to Let's Encrypt's. Using it accepts the authority's terms of service. */
  acmeServer?: string | undefined;
}

export interface Certificate {
  /**
   * Adds the provision steps that take the certificate from the `previous` server and have nginx serve it.
   * Returns where to verify the site: "https://DOMAIN", or "http://HOST" for a server that has no certificate yet.
   */
  install(gen: Generation, host: Inputs<Connection>, previous: Inputs<Connection> | undefined): pulumi.Output<string>;
  /** Adds the confirm steps that get a certificate for a server which has none. That takes the public address. */
  obtain(
    unit: { confirm(name: string, action: Action, options?: CheckOptions): unknown },
    host: Inputs<Connection>,
  ): void;
}

export function certificate({ domain: given, address, email, acmeServer }: CertificateArgs): Certificate {
  const domain = hostName(given);
  const env = {
    DOMAIN: domain,
    ADDRESS: address,
    ACME_SERVER: acmeServer ?? "https://acme-v02.api.letsencrypt.org/directory",
  };
  return {
    install(gen, host, previous): pulumi.Output<string> {
      // A dead server must not block its own replacement. The next step fails instead, if the old server still serves.
      const copy = ssh.copy(previous, host, "/etc/letsencrypt", { sudo: true, optional: true });
      gen.provision("copy certificate", copy);
      const MAY_INTERRUPT = gen.reason === "unhealthy" || gen.reason === "replace";
      const serve = ssh.run(host, configure, { sudo: true, env: { ...env, MAY_INTERRUPT } });
      const { stdout } = gen.provision("serve certificate", serve);
      // A login's key makes the connection and a step's result secret. Failed checks should still show their URL.
      const own = pulumi.unsecret(pulumi.output(host as Connection).host);
      return pulumi.all([pulumi.unsecret(stdout), own]).apply(([said, own]) => {
        if (said === "certified") return `https://${domain}`;
        return `http://${own.includes(":") && !own.startsWith("[") ? `[${own}]` : own}`;
      });
    },
    obtain(unit, host): void {
      const options = { sudo: true, env: { ...env, EMAIL: email ?? "" } };
      unit.confirm("DNS", ssh.run(host, awaitName, options), { timeout: "1h", retries: 2 });
      unit.confirm("certificate", ssh.run(host, obtain, options), { retries: 2, interval: "10s" });
    },
  };
}

function hostName(given: unknown): string {
  const name = typeof given === "string" && !/[/:?#\\]/.test(given) ? domainToASCII(given.trim()) : "";
  if (/^([a-z\d][a-z\d-]*\.)+[a-z][a-z\d-]*\.?$/.test(name)) return name.replace(/\.$/, "");
  throw new ChangeoverError('The certificate\'s domain must be one public name, such as "www.example.com".', {
    fix: "Give it as plain text, with no scheme, port, path or wildcard.",
  });
}
