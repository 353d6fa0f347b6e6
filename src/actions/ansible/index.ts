import { writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type * as pulumi from "@pulumi/pulumi";
import { ChangeoverError } from "../../core/errors";
import type { Action, ActionContext, Inputs } from "../../steps/action";
import { type Entry, entriesOf, type Files } from "../../steps/files";
import { anything, bare, fields, filled, listOf, mapOf, matching, optional, source, text } from "../arguments";
import { builtIn, withSignal } from "../built-in";
import { run } from "../process";
import { failure, variableName } from "../script";
import { type Connection, connection, nameOf, type SudoOption, sudo } from "../ssh/connection";
import { Link } from "../ssh/link";
import { remotely } from "../ssh/remote";
import { Tail } from "../tail";
import { privateFolder } from "../watchdog";
import { type PlaybookResult, Transcript } from "./transcript";
import { copy, literalYaml } from "./workspace";

export type { PlaybookResult };

export interface PlaybookOptions extends SudoOption {
  /** The playbook's path inside the folder. Defaults to site.yml or playbook.yml, or the only YAML file at its top. */
  playbook?: string;
  /** Extra variables: JSON data, in which text is never taken for a template. They go in a private file. */
  vars?: Record<string, unknown>;
  /** The same, for credentials: they are masked in logs. */
  secretVars?: Record<string, string>;
  /** The inventory groups that the server is in, besides `all`. */
  groups?: readonly string[];
  /** Runs only the tasks with these tags. */
  tags?: readonly string[];
}

interface Args {
  connection: Connection;
  files: Files;
  options?: PlaybookOptions;
}

const play = builtIn<Args, PlaybookResult>("ansible.playbook", {
  rules: {
    connection,
    files: source,
    options: optional(
      fields(
        {},
        {
          playbook: filled,
          vars: mapOf(variableName, anything),
          secretVars: mapOf(variableName, text),
          groups: listOf(matching("a group's name", /^\w[\w.-]*$/)),
          tags: listOf(matching("one tag", /^[^,\0]+$/)),
          sudo,
        },
      ),
    ),
  },
  fingerprint: ({ connection, files, options }) => ({
    host: connection.host,
    files,
    playbook: options?.playbook,
    vars: options?.vars,
    groups: options?.groups,
    tags: options?.tags,
    sudo: options?.sudo,
  }),
  writes: ({ options }) => options?.secretVars,
  async run(args, context) {
    for (const secret of Object.values(args.options?.secretVars ?? {}).filter(Boolean)) {
      // Ansible prints results as JSON.
      for (const form of [secret, JSON.stringify(secret).slice(1, -1)]) context.mask(form);
    }
    const entries = entriesOf(args.files);
    const playbook = choose(args, entries);
    // Waits for the boot, and names a wrong key or address more plainly than Ansible would.
    await remotely(args.connection, { what: "The login", code: ":" }, context);
    const link = await Link.to(args.connection, context);
    const folder = privateFolder();
    const over = new AbortController();
    const keeping = keepOpen(link, args.connection, withSignal(context, over.signal));
    try {
      copy(entries, join(folder.path, "files"));
      return await execute(args, playbook, link, folder.path, context);
    } finally {
      over.abort();
      await keeping;
      folder.remove();
    }
  },
});

function choose({ files, options }: Args, entries: Entry[]): string {
  const names = entries.filter((entry) => entry.type !== "folder").map((entry) => entry.name);
  const top = files.type === "file" ? names : names.filter((name) => /^[^/]+\.ya?ml$/.test(name));
  const given = options?.playbook && posix.normalize(options.playbook.replaceAll("\\", "/")).normalize("NFC");
  const usual = top.length === 1 ? top : ["site.yml", "site.yaml", "playbook.yml", "playbook.yaml"];
  const playbook = (given ? [given] : usual).find((name) => names.includes(name));
  if (playbook) return playbook;
  throw new ChangeoverError(`${files.path} has no playbook named ${given || "site.yml or playbook.yml"}.`, {
    fix: `Set the playbook option to a path inside it${top.length > 0 ? `, such as ${top.slice(0, 5).join(" or ")}` : ""}.`,
  });
}

/** Logs in again when a task reboots the server or resets the connection. Ansible reports it if that fails. */
async function keepOpen(link: Link, { connectTimeout }: Connection, context: ActionContext): Promise<void> {
  while (!context.signal.aborted) {
    if (!link.isOpen) await link.open(context, connectTimeout ?? undefined).catch(() => pause(3000, context));
    await pause(50, context);
  }
}

function pause(milliseconds: number, { signal }: ActionContext): Promise<void> {
  return sleep(milliseconds, undefined, { signal }).catch(() => {});
}

async function execute(
  { connection, options }: Args,
  playbook: string,
  link: Link,
  folder: string,
  context: ActionContext,
): Promise<PlaybookResult> {
  const host = bare(connection.host);
  const settings = {
    ansible_connection: "ssh",
    ansible_port: connection.port,
    ansible_user: link.way.user,
    // With ControlPersist named, `meta: reset_connection` ends the shared connection.
    ansible_ssh_args: [...link.clientOptions, "-o", "ControlPersist=1"].join(" "),
    ansible_ssh_pipelining: true,
    ansible_ssh_retries: 3,
  };
  const server = Object.fromEntries(Object.entries(settings).filter(([, value]) => value != null));
  const groups = Object.fromEntries((options?.groups ?? []).map((group) => [group, { hosts: { [host]: null } }]));
  const [inventory, variables] = [join(folder, "inventory.yml"), join(folder, "variables.yml")];
  writeFileSync(inventory, JSON.stringify({ ...groups, all: { hosts: { [host]: server } } }));
  writeFileSync(variables, literalYaml({ ...options?.vars, ...options?.secretVars }), { mode: 0o600 });
  const transcript = new Transcript(host, (task) => context.progress(task));
  const output = { stdout: new Tail(), stderr: new Tail() };
  const status = await run(
    {
      argv: [
        ...["ansible-playbook", "--inventory", inventory, "--extra-vars", `@${variables}`],
        ...(options?.sudo ? ["--become", `--become-user=${options.sudo === true ? "root" : options.sudo}`] : []),
        ...(options?.tags?.length ? [`--tags=${options.tags.join(",")}`] : []),
        `./${playbook}`,
      ],
      cwd: join(folder, "files"),
      env: {
        ...readableOutput,
        ANSIBLE_LOCAL_TEMP: join(folder, "temporary"),
        // Ansible refuses to start in any locale but a UTF-8 one.
        LC_ALL: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
      },
      install: "Install Ansible, such as Debian's ansible-core.",
      stdout(chunk: Buffer): void {
        transcript.add(chunk);
        output.stdout.add(chunk);
        context.log(chunk);
      },
      stderr(chunk: Buffer): void {
        output.stderr.add(chunk);
        context.log(chunk);
      },
    },
    context.signal,
  );
  if (status !== 0) {
    const fatal = /^(?:ERROR!|\[ERROR\]:) (.*)/m.exec(output.stderr.text)?.[1];
    const failed = transcript.failure;
    if (failed) throw new Error(`The task "${failed.task}" failed on ${nameOf(connection)}: ${failed.message}`);
    if (fatal) throw new Error(`Ansible could not run ${playbook}: ${fatal.replaceAll(`${folder}/files/`, "")}`);
    throw failure("ansible-playbook", "this machine", status, output);
  }
  if (transcript.recap) return transcript.recap;
  throw new ChangeoverError(`${playbook} ran no task on ${nameOf(connection)}.`, {
    fix: 'Write "hosts: all" in the play, or name its group in the groups option.',
  });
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

/** Provisioning with Ansible, which must be installed on this machine. */
export const ansible = {
  /** Runs a playbook on one server. `files` holds the playbook with its roles, so a change to either rebuilds. */
  playbook(
    connection: Inputs<Connection>,
    files: pulumi.Input<Files>,
    options?: Inputs<PlaybookOptions>,
  ): Action<PlaybookResult> {
    return play({ connection, files, options });
  },
};
