import { randomBytes } from "node:crypto";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { parseDuration } from "../../core/duration";
import type { ActionContext } from "../../steps/action";
import { withSignal } from "../built-in";
import { run } from "../process";
import { failure, quote } from "../script";
import { Tail } from "../tail";
import { type Connection, nameOf, type SudoOption } from "./connection";
import { Frame } from "./frame";
import { installOpenSsh } from "./keys";
import { Link } from "./link";

export interface Program extends SudoOption {
  /** What errors call it: "The script". */
  what: string;
  /** POSIX shell code. */
  code: string;
  /** Writes the code's input. Without it, the code is stopped if the step ends first. */
  feed?(input: Writable): Promise<unknown>;
  /** Keeps its output out of the log. */
  quiet?: boolean;
}

/** The session ended with no exit status. `started` is false if the program never began. */
export class Disconnected extends Error {
  constructor(
    readonly started: boolean,
    message: string,
  ) {
    super(message);
  }
}

/** The connection has as many sessions as the server's MaxSessions allows. */
class Crowded extends Error {}

// All that the login shell sees, and any kind can parse it. It reads one line of code, and leaves the rest as input.
const loader = 'IFS= read -r code && eval "$(printf %b "$code")"';

/** Runs a program on a server that is up and has finished booting, and returns its output. */
export async function remotely(connection: Connection, program: Program, context: ActionContext): Promise<Tail> {
  for (let tries = 0; ; ) {
    try {
      return await execute(await ready(connection, context), connection, program, context);
    } catch (error) {
      if (error instanceof Crowded) {
        context.progress(`waiting for ${nameOf(connection)} to allow another session`);
        await sleep(100, undefined, { signal: context.signal });
        continue;
      }
      // A kept connection may have died unnoticed. Nothing ran, so it is safe to try a new one.
      if (!(error instanceof Disconnected) || error.started || ++tries === 3) throw error;
      await (await Link.to(connection, context)).drop();
    }
  }
}

/** The open connection to a server that has finished booting. */
async function ready(connection: Connection, context: ActionContext): Promise<Link> {
  const link = await Link.to(connection, context);
  await link.open(context, connection.connectTimeout ?? undefined);
  if (link.booted || connection.cloudInit === false) return link;
  const limit = connection.cloudInit ?? "10m";
  const deadline = AbortSignal.timeout(parseDuration(limit, "cloudInit"));
  const code = `command -v cloud-init >/dev/null || exit 0
    cloud-init status --wait >/dev/null 2>&1 || echo "cloud-init reported a problem: see /var/log/cloud-init-output.log."`;
  let noticed = false;
  const notice = setTimeout(() => {
    noticed = true;
    context.progress(`waiting for cloud-init on ${nameOf(connection)}`);
  }, 1000);
  try {
    const signal = AbortSignal.any([context.signal, deadline]);
    await execute(link, connection, { what: "The wait for cloud-init", code }, withSignal(context, signal));
  } catch (error) {
    // cloud-init may restart sshd or the whole server.
    if (error instanceof Disconnected) throw new Disconnected(false, error.message);
    if (!deadline.aborted && !context.signal.aborted) throw error;
    throw new Error(
      `cloud-init on ${nameOf(connection)} had not finished ${deadline.aborted ? `after ${limit}` : "when the step ended"}. See /var/log/cloud-init-output.log there, or set the connection's cloudInit to a longer time or to false.`,
    );
  } finally {
    clearTimeout(notice);
  }
  if (noticed) context.progress("cloud-init has finished");
  link.booted = true;
  return link;
}

async function execute(link: Link, connection: Connection, program: Program, context: ActionContext): Promise<Tail> {
  const { signal } = context;
  const id = randomBytes(12).toString("hex");
  const login = new Tail();
  const output = { stdout: new Tail(), stderr: new Tail() };
  const frame = (tail: Tail): Frame =>
    new Frame(
      Buffer.from(`\x1e${id}`),
      (chunk) => login.add(chunk),
      (chunk) => {
        tail.add(chunk);
        if (!program.quiet) context.log(chunk);
      },
    );
  const [stdout, stderr] = [frame(output.stdout), frame(output.stderr)];
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => {
    finish = resolve;
  });
  const into = (stream: Frame) => (chunk: Buffer) => {
    stream.add(chunk);
    if (stdout.status !== undefined && stderr.status !== undefined) finish();
  };
  const command = { argv: link.argv(`sh -c '${loader}'`), install: installOpenSsh };
  const exit = await run(
    { ...command, stdout: into(stdout), stderr: into(stderr) },
    signal,
    async ({ child, ended }) => {
      child.stdin.write(elevate(program.sudo) + line(framed(program, id)));
      if (program.feed) {
        await program.feed(child.stdin);
        child.stdin.end();
      }
      await Promise.race([finished, ended]);
      // ssh would wait for every daemon that the program started to close its output.
      await Promise.race([ended, sleep(300, undefined, { ref: false })]);
      child.kill();
    },
  );
  const name = nameOf(connection);
  if (stdout.status === 0) return output.stdout;
  if (stdout.status !== undefined) throw failure(program.what, name, stdout.status, output);
  if (stdout.started) {
    throw new Disconnected(
      true,
      `${program.what} on ${name} lost its connection, or was killed, before it ended. To restart a server, use ssh.reboot.`,
    );
  }
  if (login.text.includes("Session open refused by peer")) throw new Crowded(`${name} allows no more sessions.`);
  if (exit === 255) throw new Disconnected(false, `${name} closed the connection at once. ${login.lines()}`);
  const fix = program.sudo ? "sudo must be installed, and must need no password" : "The user needs a working shell";
  throw new Error(`${program.what} could not start on ${name}. ${fix}.\n${login.lines()}`);
}

function framed({ code, feed }: Program, id: string): string {
  const mark = (rest: string): string => `printf '\\036%s${rest}' ${id} $status`;
  // The input stays open for as long as the step waits, so its end means that nobody does.
  const watch = "exec 9<&0 </dev/null; { read -r _ <&9; kill -s TERM 0; } >/dev/null 2>&1 & watcher=$!; exec 9<&-";
  return [
    `status=; ${mark("")}; ${mark("")} >&2`,
    feed ? "" : watch,
    `(\n${code}\n)`,
    "status=$?",
    feed ? "" : "kill $watcher",
    `${mark("%s\\n")}; ${mark("%s\\n")} >&2`,
  ].join("\n");
}

function elevate(sudo: SudoOption["sudo"]): string {
  if (!sudo) return "";
  const user = quote(sudo === true ? "root" : sudo);
  return line(`[ "$(id -un)" = ${user} ] || exec sudo -n -H -u ${user} -- sh -c '${loader}'\n${loader}`);
}

/** Code as one line of ASCII for the loader. */
function line(code: string): string {
  const bytes = Buffer.from(code).toString("latin1");
  return `${bytes.replace(/[^ -[\]-~]/g, (byte) => `\\0${byte.charCodeAt(0).toString(8).padStart(3, "0")}`)}\n`;
}

/** A path as one word that no command takes for an option. "~/" and relative paths start at the login's home. */
export function remotePath(path: string): string {
  return quote(path.startsWith("/") ? path : `./${path.replace(/^~(\/|$)/, "")}`);
}
