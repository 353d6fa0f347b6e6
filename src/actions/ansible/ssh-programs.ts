// Ansible and its modules start ssh themselves, as any user and with options of their own. They find these programs
// first on their PATH, which add the connection's key, pinned host key and jump host when the server is the destination.
import * as fs from "node:fs";
import { join } from "node:path";
import { ChangeoverError } from "../../core/errors";
import { quote } from "../../system/shell";
import { bare } from "../arguments";
import { withSignal } from "../built-in";
import { run } from "../process";
import { type Credentials, credentialsFor, options } from "../ssh/login";
import { Server } from "../ssh/server";

export class SshPrograms {
  private looking: Promise<void> = Promise.resolve();
  private waiting = false;
  private refused = false;
  private readonly over = new AbortController();

  private constructor(
    private readonly server: Server,
    private readonly folder: string,
    private readonly credentials: Credentials,
  ) {}

  /** `server` is logged in, and `folder` is private. */
  static async install(server: Server, folder: string): Promise<SshPrograms> {
    const { link, connection, context } = server;
    const expected = await link.machine.expectedKeys(connection, context);
    const programs = new SshPrograms(
      server,
      folder,
      await credentialsFor(link.route, expected, folder, context.signal),
    );
    try {
      programs.write();
    } catch (error) {
      programs.credentials.remove();
      throw error;
    }
    return programs;
  }

  get path(): string {
    return `${join(this.folder, "bin")}:${process.env.PATH}`;
  }

  /** Asks over the trusted connection whether a task has changed the server's host keys, before a later one logs in. */
  followHostKeys(): void {
    if (this.waiting) return;
    this.waiting = true;
    this.looking = this.looking.then(() => {
      this.waiting = false;
      return this.look();
    });
  }

  /** Logs out of the connections that Ansible keeps open. */
  async close(): Promise<void> {
    const { context } = this.server;
    if (context.signal.aborted) this.over.abort();
    else this.followHostKeys();
    const patience = setTimeout(() => this.over.abort(), 20_000);
    await this.looking;
    clearTimeout(patience);
    this.credentials.remove();
    for (const entry of fs.readdirSync(this.folder, { withFileTypes: true }).filter((each) => each.isSocket())) {
      const argv = ["ssh", "-F", "none", "-O", "exit", "-S", join(this.folder, entry.name), "server"];
      await run({ argv }, AbortSignal.timeout(2000)).catch(() => {});
    }
  }

  /** A server that is restarting or has shut this login out is Ansible's to report. */
  private async look(): Promise<void> {
    const { link, connection, context } = this.server;
    if (this.refused) return;
    const once = { ...connection, connectTimeout: "1ms", cloudInit: false } as const;
    try {
      await new Server(link, once, withSignal(context, this.over.signal)).run({ what: "The login", code: ":" });
      const keys = await link.machine.expectedKeys(connection, context);
      if (!keys) return;
      fs.writeFileSync(`${this.credentials.knownHosts}.new`, keys);
      fs.renameSync(`${this.credentials.knownHosts}.new`, this.credentials.knownHosts);
    } catch (error) {
      this.refused = (error as { reason?: string }).reason === "refused";
    }
  }

  private write(): void {
    const { folder, credentials } = this;
    const { host, port, user, configFile } = this.server.link.route.connection;
    const bin = join(folder, "bin");
    const first = [
      ...(configFile ? ["-F", configFile === "none" ? configFile : fs.realpathSync(configFile)] : []),
      ...options(`ControlPath=${folder}/@%r`, "ControlPersist=60", "RemoteCommand=none", "RequestTTY=no"),
      ...credentials.arguments,
    ];
    const start = `#!/bin/sh\nPATH=${quote(process.env.PATH ?? "")}\n`;
    const variables = Object.entries(credentials.env).map(([name, value]) => `${name}=${quote(value)}`);
    // ssh takes the first value that it is given for an option, so the user and the port are added only where they lack.
    const ssh = `${start}host=${quote(bare(host))} user=${quote(user ? `-oUser=${user}` : "")} port=${port ? `-oPort=${port}` : ""}
previous=
for word; do
  case $previous in -[bcDEeFIiJLlmOoPpQRSWw]) ;; *)
    case $word in
      "$host" | "[$host]") ;;
      *@"$host" | *@"[$host]") user= ;;
      -*) false ;;
      *) break ;;
    esac && ${variables.join(" ")} exec ssh ${first.map(quote).join(" ")} $user $port "$@"
  esac
  case $word in -l* | *User[=\\ ]*) user= ;; -p* | *Port[=\\ ]*) port= ;; esac
  previous=$word
done
exec ssh "$@"
`;
    fs.mkdirSync(bin);
    fs.writeFileSync(join(bin, "ssh"), ssh, { mode: 0o700 });
    for (const name of ["scp", "sftp"])
      fs.writeFileSync(join(bin, name), `${start}exec ${name} -S ${bin}/ssh "$@"\n`, { mode: 0o700 });
    try {
      fs.accessSync(join(bin, "ssh"), fs.constants.X_OK);
    } catch {
      throw new ChangeoverError(`Programs may not run from ${folder}, and Ansible's ssh must.`, {
        fix: "Set TMPDIR to a short path on a file system that is not mounted noexec.",
      });
    }
  }
}
