// One run of ansible-playbook, on a private copy of the files.
import { existsSync, statSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { ChangeoverError } from "../../core/errors";
import type { Entry } from "../../steps/files";
import { bare } from "../arguments";
import { type Command, run, type Status } from "../process";
import { failure } from "../script";
import { nameOf, type SudoOption } from "../ssh/connection";
import type { Server } from "../ssh/server";
import { excerpt, Tail } from "../tail";
import {
  choosesConnection,
  defaultsIn,
  evidentInventory,
  type Inventory,
  inventoryOf,
  type Listing,
  namedInventory,
} from "./inventory";
import { SshPrograms } from "./ssh-programs";
import { type PlaybookResult, Transcript } from "./transcript";
import { cleanText, copy, literalYaml } from "./workspace";

export interface PlaybookOptions extends SudoOption {
  /** The playbook's path inside the folder. Defaults to site.yml or playbook.yml, or the only YAML file at its top. */
  playbook?: string;
  /** Extra variables: JSON data, in which text is never taken for a template. They go in a private file. */
  vars?: Record<string, unknown>;
  /** The same, for credentials: they are masked in logs. */
  secretVars?: Record<string, string>;
  /** The inventory in the folder whose variables apply. Defaults to the one that ansible.cfg names, or the only one. */
  inventory?: string;
  /** The inventory groups that the server is in, besides `all`. */
  groups?: readonly string[];
  /** Runs only the tasks with these tags. */
  tags?: readonly string[];
}

// The transcript is read in this form, whatever ansible.cfg prefers.
const readableOutput = {
  ANSIBLE_STDOUT_CALLBACK: "default",
  ANSIBLE_CALLBACK_RESULT_FORMAT: "json",
  ANSIBLE_CALLBACK_FORMAT_PRETTY: "False",
  ANSIBLE_DISPLAY_FAILED_STDERR: "False",
  ANSIBLE_FORCE_COLOR: "False",
  ANSIBLE_NOCOLOR: "True",
  ANSIBLE_NOCOWS: "True",
  PYTHONUNBUFFERED: "1",
};

export class Play {
  private readonly root: string;

  constructor(
    private readonly server: Server,
    private readonly folder: string,
    private readonly entries: Entry[],
    private readonly playbook: string,
    private readonly options: PlaybookOptions,
  ) {
    this.root = join(folder, "files");
  }

  async run(): Promise<PlaybookResult> {
    const { server, folder, options } = this;
    copy(this.entries, this.root);
    const variableFiles = this.entries.filter(
      ({ name, type }) => type === "file" && /(^|\/)(group|host)_vars\//.test(name),
    );
    for (const name of [this.playbook, ...variableFiles.map((entry) => entry.name)]) cleanText(join(this.root, name));
    const defaults = defaultsIn(this.root);
    const inventories = await this.writeInventory(this.findInventory(defaults.get("inventory")));
    const variables = join(folder, "variables.yml");
    writeFileSync(variables, literalYaml({ ...options.vars, ...options.secretVars }), { mode: 0o600 });
    // Waits for the boot, and names a wrong key or address more plainly than Ansible would.
    await server.run({ what: "The login", code: ":" });
    const { user } = server.link.route.connection;
    const configured = defaults.get("remote_user");
    if (user && configured && configured !== user)
      this.warn(`ansible.cfg has remote_user = ${configured}, but the connection's user, ${user}, comes first.`);
    const flags = [
      ...inventories.map((path) => `--inventory=${path}`),
      ...["--connection=ssh", `--extra-vars=@${variables}`, ...(user ? [`--user=${user}`] : [])],
      ...(options.sudo ? ["--become", `--become-user=${options.sudo === true ? "root" : options.sudo}`] : []),
      ...(options.tags?.length ? [`--tags=${options.tags.join(",")}`] : []),
    ];
    const programs = await SshPrograms.install(server, folder);
    return this.execute(flags, programs).finally(() => programs.close());
  }

  private findInventory(configured: string | undefined): Inventory {
    const { inventory } = this.options;
    const given = inventory
      ? [inventory.replaceAll("\\", "/")]
      : (configured?.split(",").filter((path) => path.trim()) ?? []);
    const paths = given.map((path) => posix.normalize(path.trim()).replace(/\/$/, "").normalize("NFC"));
    const isCopied = (path: string): boolean => !/^(\/|~|\.\.(\/|$))/.test(path) && existsSync(join(this.root, path));
    for (const path of paths.filter((each) => !isCopied(each))) {
      if (!inventory)
        this.warn(
          `ansible.cfg names the inventory ${path}, which is not among the files, so its variables do not apply.`,
        );
      else
        throw new ChangeoverError(`The playbook's folder has no inventory ${path}.`, { fix: "Give a path inside it." });
    }
    return paths.length > 0
      ? namedInventory(paths.filter(isCopied), this.root)
      : evidentInventory(this.entries, this.playbook);
  }

  /** Returns the files, which are where the folder's own inventory is, so that Ansible finds the variables beside that. */
  private async writeInventory(inventory: Inventory): Promise<string[]> {
    const { connection } = this.server;
    const host = bare(connection.host);
    const listing = await this.list(inventory);
    const settings = {
      ansible_host: host,
      ansible_port: connection.port ?? undefined,
      ansible_connection: choosesConnection(this.entries, this.root, listing) ? "ssh" : undefined,
      ansible_ssh_pipelining: true,
      // Enough for a host key that has just changed, and too few for sshd's penalties.
      ansible_ssh_retries: 2,
    };
    const text = inventoryOf(host, JSON.parse(JSON.stringify(settings)), this.options.groups ?? [], listing);
    const folders =
      inventory.folders.length > 0 ? inventory.folders.map((each) => join(this.root, each)) : [this.folder];
    const paths = folders.map((folder) => join(folder, ".changeover-inventory.yml"));
    for (const path of paths) writeFileSync(path, text, { mode: 0o600 });
    return paths;
  }

  private async list({ sources, isNamed }: Inventory): Promise<Listing> {
    if (sources.length === 0) return {};
    for (const path of sources.map((each) => join(this.root, each))) if (statSync(path).isFile()) cleanText(path);
    const chunks: Buffer[] = [];
    const errors = new Tail();
    const status = await this.start({
      argv: ["ansible-inventory", "--list", "--export", ...sources.map((path) => `--inventory=./${path}`)],
      // The play itself reads group_vars, so no vault is opened here.
      env: { ANSIBLE_VARS_ENABLED: "", ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED: "True" },
      stdout: (chunk) => void chunks.push(chunk),
      stderr: (chunk) => errors.add(chunk),
    });
    if (status === 0) return JSON.parse(Buffer.concat(chunks).toString());
    const problem = `Ansible cannot read the inventory ${sources.join(", ")}`;
    const said = excerpt(errors.text.replaceAll(`${this.root}/`, "").replace(/\s+/g, " "), 900);
    if (isNamed)
      throw new ChangeoverError(`${problem}: ${said}`, { fix: "Correct it, or name another in the inventory option." });
    this.warn(`${problem}, so its variables do not apply.`);
    return {};
  }

  private async execute(flags: string[], programs: SshPrograms): Promise<PlaybookResult> {
    const { playbook } = this;
    const { connection, context } = this.server;
    const transcript = new Transcript(bare(connection.host), (task) => {
      context.progress(task);
      programs.followHostKeys();
    });
    const output = { stdout: new Tail(), stderr: new Tail() };
    const status = await this.start({
      argv: ["ansible-playbook", ...flags, `./${playbook}`],
      env: { PATH: programs.path },
      stdout(chunk: Buffer): void {
        transcript.add(chunk);
        output.stdout.add(chunk);
        context.log(chunk);
      },
      stderr(chunk: Buffer): void {
        output.stderr.add(chunk);
        context.log(chunk);
      },
    });
    if (status !== 0) {
      const fatal = /^(?:ERROR!|\[ERROR\]:) (.*)/m.exec(output.stderr.text)?.[1];
      const failed = transcript.failure;
      if (failed) throw new Error(`The task "${failed.task}" failed on ${nameOf(connection)}: ${failed.message}`);
      if (fatal) throw new Error(`Ansible could not run ${playbook}: ${fatal.replaceAll(`${this.root}/`, "")}`);
      throw failure("ansible-playbook", "this machine", status, output);
    }
    const skipped = skippedIn(transcript, output.stderr.text);
    if (!transcript.recap) {
      throw new ChangeoverError(`${playbook} ran no task on ${nameOf(connection)}. ${skipped}`.trim(), {
        fix: 'Write "hosts: all" in the play, or name its group in the groups option.',
      });
    }
    if (skipped) this.warn(`${skipped} If it is for this server, name its group in the groups option.`);
    return transcript.recap;
  }

  private start(command: Command): Promise<Status> {
    const env = {
      ...readableOutput,
      ANSIBLE_LOCAL_TEMP: join(this.folder, "temporary"),
      // Ansible refuses to start in any locale but a UTF-8 one.
      LC_ALL: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
      ...command.env,
    };
    const install = "Install Ansible, such as Debian's ansible-core.";
    return run({ ...command, cwd: this.root, env, install }, this.server.context.signal);
  }

  private warn(text: string): void {
    this.server.context.warn?.(text);
  }
}

function skippedIn({ skippedPlays }: Transcript, warnings: string): string {
  if (skippedPlays.length === 0) return "";
  const patterns = [...warnings.matchAll(/Could not match supplied host pattern,\s+ignoring:\s+(\S+)/g)];
  const groups = patterns.map(([, name]) => name ?? "").filter((name) => !skippedPlays.includes(name));
  const plays = skippedPlays.map((name) => `"${name}"`).join(", ");
  return `No host matched the play ${plays}${groups.length > 0 ? `: the server is not in ${groups.join(", ")}` : ""}.`;
}
