// A stack, and the companion stack that holds its run lock and journal.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";
import type { Checkpoint } from "../core/stack/checkpoint";
import { attempt } from "../system/processes";
import { scratchFolder } from "../system/scratch";
import { Children } from "./child";
import { pulumi, type Workspace } from "./cli";
import { PulumiError } from "./errors";
import { exportStack } from "./export";
import { Passphrase } from "./passphrase";
import { type PolicyChoice, policyFlags } from "./policy";
import { Programs } from "./programs";
import { findProject, type Project } from "./project";
import { readYaml } from "./settings-file";

const suffix = ".changeover";

/** Pulumi allows 100 characters, and the companion's name must fit too. */
const longestName = 100 - suffix.length;

export function pulumiHome(env: NodeJS.ProcessEnv): string {
  return env.PULUMI_HOME || path.join(env.HOME || homedir(), ".pulumi");
}

/** The backend that Pulumi will use, if it has one. */
export function backendOf(env: NodeJS.ProcessEnv, project?: Project): string | undefined {
  const credentials = path.join(env.PULUMI_CREDENTIALS_PATH || pulumiHome(env), "credentials.json");
  return (
    env.PULUMI_BACKEND_URL ||
    project?.backendUrl ||
    (existsSync(credentials) && String(readYaml(credentials).current ?? "")) ||
    undefined
  );
}

/** Pulumi Cloud, which is also where Pulumi goes when it has no login. */
function isHosted(backend: string | undefined): boolean {
  return backend === undefined || /^https?:/.test(backend);
}

function stateFolderOf(backend: string | undefined, env: NodeJS.ProcessEnv, project: Project): string | undefined {
  const folder = /^file:\/\/([^?]*)/.exec(backend ?? "")?.[1]?.replace(/^~/, env.HOME || homedir());
  return folder === undefined ? undefined : path.resolve(project.root, folder, ".pulumi");
}

export function isMissing(error: unknown): boolean {
  return error instanceof PulumiError && error.kind === "no stack";
}

function unlessItExists(error: unknown): void {
  if (!(error instanceof PulumiError && error.stderr.includes("already exists"))) throw error;
}

export class Stack {
  readonly workspace: Workspace;
  readonly programs: Programs;
  /** When the backend last gave this command a stack's state. */
  answeredAt = 0;
  private readonly passphrase: Passphrase;
  private companionFolder: string | undefined;
  private readonly abandoned = new AbortController();

  private constructor(
    readonly project: Project,
    readonly name: string,
    workspace: Workspace,
    readonly configFile: string,
    readonly isHosted: boolean,
  ) {
    this.workspace = { ...workspace, signal: this.abandoned.signal };
    this.programs = new Programs(project, this.workspace);
    this.passphrase = new Passphrase(this.workspace);
  }

  static async find(
    cwd: string,
    name: string | undefined,
    env: NodeJS.ProcessEnv,
    { configFile, ...policy }: PolicyChoice & { configFile?: string | undefined } = {},
  ): Promise<Stack> {
    const project = findProject(cwd);
    const backend = backendOf(env, project);
    const stateFolder = stateFolderOf(backend, env, project);
    const workspace = { cwd: project.root, env, children: new Children(), stateFolder };
    const chosen =
      name ||
      env.PULUMI_STACK ||
      (await selected(workspace, isHosted(backend)).finally(() => workspace.children.close()));
    if (!/^\w[\w./-]*$/.test(chosen) || chosen.endsWith(suffix)) {
      throw new ChangeoverError(`${JSON.stringify(chosen)} cannot be the stack's name.`, {
        fix: `Use letters, digits, hyphens, underscores and periods. Names that end in "${suffix}" hold other stacks' journals.`,
      });
    }
    const shortName = path.posix.basename(chosen);
    if (shortName.length > longestName) {
      throw new ChangeoverError(
        `The stack's name has ${shortName.length} characters, and changeover allows ${longestName}: it keeps its journal in a stack named NAME${suffix}, and Pulumi allows 100.`,
        { fix: "Use a shorter name. `pulumi stack rename` changes that of an existing stack." },
      );
    }
    const usualFile = path.join(project.configFolder, `Pulumi.${shortName}${project.configExtension}`);
    const file = configFile ? path.resolve(cwd, configFile) : usualFile;
    return new Stack(
      project,
      chosen,
      { ...workspace, policyFlags: policyFlags(policy, env, cwd) },
      file,
      isHosted(backend),
    );
  }

  get companionName(): string {
    return this.name + suffix;
  }

