// One stack on the real `changeover` command and the real Pulumi CLI, with the fake cloud behind them.
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { type Cloud, Refusal } from "../simulation/model/cloud";
import { killed } from "../simulation/model/faults";
import type { Deployer, Exit, Invocation } from "../simulation/model/player";
import { BrokenPromise } from "../simulation/referee/run";
import { type Guard, serveProvider } from "./provider";
import { serveHttp } from "./services";

const repository = join(__dirname, "../..");
const main = join(repository, "dist/cli/main.js");
/** The tools' Node keeps compiled code between processes, which makes each start cheaper. */
const node = join(process.env.CHANGEOVER_TOOLS ?? join(repository, ".tools"), "conda/bin/node");
const longestRun = 600_000;

function childrenOf(pid: number) {
  return readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").split(" ").filter(Boolean).map(Number),
  );
}

/** As a machine that loses power: everything stops first, so that no process sees another die. */
function killTree(root: number) {
  const tree = new Set([root]);
  const signal = (name: NodeJS.Signals, more: (pid: number) => number[]) => {
    for (const pid of tree) {
      try {
        process.kill(pid, name);
        for (const child of more(pid)) tree.add(child);
      } catch {
        // It has ended by itself.
      }
    }
  };
  signal("SIGSTOP", childrenOf);
  signal("SIGKILL", () => []);
}

export class RealStack implements Deployer {
  private readonly folder = mkdtempSync(join(tmpdir(), "history-"));
  private readonly cwd = join(this.folder, "project");
  private readonly servers: { close(): void }[] = [];
  private env: NodeJS.ProcessEnv = {};
  private child: ChildProcess | undefined;
  /** What ended the run from outside: a kill, or a promise that it broke. */
  private stoppedBy: unknown;
  private hasInterrupted = false;

  constructor(private readonly cloud: Cloud) {}

  async open() {
    const { folder, cwd, cloud, guard } = this;
    const [provider, http] = await Promise.all([serveProvider(cloud, guard), serveHttp(cloud, guard)]);
    this.servers.push(provider, http);
    cpSync(join(__dirname, "project"), cwd, { recursive: true });
    for (const made of ["project/node_modules", "state", "tmp"]) mkdirSync(join(folder, made));
    symlinkSync(repository, join(cwd, "node_modules/changeover"));
    symlinkSync(join(repository, "node_modules/@pulumi"), join(cwd, "node_modules/@pulumi"));
    const runtime = { name: "nodejs", options: { typescript: false } };
    writeFileSync(join(cwd, "Pulumi.yaml"), JSON.stringify({ name: "history", runtime }));
    this.env = {
      PATH: process.env.PATH,
      HOME: folder,
      TMPDIR: join(folder, "tmp"),
      NODE_COMPILE_CACHE: join(repository, "build/compile-cache"),
      PULUMI_STACK: "dev",
      PULUMI_BACKEND_URL: `file://${folder}/state`,
      PULUMI_DEBUG_PROVIDERS: `fake:${provider.port}`,
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      PULUMI_SKIP_UPDATE_CHECK: "true",
      GOGC: "off",
      GOMEMLIMIT: "512MiB",
      VAULT_SERVER_URL: http.url,
      VAULT_SERVER_TOKEN: "none",
      FAKE_CLOUD: http.url,
    };
    await this.call("pulumi", ["stack", "init", "dev", "--secrets-provider", "hashivault://history"]);
  }

  close() {
    for (const server of this.servers) server.close();
    rmSync(this.folder, { recursive: true, force: true });
  }

  async status() {
    return JSON.parse(await this.call(node, [main, "status", "--json"])).status;
  }

  async run({ program, command, skipRetire, assumeStopped, deleteData, now, onEvent }: Invocation): Promise<Exit> {
    const { cwd, cloud } = this;
    writeFileSync(join(cwd, "program.json"), JSON.stringify(program));
    const args = [
      ...[
        command.replace === undefined ? (command.as ?? command.verb) : ["replace", command.replace],
        command.unit ?? [],
        "--yes",
        "--json",
      ].flat(),
      ...(command.defers ? ["--no-promote"] : []),
      ...(command.refresh ? ["--refresh"] : []),
      ...(command.keepFailed && command.verb !== "destroy" ? ["--keep-failed"] : []),
      ...deleteData.flatMap((name) => ["--delete-data", name]),
      ...skipRetire.flatMap((id) => ["--skip-retire", id]),
      ...assumeStopped.flatMap((id) => ["--assume-stopped", id]),
    ];
    const env = { ...this.env, CLOCK_AHEAD: String(now) };
    const child = spawn(node, ["--require", "./clock.js", main, ...args], { cwd, env });
    Object.assign(this, { child, stoppedBy: undefined, hasInterrupted: false });
    const timer = setTimeout(() => this.stop(new BrokenPromise("converges: the run does not end")), longestRun);
    let exit: Exit | undefined;
    let stderr = "";
    child.stderr.on("data", (chunk) => {
      stderr += chunk;
    });
    createInterface({ input: child.stdout }).on("line", (line) => {
      void this.guard(() => {
        const event = JSON.parse(line);
        if (event.type === "result") exit = event.result;
        else if (event.type === "error") exit = { outcome: "error", ...event.error };
        else onEvent(event);
        if (event.type === "activity") cloud.note(event.text);
        if (!exit && event.type !== "step") cloud.luck.point("event", event.type);
      });
    });
    const [code, signal] = await once(child, "close");
    clearTimeout(timer);
    this.child = undefined;
    // Ctrl-C that comes before the command listens for it, or after, ends it as a kill does.
    if (this.stoppedBy === killed || (!this.stoppedBy && !exit && signal === "SIGINT")) return { outcome: "killed" };
    if (this.stoppedBy) throw this.stoppedBy;
    if (!exit || (code !== null && exit.exitCode !== code)) throw new Error(`The command exited ${code}: ${stderr}`);
    return exit;
  }

  private readonly guard: Guard = async (call) => {
    try {
      if (!this.stoppedBy) return call();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.stop(error);
    } finally {
      if (this.cloud.luck.isInterrupted && !this.hasInterrupted)
        this.hasInterrupted = this.child?.kill("SIGINT") ?? true;
    }
    return new Promise<never>(() => {});
  };

  private stop(cause: unknown) {
    this.stoppedBy = cause;
    if (this.child?.pid && this.child.exitCode === null) killTree(this.child.pid);
  }

  private async call(program: string, args: string[]) {
    return (await promisify(execFile)(program, args, { cwd: this.cwd, env: this.env })).stdout;
  }
}
