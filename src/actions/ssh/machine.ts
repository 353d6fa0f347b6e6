// What the steps of one generation or workflow know of a server, whichever login they use.
import { createHash } from "node:crypto";
import type { BuiltInContext, HostKeyStore } from "../../steps/action";
import { address, bare } from "../arguments";
import { type Connection, type StoredConnection, todayKey } from "./connection";
import { hostKeyLines, publicKeysIn } from "./keys";

/**
 * Shell code that prints, on one line, the host keys that sshd is set up to use, or "none" if their files are gone.
 * A .pub file that is older than its key may be left from another.
 */
export const listHostKeys = `[ -e /etc/ssh/sshd_config ] || exit 0
set -- $(sed -n 's/^[[:space:]]*[Hh]ost[Kk]ey[[:space:]=]//p' /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf)
[ $# -gt 0 ] || set -- /etc/ssh/ssh_host_*_key
none=none
for file; do
  [ -x "\${file%/*}" ] && [ ! -e "$file" ] && continue
  none= key=
  [ -e "$file.pub" ] && [ ! "$file" -nt "$file.pub" ] ||
    key=$(ssh-keygen -y -P '' -f "$file" || sudo -n ssh-keygen -y -P '' -f "$file")
  [ -n "$key" ] || read -r key <"$file.pub"
  printf '%s ' "$key"
done
printf %s "$none"`;

export function pinName(connection: Connection): string {
  const route = connection.jump ? ` via ${address(connection.jump.host, connection.jump.port ?? 22)}` : "";
  return `ssh.hostKey ${address(connection.host, connection.port ?? 22)}${route}`;
}

export class Machine {
  /** Whether cloud-init has been waited for since the server last started. */
  booted = false;
  /** The logins that it has refused, which are tried last. */
  readonly refused = new Set<string>();
  /** `removed`: a step deleted its host keys, so it will make new ones when sshd next starts. */
  private keyFiles: "unseen" | "seen" | "removed" = "unseen";

  /** `isNew`: no generation has been sealed with this server. */
  private constructor(
    readonly name: string,
    private readonly host: string,
    readonly isNew: boolean,
  ) {}

  static of(connection: StoredConnection, context: BuiltInContext): Promise<Machine> {
    const name = pinName(connection);
    const isNew = !context.memory.has(name) && !connection[todayKey];
    return context.share(
      `changeover:${name}`,
      async () => new Machine(name, bare(connection.host), isNew),
      () => {},
    );
  }

  /** The known_hosts lines that a login must match. Without any, it trusts the key that it meets. */
  async expectedKeys(connection: Connection, context: BuiltInContext): Promise<string | undefined> {
    return this.keyFiles === "removed" ? undefined : (await this.pin(connection, context))?.keys;
  }

  /** Pins the key of a login that succeeded. `seen` is its known_hosts file. */
  async loggedIn(connection: Connection, seen: string, context: BuiltInContext): Promise<void> {
    const pin = await this.pin(connection, context);
    const first = pin?.first ?? hostKeyLines(seen, "The key");
    if (!connection.hostKey) context.memory.set(this.name, first);
    if (!pin || connection.hostKey) await this.store(context)?.set(this.name, this.host, first);
    if (this.keyFiles === "removed" && (await this.follow(connection, publicKeysIn(seen), context)))
      this.keyFiles = "seen";
  }

  /** Takes in what `listHostKeys` printed in a trusted session, so that new keys do not lock later steps out. */
  async listed(connection: Connection, listing: string, context: BuiltInContext): Promise<void> {
    const keys = publicKeysIn(listing);
    if (keys.length > 0) {
      this.keyFiles = "seen";
      await this.follow(connection, keys, context);
    } else if (listing.trim() === "none" && this.keyFiles === "seen") this.keyFiles = "removed";
  }

  /** Trusts `keys` too, unless one of them is trusted already. The former stay, since sshd may not have restarted. */
  private async follow(connection: Connection, keys: string[], context: BuiltInContext): Promise<boolean> {
    const pin = await this.pin(connection, context);
    if (!pin || pin.keys.includes("@cert-authority") || keys.some((key) => pin.keys.includes(key))) return false;
    const later = pin.keys.slice(pin.first.length) + keys.map((key) => `* ${key}\n`).join("");
    context.memory.set(pin.successors, later);
    await this.store(context)?.set(pin.successors, this.host, later);
    context.log(`${this.host} has new host keys, which later steps will trust.\n`);
    return true;
  }

  /** The next generation's server may have this one's address, though no resource of the stack shows it. */
  private store({ ownHost, hostKeys }: BuiltInContext): HostKeyStore | undefined {
    return ownHost && bare(ownHost) === this.host ? undefined : hostKeys;
  }

  /** The key that was given or first seen, and with it those that the server has taken since. */
  private async pin(
    { hostKey }: Connection,
    context: BuiltInContext,
  ): Promise<{ first: string; keys: string; successors: string } | undefined> {
    const recall = async (name: string): Promise<string | undefined> =>
      context.memory.get(name) ?? (await this.store(context)?.get(name, this.host)) ?? undefined;
    const first = hostKey ? hostKeyLines(hostKey, "hostKey") : await recall(this.name);
    if (!first) return undefined;
    const digest = createHash("sha256").update(publicKeysIn(first)[0] ?? "");
    const successors = `${this.name} after ${digest.digest("hex").slice(0, 12)}`;
    return { first, keys: first + ((await recall(successors)) ?? ""), successors };
  }
}
