import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration, parseDuration } from "../../core/duration";
import type { ActionContext } from "../../steps/action";
import { unreference } from "../../system/watchdog";
import { bare } from "../arguments";
import { type Running, until } from "../process";
import { privateFolder } from "../watchdog";
import { type Connection, nameOf } from "./connection";
import { maskCredentials } from "./keys";
import { commonArguments, LoginError, logIn, options, pinName } from "./login";

// A booting server may answer before it has installed its keys.
const refusalPatience = 20_000;

/** The one control connection to a host, opened again whenever it has dropped. */
export class Link {
  private readonly folder = privateFolder();
  readonly socket = join(this.folder.path, "ssh");
  /** Whether cloud-init has been waited for since the last login. */
  booted = false;
  private master: Running | undefined;
  private opening: Promise<void> | undefined;

  private constructor(private readonly connection: Connection) {}

  static to(connection: Connection, context: ActionContext): Promise<Link> {
    for (let hop: Connection | undefined = connection; hop; hop = hop.jump) maskCredentials(hop, context);
    const { connectTimeout: _, cloudInit: __, ...identity } = connection;
    const digest = createHash("sha256").update(JSON.stringify(Object.entries(identity).sort()));
    return context.share(
      `changeover:ssh ${digest.digest("hex")}`,
      async () => new Link(connection),
      async (link) => {
        await link.drop();
        link.folder.remove();
      },
    );
  }

  /** Makes ssh use this connection, and fail rather than open one of its own with no pinned key. */
  get clientOptions(): string[] {
    return options(`ControlPath=${this.socket}`, "ControlMaster=no", "ProxyCommand=false");
  }

  argv(command: string): string[] {
    const common = commonArguments(this.connection);
    return ["ssh", ...this.clientOptions, ...common, "-o", "LogLevel=ERROR", "--", bare(this.connection.host), command];
  }

  get isOpen(): boolean {
    return this.master?.child.exitCode === null && this.master.child.signalCode === null && existsSync(this.socket);
  }

  /** Logs in if need be, and waits for a server that is still booting. */
  async open(context: ActionContext, timeout = "3m"): Promise<void> {
    const limit = parseDuration(timeout, "connectTimeout");
    const deadline = Date.now() + limit;
    const name = nameOf(this.connection);
    let refusedSince: number | undefined;
    let last: LoginError | undefined;
    for (let pause = 100; ; pause = Math.min(pause * 2, 3000)) {
      try {
        await this.tryToOpen(context, limit, true);
        if (last) context.progress(`connected to ${name}`);
        return;
      } catch (error) {
        // When the step's own time runs out first, the last reason says more than "aborted".
        if (context.signal.aborted && last) throw explain(last, name, Date.now() - deadline + limit);
        if (!(error instanceof LoginError) || error.reason === "final") throw error;
        if (error.message !== last?.message) context.log(`Waiting for SSH on ${name}: ${error.message}\n`);
        last = error;
        refusedSince = error.reason === "refused" ? (refusedSince ?? Date.now()) : undefined;
        const left = Math.min(deadline, (refusedSince ?? deadline) + refusalPatience) - Date.now();
        if (left <= 0) throw explain(error, name, limit);
        context.progress(`waiting for SSH on ${name}`);
        await sleep(Math.min(pause, left), undefined, { signal: context.signal }).catch(() => {});
      }
    }
  }

  /** Logs out. */
  async drop(): Promise<void> {
    const { master } = this;
    this.master = undefined;
    await master?.stop();
  }

  private async tryToOpen(context: ActionContext, limit: number, pinned: boolean): Promise<void> {
    context.signal.throwIfAborted();
    // Another step's failure, or its timeout, is not this one's.
    while (this.opening) await until(context.signal, Promise.allSettled([this.opening]).then());
    if (this.isOpen) return;
    this.opening = this.logIn(context, limit, pinned).finally(() => {
      this.opening = undefined;
    });
    await this.opening;
  }

  private async logIn(context: ActionContext, limit: number, pinned: boolean): Promise<void> {
    await this.drop();
    const { connection, socket } = this;
    const jump = connection.jump && (await Link.to(connection.jump, context));
    // A jump host may be rebuilt while this generation lives. Once the key behind it is known, it cannot listen in.
    const proven = Boolean(connection.hostKey) || (pinned && context.memory.has(pinName(connection)));
    await jump?.tryToOpen(context, limit, pinned && !proven).catch((error) => {
      if (!(error instanceof LoginError) || error.reason !== "unreachable") throw error;
      throw new LoginError("unreachable", `its jump host ${nameOf(jump.connection)} is down: ${error.message}`);
    });
    const folder = this.folder.path;
    this.master = await logIn({ connection, folder, socket, through: jump?.socket, pinned, limit }, context);
    this.booted = false;
    unreference(this.master.child);
  }
}

function explain(error: LoginError, name: string, waited: number): Error {
  if (error.reason !== "unreachable") return error;
  return new Error(
    `Cannot reach ${name} over SSH after ${formatDuration(waited)}: ${error.message}. Check the address, the port and the firewall, or raise the connection's connectTimeout.`,
  );
}
