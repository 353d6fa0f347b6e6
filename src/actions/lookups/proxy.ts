// Which proxy the environment names for a URL, as curl and git read it.
import { BlockList, isIP } from "node:net";
import type { EnvHttpProxyAgent } from "undici";
import { bare } from "../arguments";

function variable(name: string): string {
  return (process.env[name] || process.env[name.toUpperCase()] || "").trim();
}

/** undici matches the names in NO_PROXY. This adds addresses and ranges, such as "::1" and "10.0.0.0/8". */
function hasAddress(exempt: string, host: string): boolean {
  const family = isIP(host) === 6 ? "ipv6" : "ipv4";
  const widest = family === "ipv6" ? 128 : 32;
  const ranges = new BlockList();
  for (const entry of exempt.split(/[,\s]+/)) {
    const [address = "", bits = String(widest)] = entry.split("/");
    const fits = isIP(address) > 0 && isIP(address) === isIP(host) && /^\d+$/.test(bits) && Number(bits) <= widest;
    if (fits) ranges.addSubnet(address, Number(bits), family);
  }
  return ranges.check(host, family);
}

export function proxyFor(url: URL): EnvHttpProxyAgent.Options {
  const exempt = variable("no_proxy");
  const named = variable(url.protocol === "https:" ? "https_proxy" : "http_proxy") || variable("all_proxy");
  const given = hasAddress(exempt, bare(url.hostname)) ? "" : named;
  // undici's SOCKS client always lets the proxy resolve names, which is what "socks5h" asks for.
  const proxy = given.includes("://") ? given.replace(/^socks5h:/, "socks5:") : given && `http://${given}`;
  // The address may hold a password, so it is not quoted.
  if (proxy && !URL.canParse(proxy)) throw new Error("The proxy that the environment names is not a URL.");
  return { httpProxy: proxy, httpsProxy: proxy, noProxy: exempt };
}
