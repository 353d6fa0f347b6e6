import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { run, startDaemon, stopDaemon } from "../system.js";

/** A network namespace with one address, routed through the gateway. */
export interface Port {
  address: string;
  /** The `nsenter` arguments that join it. */
  enter: string[];
  /** Takes the address off the network: connections to it then fail at once or, if `silent`, hang. */
  cut(silent: boolean): Promise<void>;
  close(): Promise<void>;
}

const firstFloating = 128 * 256;

/**
 * One cloud's part of the lab: 10.N.0.0/16 and a folder. Servers are in its lower half, each on a link of its own to the
 * gateway, and floating addresses in its upper half.
 */
export class Network {
  readonly folder: string;
  readonly gateway: string;
  /** This address and those after it are floating addresses too, but a real API hands them out. */
  readonly firstForeignAddress: string;
  private readonly table: string;
  private readonly taken = new Set<string>();
  private readonly forwards = new Map<string, string>();
  /** By server: its link and namespace, and the address by which each routed address reaches it. */
  private readonly ports = new Map<string, { link: string; enter: string[]; aliases: Map<string, string> }>();
  private readonly janitor: ChildProcess;

  private constructor(
    private readonly slot: number,
    private readonly reuseAddresses: boolean,
  ) {
    this.folder = folderOf(slot);
    this.gateway = `10.${slot}.0.1`;
    this.firstForeignAddress = `10.${slot}.192.1`;
    this.table = `cloud${slot}`;
    // Its input ends when this process does, however that happens.
    const cleanUp = `read -r _
      nft delete table ip ${this.table}
      ip route del local 10.${slot}.128.0/17 dev lo
      ip route del unreachable 10.${slot}.0.0/17
      ip address del ${this.gateway}/32 dev lo
      rm -rf ${this.folder}`;
    this.janitor = spawn("sh", ["-c", cleanUp], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  }

  static async open(reuseAddresses: boolean): Promise<Network> {
    const network = new Network(claimSlot(), reuseAddresses);
    const { slot, gateway, table } = network;
    await ip([
      `address add ${gateway}/32 dev lo`,
      `route add unreachable 10.${slot}.0.0/17`,
      `route add local 10.${slot}.128.0/17 dev lo src ${gateway}`,
    ]);
    await nft(`table ip ${table} {
      map floating { type ipv4_addr : ipv4_addr; }
      set hairpin { type ipv4_addr . ipv4_addr; }
      set withdrawn { type ipv4_addr; }
      chain nowhere { type filter hook postrouting priority 0; ct original ip daddr @withdrawn drop; }
      chain from_servers { type nat hook prerouting priority -100; dnat to ip daddr map @floating; }
      chain from_clients { type nat hook output priority -100; dnat to ip daddr map @floating; }
      chain to_itself { type nat hook postrouting priority 100; ip saddr . ip daddr @hairpin snat to ${gateway}; }
      chain unassigned { type filter hook input priority 0; ip daddr 10.${slot}.128.0/17 meta l4proto tcp reject with tcp reset; }
    }`);
    return network;
  }

  async close(): Promise<void> {
    this.janitor.stdin?.end();
    await once(this.janitor, "exit");
  }

  allocate(kind: "server" | "floating"): string {
    const first = kind === "server" ? 0 : firstFloating;
    for (let host = first + 2; host < first + firstFloating; host++) {
      const address = `10.${this.slot}.${host >> 8}.${host & 255}`;
      if (!this.taken.has(address)) {
        this.taken.add(address);
        return address;
      }
    }
    throw new Error(`no ${kind} address is left`);
  }

  release(address: string): void {
    if (this.reuseAddresses) this.taken.delete(address);
  }

  /** Points a floating address at a server, in one transaction. Open connections stay where they are. */
  async forward(floating: string, target: string | undefined): Promise<void> {
    if (target) this.forwards.set(floating, target);
    else this.forwards.delete(floating);
    const elements = [...this.forwards].flatMap(([from, to]) => [
      `add element ip ${this.table} floating { ${from} : ${to} }`,
      `add element ip ${this.table} hairpin { ${to} . ${to} }`,
    ]);
    await nft([`flush map ip ${this.table} floating`, ...elements].join("\n"));
  }

  /**
   * Like `forward`, but packets keep the floating address, so a server answers only if it has configured that. They travel
   * under an alias, which keeps open connections where they are.
   */
  async route(floating: string, target: string): Promise<void> {
    const port = this.ports.get(target);
    if (port && !port.aliases.has(floating)) {
      const alias = this.allocate("server");
      const hook = "type nat hook prerouting priority -100";
      const rule = `table ip routed { chain arrive { ${hook}; ip daddr ${alias} dnat to ${floating}; }; }`;
      await run("nsenter", [...port.enter, "nft", rule]);
      await ip([`route replace ${alias}/32 via ${target} dev ${port.link} onlink src ${this.gateway}`]);
      port.aliases.set(floating, alias);
    }
    await this.forward(floating, port?.aliases.get(floating) ?? target);
  }

  /** Takes a floating address out of use for good. Connections to it hang, also those that are open. */
  async withdraw(floating: string): Promise<void> {
    await nft(`add element ip ${this.table} withdrawn { ${floating} }`);
    await this.forward(floating, undefined);
  }

  async connect(address: string): Promise<Port> {
    const holder = await startDaemon(["unshare", "--net", "sh", "-c", "echo ready; exec cat"], /ready/);
    const link = `lab${this.slot}-${holder.child.pid}`;
    const enter = [`--net=/proc/${holder.child.pid}/ns/net`];
    await ip([
      `link add ${link} type veth peer name eth0 netns ${holder.child.pid}`,
      `address add ${this.gateway}/32 dev ${link}`,
      `link set ${link} up`,
      `route replace ${address}/32 dev ${link} src ${this.gateway}`,
    ]);
    const inside = [
      "link set lo up",
      `address add ${address}/32 dev eth0`,
      "link set eth0 up",
      `route add default via ${this.gateway} dev eth0 onlink`,
    ];
    await run("nsenter", [...enter, "ip", "-batch", "-"], inside.join("\n"));
    const { ports } = this;
    ports.set(address, { link, enter, aliases: new Map() });
    return {
      address,
      enter,
      async cut(silent): Promise<void> {
        const drop = (hook: string): string => `chain ${hook} { type filter hook ${hook} priority 0; policy drop; }`;
        if (silent) await run("nsenter", [...enter, "nft", `table ip dead { ${drop("input")}; ${drop("output")}; }`]);
        else await ip([`link set ${link} down`]);
      },
      async close(): Promise<void> {
        ports.delete(address);
        await ip([`link del ${link}`]);
        await stopDaemon(holder);
      },
    };
  }
}

function folderOf(slot: number): string {
  return `/run/lab/clouds/${slot}`;
}

function claimSlot(): number {
  for (let slot = 1; slot < 255; slot++) {
    try {
      mkdirSync(folderOf(slot));
      return slot;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
  throw new Error("The lab has room for 254 clouds at once. Stop those that are no longer used.");
}

function ip(commands: string[]): Promise<string> {
  return run("ip", ["-batch", "-"], commands.join("\n"));
}

function nft(script: string): Promise<string> {
  return run("nft", [script]);
}
