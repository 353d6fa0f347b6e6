// The processes of one command: the Pulumi CLI with its plugins, and the program. None outlives the command.
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as path from "node:path";
import { unreference } from "../system/watchdog";
import type { Order } from "./guardian";
import { killMarked, markVariable } from "./marks";

export class Children {
  /** Stored with a claim, so that the run that takes it over can find what is left. */
  readonly mark: string = randomBytes(8).toString("hex");
  private guardian: ChildProcess | undefined;
  private count = 0;
  private running = 0;

  /** Starts a process that a terminal's Ctrl-C does not reach, and that stops if this one dies, even by SIGKILL. */
  spawn(command: string, args: string[], options: SpawnOptions): ChildProcess {
    if (process.platform === "win32") return spawn(command, args, options);
    const child = spawn(command, args, { ...options, detached: true });
    const { pid } = child;
    if (pid === undefined) return child;
    this.tell({ started: pid });
    this.running++;
    return child.once("exit", () => {
      this.running--;
      if (this.guardian) this.tell({ ended: pid });
    });
  }

  /** Like `spawn`. If it is killed, so are the plugins that it started. */
  spawnWithPlugins(command: string, args: string[], options: SpawnOptions): ChildProcess {
    const mark = `${this.mark}-${++this.count}-`;
    const child = this.spawn(command, args, { ...options, env: { ...options.env, [markVariable]: mark } });
    // Go exits with 2 after a panic.
    return child.once("exit", (code) => (code === null || code === 2) && killMarked(mark));
  }

  killAfter(milliseconds: number | undefined): void {
    if (process.platform !== "win32") this.tell({ killAfter: milliseconds ?? null });
  }

  /** Ends whatever is still running. A daemon that a provider has started on purpose is left, as Pulumi leaves it. */
  close(): void {
    if (this.running === 0) this.guardian?.kill("SIGKILL");
    this.guardian?.stdin?.end();
    this.guardian = undefined;
  }

  private tell(order: Order): void {
    if (!this.guardian) {
      this.guardian = spawn(process.execPath, [path.join(__dirname, "guardian.js"), this.mark], {
        detached: true,
        stdio: ["pipe", "ignore", "ignore"],
        env: { PATH: process.env.PATH },
      }).on("error", () => {});
      this.guardian.stdin?.on("error", () => {});
      unreference(this.guardian);
    }
    this.guardian.stdin?.write(`${JSON.stringify(order)}\n`);
  }
}