  /** A project folder of its own, so that the user's configuration neither applies to it nor gains a file. */
  get companion(): Workspace {
    const { env, signal, children, stateFolder } = this.workspace;
    if (!this.companionFolder) {
      this.companionFolder = scratchFolder();
      writeFileSync(
        path.join(this.companionFolder, "Pulumi.yaml"),
        JSON.stringify({ name: this.project.name, runtime: "nodejs" }),
      );
      this.copyEncryption();
    }
    const absolute = (_: string, folder: string): string => `file://${path.resolve(this.project.root, folder)}`;
    const passphraseFile =
      env.PULUMI_CONFIG_PASSPHRASE_FILE && path.resolve(this.project.root, env.PULUMI_CONFIG_PASSPHRASE_FILE);
    return {
      cwd: this.companionFolder,
      signal,
      children,
      stateFolder,
      env: {
        ...env,
        // Each renewal of a claim is an update, and would leave another copy of the journal.
        PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS: "true",
        PULUMI_BACKEND_URL: backendOf(env, this.project)?.replace(/^file:\/\/(?![/~])([^?]*)/, absolute),
        PULUMI_CONFIG_PASSPHRASE_FILE: passphraseFile,
      },
    };
  }

  async export(): Promise<Checkpoint> {
    try {
      return await this.read(this.workspace, this.name);
    } catch (error) {
      throw isMissing(error) ? await this.missing() : error;
    }
  }

  exportCompanion(): Promise<Checkpoint> {
    return this.read(this.companion, this.companionName);
  }

  /** Creates the stack only if it is plainly the project's first: else a wrong name or backend would deploy everything twice. */
  async ensure(): Promise<Checkpoint> {
    try {
      return await this.read(this.workspace, this.name);
    } catch (error) {
      if (!isMissing(error)) throw error;
      // Another run may be creating it at this moment, so only a second read tells that it is missing.
      if (Object.keys(this.encryption).length === 0 && (await this.siblings()).length === 0)
        await pulumi(this.workspace, ["stack", "init", "--stack", this.name]).catch(unlessItExists);
      return this.export();
    }
  }

  async createCompanion(): Promise<void> {
    const { secretsprovider } = this.encryption;
    const workspace = this.companion;
    this.copyEncryption();
    await pulumi(workspace, [
      "stack",
      "init",
      "--stack",
      this.companionName,
      "--no-select",
      ...(secretsprovider ? ["--secrets-provider", String(secretsprovider)] : []),
    ]).catch(unlessItExists);
  }

  /** Kills the Pulumi processes that work on this stack, and fails any later one, with this error. */
  abandon(reason: Error): void {
    this.abandoned.abort(reason);
  }

  close(): void {
    this.workspace.children.close();
    if (this.companionFolder) rmSync(this.companionFolder, { recursive: true, force: true });
    this.companionFolder = undefined;
  }

  /** Whether the stack's settings name ESC environments. */
  get hasEnvironment(): boolean {
    return existsSync(this.configFile) && readYaml(this.configFile).environment !== undefined;
  }

  private async read(workspace: Workspace, name: string): Promise<Checkpoint> {
    // Pulumi Cloud keeps a log of who has decrypted a stack, so there that is left to the CLI.
    const salt = this.isHosted ? "" : attempt(() => String(this.encryption.encryptionsalt ?? ""));
    // The key is derived while the CLI starts.
    if (salt) void this.passphrase.keyFor(salt);
    const checkpoint = await exportStack(workspace, name, salt ? this.passphrase : undefined);
    this.answeredAt = Date.now();
    return checkpoint;
  }

  private get encryption(): Record<string, unknown> {
    const settings = existsSync(this.configFile) ? readYaml(this.configFile) : {};
    return Object.fromEntries(
      Object.entries(settings).filter(([key]) => ["secretsprovider", "encryptedkey", "encryptionsalt"].includes(key)),
    );
  }

  private copyEncryption(): void {
    writeFileSync(
      path.join(this.companionFolder ?? "", `Pulumi.${path.posix.basename(this.companionName)}.yaml`),
      JSON.stringify(this.encryption),
    );
  }

  private async siblings(): Promise<string[]> {
    const stacks: { name: string }[] = JSON.parse(await pulumi(this.workspace, ["stack", "ls", "--json"]));
    return stacks.map(({ name }) => name).filter((name) => !name.endsWith(suffix));
  }

  private async missing(): Promise<ChangeoverError> {
    const others = await this.siblings();
    return new ChangeoverError(
      `The project ${this.project.name} has no stack "${this.name}" in this backend${others.length > 0 ? `, only ${others.join(", ")}` : ""}.`,
      {
        code: "not-found",
        fix: `Check the name and \`pulumi whoami -v\`. To make a new stack: pulumi stack init ${this.name}`,
      },
    );
  }
}

/** Without -Q, Pulumi leaves out the organization, and the name then means the user's own stack. */
async function selected(workspace: Workspace, inFull: boolean): Promise<string> {
  try {
    return (await pulumi(workspace, ["stack", "--show-name", ...(inFull ? ["-Q"] : [])])).trim();
  } catch (error) {
    if (!(error instanceof PulumiError && /no stack selected|no stack named|stack select/.test(error.stderr)))
      throw error;
    throw new ChangeoverError("No stack is selected.", {
      code: "not-found",
      fix: "Name one, as in `--stack dev`, or run `pulumi stack select`.",
    });
  }
}
