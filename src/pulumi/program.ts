// The process that runs the user's program for one pass.
import type { ChildProcess } from "node:child_process";
import { createRequire } from "node:module";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { ChangeoverError } from "../core/errors";
import { Channel, type Message } from "../protocol/channel";
import type { CommandApi, ProgramApi } from "../protocol/messages";
import type { Workspace } from "./cli";
import type { Project } from "./project";

const sdkManifest = "@pulumi/pulumi/package.json";

function sdkVersionIn(project: Project): string {
  try {
    return createRequire(path.join(project.programFolder, "index.js"))(sdkManifest).version;
  } catch {
    throw new ChangeoverError(`The project in ${project.programFolder} has no @pulumi/pulumi.`, {
      code: "not-set-up",
      fix: "Run `npm install` there.",
    });
  }
}

/**
 * The relay reads the program's calls with the command's SDK, and would drop whatever a newer one has added. The two
 * are the same package, unless the command was installed apart from the project.
 */
export function checkInstalled(project: Project): void {
  const theirs = sdkVersionIn(project);
  const ours: string = require(sdkManifest).version;
  if (theirs.localeCompare(ours, "en", { numeric: true }) <= 0) return;
  throw new ChangeoverError(
    `The project has @pulumi/pulumi ${theirs}, and this changeover was installed elsewhere, with ${ours}. It would lose the resource options that are newer than that.`,
    {
      code: "not-set-up",
      fix: "Use the project's own: run `npm install changeover` there, and then `npx changeover`.",
    },
  );
}

/** Messages travel as JSON, in which a last argument that is undefined would arrive as null. */
function withoutAbsentParams(message: Message): Message {
  if (!("params" in message)) return message;
  const { params } = message;
  return { ...message, params: params.slice(0, params.findLastIndex((param) => param !== undefined) + 1) };
}

export class Program {
  readonly channel: Channel<CommandApi, ProgramApi>;
  /** Resolves to the exit code, or to the signal that ended the process. */
  readonly exit: Promise<number | string>;
  hasEnded = false;
  private readonly child: ChildProcess;
  private readonly unheard: string[] = [];
  private onOutput = (line: string): void => void this.unheard.push(line);

  constructor(project: Project, { env, children }: Workspace) {
    const child = children.spawn(process.execPath, [...project.nodeArgs, path.join(__dirname, "runner.js")], {
      cwd: project.programFolder,
      env: {
        ...env,
        PULUMI_NODEJS_SKIP_COMPONENT_INPUTS: undefined,
        PULUMI_NODEJS_TYPESCRIPT: project.typescript ? "true" : undefined,
        ...(project.tsconfig && { PULUMI_NODEJS_TSCONFIG_PATH: project.tsconfig }),
      },
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    this.child = child;
    this.channel = new Channel((message) => child.connected && child.send(withoutAbsentParams(message), () => {}));
    child.on("message", (message) => void this.channel.receive(message as Message));
    // What the program has said on its channel, such as a secret to mask, is read before a line that it printed afterwards.
    for (const input of [child.stdout, child.stderr])
      if (input) createInterface({ input }).on("line", (line) => setImmediate(() => this.onOutput(line)));
    this.exit = new Promise((resolve) => {
      child.once("error", (error) => resolve(error.message));
      child.once("exit", (code, signal) => resolve(code ?? signal ?? 1));
    });
    void this.exit.then((code) => {
      this.hasEnded = true;
      this.channel.close(
        new ChangeoverError(`The program ended early (${typeof code === "number" ? `exit code ${code}` : code}).`, {
          code: "program-failed",
        }),
      );
      // Something that it started may hold the pipes open.
      setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe?.destroy()), 1000).unref();
    });
  }

  /** The process starts beside the CLI, so what it has printed so far, such as why it crashed, comes first. */
  listen(onOutput: (line: string) => void): void {
    this.onOutput = onOutput;
    for (const line of this.unheard.splice(0)) onOutput(line);
  }

  /** Ends running steps, and what they share. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.child.kill("SIGKILL"), 10_000);
    await this.channel.call("stop").catch(() => {});
    clearTimeout(timer);
  }

  /** Lets it end as it would under Pulumi. The SDK then checks that no resource was left waiting. */
  leave(): Promise<number | string> {
    this.channel.tell("leave");
    return this.exit;
  }

  async kill(): Promise<void> {
    this.child.kill("SIGKILL");
    await this.exit;
  }
}
