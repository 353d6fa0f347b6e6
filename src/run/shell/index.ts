// `changeover ssh`: a shell or a command on the servers of a unit. It takes no lock, and writes nothing to the stack.
import type { Link } from "../../actions/ssh/link";
import { ChangeoverError, Interrupted, messageOf } from "../../core/errors";
import { addressOf } from "../../core/stack/server-address";
import { type Generation, stateOf } from "../../core/state";
import { quote } from "../../system/shell";
import { readBoth } from "../commands/inspect";
import type { Context } from "../context";
import type { PreviewOptions, StackOptions } from "../options";
import { Logins } from "./logins";
import { targetsOf } from "./targets";

export interface ShellOptions extends StackOptions, Pick<PreviewOptions, "configFile" | "signal"> {
  /** A line for the server's shell, or a program and its arguments. Without it, a login shell starts. */
  command?: string | string[] | undefined;
  /** Gives this process's terminal and standard input to the session. A command on a fleet never gets them. */
  attach?: boolean | undefined;
  /** Runs on all members of a fleet at the same time. By default they take turns. */
  allAtOnce?: boolean | undefined;
  /** Hears output as it comes, a line at a time. The result then has none. */
  onOutput?: ((output: { generation: string; stream: "stdout" | "stderr"; line: string }) => void) | undefined;
}

export interface ShellSession {
  /** Such as "web[a] 3". */
  generation: string;
  /** The command's own, or 255 if the server could not be reached. */
  exitCode: number;
  /** Why it could not. */
  error?: string | undefined;
  /** Nothing in these is masked. */
  stdout?: string | undefined;
  stderr?: string | undefined;
}

export interface ShellResult {
  /** The first of the sessions' that is not 0. */
  exitCode: number;
  sessions: ShellSession[];
}

/** As for ssh itself. */
const unreachable = 255;

function argvFor(link: Link, line: string | undefined, isAttached: boolean): string[] {
  const [, ...rest] = link.argv(line ?? "");
  const hasTerminal = isAttached && process.stdin.isTTY && process.stdout.isTTY;
  return [...(hasTerminal ? ["-t"] : []), ...(line === undefined ? rest.slice(0, -1) : rest)];
}

async function session(
  argv: string[],
  generation: string,
  { attach, onOutput, signal }: ShellOptions,
): Promise<ShellSession> {
  const { execa } = await import("execa");
  const common = { reject: false, ...(signal && { cancelSignal: signal }) };
  if (attach)
    return {
      generation,
      exitCode: (await execa("ssh", argv, { ...common, stdio: "inherit" })).exitCode ?? unreachable,
    };
  const child = execa("ssh", argv, { ...common, stdin: "ignore", buffer: !onOutput, stripFinalNewline: false });
  const relay = async (stream: "stdout" | "stderr"): Promise<void> => {
    for await (const line of child.iterable({ from: stream })) onOutput?.({ generation, stream, line });
  };
  const [{ exitCode = unreachable, stdout, stderr }] = await Promise.all([
    child,
    ...(onOutput ? [relay("stdout"), relay("stderr")] : []),
  ]);
  return { generation, exitCode, stdout, stderr };
}

export async function shell(context: Context, name: string, options: ShellOptions): Promise<ShellResult> {
  const { command, signal } = options;
  const line = Array.isArray(command) ? command.map(quote).join(" ") || undefined : command;
  if (line === undefined && !options.attach)
    throw new ChangeoverError("A login shell needs the terminal.", { fix: "Give a command to run." });
  const [stored, entries] = await readBoth(context);
  const { generations, isFleet } = targetsOf(stored.state, name, context.stack.name);
  if (line === undefined && generations.length > 1) {
    throw new ChangeoverError(`${name} has ${generations.length} members, and a shell can be on only one.`, {
      fix: `Name one, as in \`changeover ssh '${generations[0]?.slot}'\`.\nA command after -- runs on all of them.`,
    });
  }
  const attach = options.attach === true && !(isFleet && line !== undefined);
  const logins = new Logins(context, stored, entries, generations);
  const reach = async (generation: Generation): Promise<ShellSession> => {
    const { id } = generation;
    const link = await logins.open(generation).catch((error: Error) => error);
    if (signal?.aborted) throw new Interrupted();
    if (link instanceof Error) {
      if (!isFleet && ChangeoverError.is(link) && link.code !== "invalid-input") throw link;
      const fix = ChangeoverError.is(link) && link.fix ? ` ${link.fix}` : "";
      return { generation: id, exitCode: unreachable, error: context.redactor.redact(messageOf(link) + fix) };
    }
    const where = [stateOf(stored.state, generation), addressOf(stored, generation)].filter(Boolean).join(", ");
    if (line === undefined) context.emit({ type: "activity", text: `Logged in to ${id} (${where})` });
    return session(argvFor(link, line, attach), id, { ...options, attach }).finally(() => link.drop());
  };
  try {
    const sessions: ShellSession[] = [];
    if (options.allAtOnce) sessions.push(...(await Promise.all(generations.map(reach))));
    else for (const generation of generations) sessions.push(await reach(generation));
    return { exitCode: sessions.find(({ exitCode }) => exitCode !== 0)?.exitCode ?? 0, sessions };
  } finally {
    await logins.close();
  }
}
