// Logs in to a generation's server as its own steps would, with the host key that they pinned.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { type Connection, type StoredConnection, todayKey } from "../../actions/ssh/connection";
import { Link } from "../../actions/ssh/link";
import { pinName } from "../../actions/ssh/machine";
import { releasedIn, translated } from "../../core/addresses";
import { hasUnknown, type Json, reveal, secretsIn } from "../../core/data";
import { ChangeoverError, Interrupted, messageOf } from "../../core/errors";
import { storedLogin } from "../../core/stack/server-address";
import type { Stored } from "../../core/stack/stored";
import type { Generation } from "../../core/state";
import { digest } from "../../format/fingerprint";
import type { BuiltInContext } from "../../steps/action";
import type { Context } from "../context";
import { StackHostKeys } from "../host-keys";
import type { Entry } from "../journal/history";
import { todaysLogins } from "./todays-logins";

/** A person is waiting, and the server has booted long ago. */
const patience = "15s";
const oneTry = "1ms";

export class Logins {
  private today: Promise<Map<string, Json>> | undefined;
  private readonly shared = new Map<string, Promise<unknown>>();
  private readonly closers: (() => unknown)[] = [];

  constructor(
    private readonly context: Context,
    private readonly stored: Stored,
    private readonly entries: Entry[],
    private readonly generations: Generation[],
  ) {}

  /** The stored login comes first. It needs no program, so it is quick, and works while the program is broken. */
  async open(generation: Generation): Promise<Link> {
    const { id, seal, attempt } = generation;
    const stored = storedLogin(generation);
    const memory = new Map(Object.entries(translated((seal ?? attempt)?.memory ?? {}, generation.moved)));
    if (stored) {
      const connection = this.connectionIn(stored, generation);
      const link = await this.logIn(generation, connection, memory, oneTry).catch(() => undefined);
      if (link) return link;
    }
    this.today ??= todaysLogins(this.context, this.stored, this.generations);
    const logins = await this.today.catch((error) => {
      if (!stored || error instanceof Interrupted) throw error;
      this.context.say("warning", `Today's login is not known, so only the stored one is tried. ${messageOf(error)}`);
    });
    const today = logins?.get(id);
    const login = stored ?? today;
    if (!login || hasUnknown(login)) {
      const fix = login
        ? "Its server was never made, or has another name in the program now. `changeover status` shows what it has."
        : "Declare one in its build, with gen.host({ host, user, privateKey }).";
      throw new ChangeoverError(`No SSH connection is known for ${id}.`, { code: "not-found", fix });
    }
    const offered = stored && today ? { [todayKey]: [this.fromProgram(reveal(today) as Connection)] } : {};
    return this.logIn(generation, { ...this.connectionIn(login, generation), ...offered }, memory, patience);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.closers.map((close) => close()));
  }

  private connectionIn(login: Json, { id, moved }: Generation): Connection {
    this.context.mask(secretsIn(login));
    const connection = reveal(login) as Connection;
    if (releasedIn(connection.host, moved) === undefined) return this.fromProgram(translated(connection, moved));
    throw new ChangeoverError(`The cloud has released the address of ${id}, and another machine may have it now.`, {
      code: "not-found",
      fix: "Give the server an address again, and run `changeover up --refresh`.",
    });
  }

  /** Steps run in the program's folder, so that is where a relative path starts. */
  private fromProgram(connection: Connection): Connection {
    const { configFile, jump } = connection;
    const isPath = typeof configFile === "string" && configFile !== "none" && !configFile.startsWith("~");
    return {
      ...connection,
      ...(isPath && { configFile: path.resolve(this.context.stack.project.programFolder, configFile) }),
      ...(jump && { jump: this.fromProgram(jump) }),
    };
  }

  private async logIn(
    generation: Generation,
    connection: StoredConnection,
    memory: Map<string, string>,
    timeout: string,
  ): Promise<Link> {
    const name = pinName(connection);
    const context = this.contextFor(generation, memory);
    const isPinned = connection.hostKey || memory.has(name) || (await context.hostKeys?.get(name, connection.host));
    // This command writes nothing to the stack, so a key that no step has pinned is remembered on this machine.
    const file = path.join(this.context.home, "host-keys", digest([generation.birth.name, generation.birth.createdAt]));
    if (!isPinned && existsSync(file)) memory.set(name, readFileSync(file, "utf8"));
    const link = await Link.own(connection, context);
    this.closers.push(() => link.close());
    await link.open(context, timeout);
    if (!isPinned && !existsSync(file)) {
      mkdirSync(path.dirname(file), { recursive: true });
      writeFileSync(file, memory.get(name) ?? "");
      this.context.say("warning", `No step has pinned the host key of ${generation.id}. This machine now has.`);
    }
    return link;
  }

  private contextFor({ id }: Generation, memory: Map<string, string>): BuiltInContext {
    const { context, shared, closers } = this;
    const keys = new StackHostKeys({ entries: this.entries, add: () => {} }, this.stored, { registrations: new Map() });
    return {
      signal: context.options.signal ?? new AbortController().signal,
      ...{ attempt: 1, idempotencyKey: "", memory },
      hostKeys: { get: async (name, host) => keys.get(name, host), set: async () => {} },
      log: () => {},
      progress: () => {},
      mask: (secret) => void context.mask([secret]),
      share<T>(key: string, open: () => Promise<T>, close: (value: T) => unknown): Promise<T> {
        const known = shared.get(`${id} ${key}`) as Promise<T> | undefined;
        const value = known ?? open();
        if (!known) closers.push(async () => close(await value));
        shared.set(`${id} ${key}`, value);
        return value;
      },
      run: () => Promise.reject(new Error("A login runs no action.")),
    };
  }
}
