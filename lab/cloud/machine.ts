import { existsSync } from "node:fs";
import { cp, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, type Daemon, folders, outputOf, Queue, type Result, run, startDaemon } from "../system.js";
import type { Network, Port } from "./network.js";

export interface MachineSpec {
  hostname: string;
  address: string;
  authorizedKeys: string[];
  userData?: string;
  bootDelayMs: number;
}

const image = "/run/lab/image";
const rebootStatus = 75;
/** How long a rebooting server has no process at all. */
const rebootPauseMs = 500;

/** A running server: namespaces with an address, a host name, private files and an init that starts sshd. */
export class Machine {
  /** How many times it has booted. */
  boots = 0;
  private power?: Daemon & { init: number };
  private dead = false;
  private readonly changes = new Queue();

  private constructor(
    private readonly spec: MachineSpec,
    readonly folder: string,
    private readonly port: Port,
    readonly hostKey: string,
  ) {}

  static async start(network: Network, id: string, spec: MachineSpec): Promise<Machine> {
    const folder = join(network.folder, "servers", id);
    const [hostKey, port] = await Promise.all([
      personalise(join(folder, "upper"), spec),
      network.connect(spec.address),
      run(script("assemble"), [image]),
    ]);
    const common = join(network.folder, "every-server");
    if (existsSync(common)) await cp(common, join(folder, "upper"), { recursive: true });
    const machine = new Machine(spec, folder, port, hostKey);
    await machine.boot().catch(async (error) => {
      await machine.destroy();
      throw error;
    });
    return machine;
  }

  get running(): boolean {
    return this.power !== undefined;
  }

  /** Runs a bash script as root, without SSH. */
  async exec(command: string, input?: string): Promise<Result> {
    if (!this.power) throw new Error(`${this.spec.hostname} is not running`);
    const namespaces = ["--target", String(this.power.init), "--mount", "--uts", "--ipc", "--net", "--pid"];
    return attempt("nsenter", [...namespaces, "/usr/lib/lab/enter", "bash", "-ec", command], input);
  }

  /** Like `exec`, but gives the output and throws on a failure. */
  async run(command: string, input?: string): Promise<string> {
    return outputOf(`On ${this.spec.hostname}, \`${command}\``, await this.exec(command, input));
  }

  /** Resolves once every process has stopped. The server comes back by itself a moment later. */
  reboot(): Promise<void> {
    return this.changes.add(async () => {
      await this.signal("SIGUSR1");
    });
  }

  /** Makes it a dead host, for good. */
  kill(silent = false): Promise<void> {
    this.dead = true;
    return this.changes.add(async () => {
      if (silent) await this.port.cut(true);
      await this.signal("SIGKILL");
      if (!silent) await this.port.cut(false);
    });
  }

  destroy(): Promise<void> {
    this.dead = true;
    return this.changes.add(async () => {
      await this.signal("SIGKILL");
      await this.port.close();
      await rm(this.folder, { recursive: true, force: true });
    });
  }

  private async signal(signal: NodeJS.Signals): Promise<void> {
    const { power } = this;
    if (!power) return;
    try {
      process.kill(power.init, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
    await power.exited;
  }

  private async boot(): Promise<void> {
    const { hostname, bootDelayMs } = this.spec;
    const unshare = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"];
    const boot = [script("boot"), image, this.folder, hostname, String(bootDelayMs / 1000)];
    const daemon = await startDaemon(["nsenter", ...this.port.enter, ...unshare, ...boot], /^ready$/m);
    this.power = { ...daemon, init: Number(/^pid (\d+)/m.exec(daemon.output)?.[1]) };
    this.boots++;
    void daemon.exited.then(async (status) => {
      this.power = undefined;
      if (status !== rebootStatus) return;
      await sleep(rebootPauseMs);
      await this.changes.add(() => (this.dead ? undefined : this.boot()));
    });
  }
}

function script(name: string): string {
  return join(folders().repository, "lab/image", name);
}

/** Writes what sets one server apart from the image, and returns its public host key. */
async function personalise(root: string, spec: MachineSpec): Promise<string> {
  const write = async (path: string, text: string, mode = 0o644): Promise<void> => {
    await mkdir(dirname(join(root, path)), { recursive: true, mode: 0o755 });
    await writeFile(join(root, path), text, { mode });
  };
  await write("etc/hostname", `${spec.hostname}\n`);
  await write("etc/hosts", `127.0.0.1 localhost\n127.0.1.1 ${spec.hostname}\n`);
  // A server that starts from a snapshot keeps the keys that are in it.
  const inherited = (path: string): Promise<string> => readFile(join(root, path), "utf8").catch(() => "");
  const keys = spec.authorizedKeys.map((key) => `${key.trim()}\n`).join("");
  await write("root/.ssh/authorized_keys", (await inherited("root/.ssh/authorized_keys")) + keys, 0o600);
  await write("var/lib/cloud/user-data", spec.userData ?? "", spec.userData?.startsWith("#!") ? 0o700 : 0o600);
  await mkdir(join(root, "etc/ssh"), { recursive: true, mode: 0o755 });
  const hostKey = (await inherited("etc/ssh/ssh_host_ed25519_key.pub")).trim();
  return hostKey || (await generateKey(join(root, "etc/ssh/ssh_host_ed25519_key"))).publicKey;
}

export interface KeyPair {
  privateKeyPath: string;
  privateKey: string;
  publicKey: string;
}

export async function generateKey(privateKeyPath: string): Promise<KeyPair> {
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", privateKeyPath]);
  const publicKey = (await readFile(`${privateKeyPath}.pub`, "utf8")).trim();
  return { privateKeyPath, privateKey: await readFile(privateKeyPath, "utf8"), publicKey };
}
