import { randomBytes } from "node:crypto";
import * as path from "node:path";
import type { Started } from "../core/claim/claim";
import { whenAccepted } from "../core/claim/waiting";
import type { Json } from "../core/data";
import { parseDuration } from "../core/duration";
import { ChangeoverError } from "../core/errors";
import type { Origin } from "../core/origin";
import type { Directive } from "../protocol/messages";
import { diskError } from "../pulumi/errors";
import { pulumiHome, Stack } from "../pulumi/stack";
import { maskedData } from "../steps/masked-data";
import { KeyFinder } from "../steps/private-keys";
import { Redactor } from "../steps/redact";
import { sandboxSettings } from "../steps/sandbox-settings";
import { SecretTexts } from "../steps/secret-texts";
import type { DrillGuard } from "./drill/guard";
import { watchBackend } from "./engine/backend-watch";
import type { Event, EventBody } from "./events";
import type { HostKeyJournal } from "./host-keys";
import { PulumiClaimBackend } from "./journal/backend";
import { noteInContents } from "./logs/contents";
import type { RunOptions } from "./options";
import { originIn } from "./origin";

/** The fields that can hold what a program, a server or a provider said. */
const freeText = new Set(["text", "message", "output", "fix"]);

/** What all parts of one command share. */
export class Context {
  readonly redactor = new Redactor();
  readonly secrets = new Set<string>();
  /** The values of secret params, which the program has as plain text. */
  readonly secretParams = new SecretTexts();
  readonly startedAt: number = Date.now();
  /** Sorts by time. */
  readonly runId: string =
    `${new Date(this.startedAt).toISOString().replace(/\D/g, "").slice(0, 14)}-${randomBytes(2).toString("hex")}`;
  readonly listeners: ((event: Event) => void)[] = [];
  /** The watched values that this run has read, so that it reads each once. */
  watched: Record<string, Json> = {};
  /** What the last preview saw of each slot's steps. */
  readonly today: Directive["today"] = {};
  /** Present while the run has the claim. */
  hostKeys: HostKeyJournal | undefined;
  /** Present on a drill's stack. */
  drill: DrillGuard | undefined;
  /** How long to wait for another run or update. */
  readonly patience: number;
  /** Starts an update or preview of the stack. A run that has the claim replaces this with its own. */
  update: <T>(isPreview: boolean, start: () => Promise<Started<T>>) => Promise<T> = async (_, start) => {
    const wait = { patience: this.patience, signal: this.options.signal };
    return (await whenAccepted(new PulumiClaimBackend(this), wait, start)).value;
  };
  private knownOrigin: Origin | undefined;
  private readonly said = new Set<string>();
  private readonly keys = new KeyFinder((pieces) => this.mask(pieces));

  private constructor(
    readonly stack: Stack,
    readonly options: RunOptions,
  ) {
    this.patience = options.waitForLock === undefined ? 0 : parseDuration(options.waitForLock, "--wait-for-lock");
    this.listeners.push((event) => noteInContents(path.join(this.logRoot, this.runId), event));
    if (options.onEvent) this.listeners.push(options.onEvent);
    this.mask([stack.workspace.env.PULUMI_CONFIG_PASSPHRASE ?? ""].filter((phrase) => phrase.length >= 12));
  }

  /** Secrets are masked in an error on its way out. */
  static async use<T>(options: RunOptions, act: (context: Context) => Promise<T>): Promise<T> {
    const stack = await Stack.find(options.cwd ?? ".", options.stack, { ...process.env, ...options.env }, options);
    const context = new Context(stack, options);
    const unwatch = watchBackend(context);
    try {
      return await act(context);
    } catch (error) {
      if (!ChangeoverError.is(error)) throw diskError(error) ?? error;
      const { message, fix } = context.redact({ message: error.message, fix: error.fix });
      throw new ChangeoverError(message, { code: error.code, fix, where: error.where, exitCode: error.exitCode });
    } finally {
      unwatch();
      stack.close();
    }
  }

  /** The date by which generations age. A sandbox has a clock of its own. */
  now(): number {
    return Date.now() + (sandboxSettings(this.stack.workspace.env)?.clockOffset ?? 0);
  }

  get origin(): Origin {
    this.knownOrigin ??= originIn(this.stack.project.root, this.stack.workspace.env);
    return this.knownOrigin;
  }

  /** Where this machine keeps logs: outside the project, where `files(".")` would see them change. */
  get home(): string {
    return path.join(pulumiHome(this.stack.workspace.env), "changeover");
  }

  get logRoot(): string {
    return path.join(this.home, "logs", this.stack.project.name, this.stack.name);
  }

  /** The flags that every operation on the stack gets. */
  get flags(): string[] {
    const { configFile, parallel } = this.options;
    return [
      "--stack",
      this.stack.name,
      ...(configFile ? ["--config-file", this.stack.configFile] : []),
      ...(parallel ? ["--parallel", String(parallel)] : []),
    ];
  }

  /** Returns those that are new. */
  mask(secrets: string[]): string[] {
    const fresh = secrets.filter((secret) => this.redactor.add(secret));
    for (const secret of fresh) this.secrets.add(secret);
    return fresh;
  }

  /** Masks only what was said, for data that code goes on to use. Events have their names masked too. */
  redact<T>(value: T): T {
    return JSON.parse(
      JSON.stringify(value, (key, item) =>
        freeText.has(key) && typeof item === "string" ? this.redactor.redact(item) : item,
      ),
    );
  }

  emit(body: EventBody): void {
    const event: Event = { version: 1, time: new Date().toISOString(), ...maskedData(body, this.redactor) };
    for (const listener of this.listeners) listener(event);
  }

  /** A program runs once in each pass, and would repeat itself. `seen` counts what this pass has said. */
  say(type: "output" | "warning", text: string, seen?: Map<string, number>): void {
    this.keys.read(text);
    const count = (seen?.get(text) ?? 0) + 1;
    seen?.set(text, count);
    const key = `${count} ${text}`;
    if (this.said.has(key)) return;
    if (this.said.size < 10_000) this.said.add(key);
    this.emit({ type, text });
  }
}
