import type { Api } from "./api.js";

/** The caching resolver of a cloud's clients. It keeps a record's value for its `ttl`, in seconds, whatever happens to the record. */
export class Resolver {
  private readonly cache = new Map<string, { value: string; expires: number }>();

  constructor(private readonly api: Api) {}

  resolve(name: string): string | undefined {
    const cached = this.cache.get(name);
    if (cached && Date.now() < cached.expires) return cached.value;
    const record = this.api.all("DnsRecord").find(({ inputs, outputs }) => (outputs.fqdn ?? inputs.name) === name);
    if (!record) return undefined;
    const value = String(record.inputs.value);
    this.cache.set(name, { value, expires: Date.now() + 1000 * Number(record.inputs.ttl ?? 0) });
    return value;
  }
}
