import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { canonical } from "../../core/data";
import { formatDuration, parseDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import type { BuiltInContext } from "../../steps/action";
import { unreference } from "../../system/watchdog";
import { bare } from "../arguments";
import { type Running, until } from "../process";
import { privateFolder } from "../watchdog";
import { type Connection, nameOf, type StoredConnection, todayKey } from "./connection";
import { maskCredentials } from "./keys";
import { commonArguments, LoginError, logIn, options, type Route } from "./login";
import { Machine } from "./machine";
import { addPenalty, awaitAllowance } from "./penalties";
import { waysToReach } from "./ways";

// A booting server may answer before it has installed its keys.
const refusalPatience = 20_000;

/** A control connection to a host, opened again whenever it has dropped. */
export class Link {
  private readonly folder = privateFolder();
  private readonly socket = join(this.folder.path, "ssh");
  private master: Running | undefined;
  private opening: Promise<void> | undefined;
  private logins = 0;

  /** The way that the last login took. */
  route: Route;

  private constructor(
    private readonly connection: StoredConnection,
    readonly machine: Machine,
    private readonly pinned: boolean,
  ) {
    this.route = { connection, through: undefined };
  }

  /**
   * The link that the generation's steps share. One that is not `pinned` accepts any host key, so it serves only as a
   * jump host and is shared with no step.
   */
  static shared(connection: StoredConnection, context: BuiltInContext, pinned = true): Promise<Link> {
    const { connectTimeout: _, cloudInit: __, ...identity } = connection;
    return context.share(
      `changeover:ssh ${digestOf([identity, pinned])}`,
      () => Link.own(connection, context, pinned),
      (link) => link.close(),
    );
  }

  /** A link for the caller alone, who must close it. */
  static async own(connection: StoredConnection, context: BuiltInContext, pinned = true): Promise<Link> {
    return new Link(connection, await Machine.of(connection, context), pinned);
  }

  /** Its options make ssh use this connection, and fail rather than open one of its own with no pinned key. */
  argv(command: string): string[] {
    const client = options(`ControlPath=${this.socket}`, "ControlMaster=no", "ProxyCommand=false", "LogLevel=ERROR");
    return ["ssh", ...client, ...commonArguments(this.route.connection), "--", bare(this.connection.host), command];
  }

  get isOpen(): boolean {
    return this.master?.child.exitCode === null && this.master.child.signalCode === null && existsSync(this.socket);
  }

  /** Logs in if need be, and waits for a server that is still booting. */
  async open(context: BuiltInContext, timeout = "3m"): Promise<void> {
    const limit = parseDuration(timeout, "connectTimeout");
    const deadline = Date.now() + limit;
    const name = nameOf(this.connection);
    let refusedSince: number | undefined;
    let last: LoginError | undefined;
    for (let pause = 100; ; pause = Math.min(pause * 2, 3000)) {
      try {
        await this.tryToOpen(context, limit);
        if (last) context.progress(`connected to ${name}`);
        return;
      } catch (error) {
        // When the step's own time runs out first, the last reason says more than "aborted".
        if (context.signal.aborted && last) throw explain(last, name, Date.now() - deadline + limit);
        if (!(error instanceof LoginError) || error.reason === "final") throw error;
        if (error.reason === "stranger") {
          // A check may poll a name until it leads to the server with the given hostKey. No other step tries again.
          const mayChange = this.connection.hostKey && !this.connection[todayKey];
          throw mayChange ? error : new ChangeoverError(error.message);
        }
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

  async close(): Promise<void> {
    await this.drop();
    this.folder.remove();
  }

  private async tryToOpen(context: BuiltInContext, limit: number): Promise<void> {
    context.signal.throwIfAborted();
    // Another step's failure, or its timeout, is not this one's.
    while (this.opening) await until(context.signal, Promise.allSettled([this.opening]).then());
    if (this.isOpen) return;
    this.opening = this.logIn(context, limit).finally(() => {
      this.opening = undefined;
    });
    await this.opening;
  }

  /** Tries each way once, so that a login which is refused does not delay the one that works. */
  private async logIn(context: BuiltInContext, limit: number): Promise<void> {
    await this.drop();
    const { connection, machine, pinned } = this;
    const expected = pinned || connection.hostKey ? await machine.expectedKeys(connection, context) : undefined;
    const isKnown = expected !== undefined;
    const wasRefused = (way: Connection): number => Number(machine.refused.has(digestOf(way)));
    const errors: unknown[] = [];
    const deadEnds = new Set<string>();
    for (const way of waysToReach(connection, isKnown).sort((a, b) => wasRefused(a) - wasRefused(b))) {
      const route = canonical([way.jump, way.configFile]);
      if (deadEnds.has(route)) continue;
      let isThrough = false;
      try {
        // A jump host may be rebuilt while this generation lives. Once the key behind it is known, it cannot listen in.
        const through = way.jump && (await Link.jumpTo(way.jump, context, limit, pinned && !isKnown));
        isThrough = true;
        maskCredentials(way, context);
        return await this.take({ connection: way, through }, expected, context, limit);
      } catch (error) {
        if (context.signal.aborted) throw error;
        errors.push(error);
        if (!isThrough || (error instanceof LoginError && error.reason !== "refused")) deadEnds.add(route);
      }
    }
    throw mostTelling(errors);
  }

  private async take(
    route: Route,
    expected: string | undefined,
    context: BuiltInContext,
    limit: number,
  ): Promise<void> {
    const { machine, socket } = this;
    await awaitAllowance(machine.name, context.signal);
    const login = { ...route, expected, folder: this.folder.path, socket, limit };
    const { master, seen } = await logIn(login, context).catch((error) => {
      if (error instanceof LoginError) addPenalty(machine.name, error.penalty);
      if (error instanceof LoginError && error.reason === "refused") machine.refused.add(digestOf(route.connection));
      throw error;
    });
    this.master = master;
    this.route = route;
    // A connection that dropped may have dropped for a reboot.
    if (this.logins++ > 0) machine.booted = false;
    unreference(master.child);
    await machine.loggedIn(this.connection, seen, context);
  }

  /** Opens a jump host's link, and returns its control socket. */
  private static async jumpTo(
    jump: Connection,
    context: BuiltInContext,
    limit: number,
    pinned: boolean,
  ): Promise<string> {
    const link = await Link.shared(jump, context, pinned);
    await link.tryToOpen(context, limit).catch((error) => {
      if (!(error instanceof LoginError) || error.reason !== "unreachable") throw error;
      throw new LoginError("unreachable", `its jump host ${nameOf(jump)} is down: ${error.message}`);
    });
    return link.socket;
  }
}

function digestOf(value: unknown): string {
  return createHash("sha256").update(canonical(value)).digest("hex");
}

/** A stranger ends the step. Otherwise an error that waiting may mend comes before one that it cannot. */
function mostTelling(errors: unknown[]): unknown {
  const ranked = ["stranger", "refused", "unreachable"].flatMap((reason) =>
    errors.filter((error) => error instanceof LoginError && error.reason === reason),
  );
  return ranked[0] ?? errors[0];
}

function explain(error: LoginError, name: string, waited: number): Error {
  if (error.reason !== "unreachable") return error;
  return new Error(
    `Cannot reach ${name} over SSH after ${formatDuration(waited)}: ${error.message}. Check the address, the port and the firewall, or raise the connection's connectTimeout.`,
  );
}
