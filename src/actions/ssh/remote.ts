import { randomBytes } from "node:crypto";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../../core/deferred";
import type { BuiltInContext } from "../../steps/action";
import { quote } from "../../system/shell";
import { run } from "../process";
import { failure } from "../script";
import { Tail } from "../tail";
import { type Connection, nameOf, type SudoOption } from "./connection";
import { Frame } from "./frame";
import { installOpenSsh } from "./keys";
import type { Link } from "./link";
import { listHostKeys } from "./machine";

export interface Program extends SudoOption {
  /** What errors call it: "The script". */
  what: string;
  /** POSIX shell code. */
  code: string;
  /** Writes the code's input. Without it, the code is stopped if the step ends first. */
  feed?(input: Writable): Promise<unknown>;
  /** It starts no daemon and touches no host key, so the session need not provide for either. */
  isPlain?: boolean;
  /** Takes its standard output, in place of the log. While a promise that it returned is pending, no more is read. */
  read?(chunk: Buffer): Promise<unknown> | undefined;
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
export class Crowded extends Error {}

// All that the login shell sees, and any kind can parse it. It reads one line of code, and leaves the rest as input.
const loader = 'IFS= read -r code && eval "$(printf %b "$code")"';

/** Runs a program in one session of an open link, and returns its output. */
export async function execute(
  link: Link,
  connection: Connection,
  program: Program,
  context: BuiltInContext,
): Promise<Tail> {
  const { signal } = context;
  const id = randomBytes(12).toString("hex");
  const login = new Tail();
  const output = { stdout: new Tail(), stderr: new Tail() };
  let holdBack = (_taken: Promise<unknown> | undefined): void => {};
  const frame = (tail: Tail, read?: Program["read"]): Frame =>
    new Frame(
      Buffer.from(`\x1e${id}`),
      (chunk) => login.add(chunk),
      (chunk) => {
        if (read) return holdBack(read(chunk));
        tail.add(chunk);
        context.log(chunk);
      },
    );
  const [stdout, stderr] = [frame(output.stdout, program.read), frame(output.stderr)];
  const { promise: finished, resolve: finish } = deferred();
  const into = (stream: Frame) => (chunk: Buffer) => {
    stream.add(chunk);
    if (stdout.status !== undefined && stderr.status !== undefined) finish();
  };
  const command = { argv: link.argv(`sh -c '${loader}'`), install: installOpenSsh };
  const exit = await run(
    { ...command, stdout: into(stdout), stderr: into(stderr) },
    signal,
    async ({ child, ended }) => {
      holdBack = (taken) => {
        // Once ssh has ended, its pipes stay open only briefly, and all that they hold must be read.
        if (!taken || child.exitCode !== null) return;
        child.stdout.pause();
        void taken.finally(() => child.stdout.resume());
      };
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
  await link.machine.listed(connection, stdout.note, context);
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

// Output goes through this. When the session has closed it keeps reading, or a daemon's next write would kill the daemon.
const relay = "{ cat 2>/dev/null || cat >/dev/null; }";

function framed({ code, feed, isPlain }: Program, id: string): string {
  const mark = `printf '\\036%s' ${id}`;
  // The input stays open for as long as the step waits, so its end means that nobody does.
  const onHangUp = (command: string): string => (feed ? "" : `{ read -r _ <&9; ${command}; } >/dev/null 2>&1 &`);
  const body = [
    `${mark}; ${mark} >&2`,
    feed ? "" : "exec 9<&0 </dev/null",
    onHangUp("kill -s TERM 0"),
    `(\nexec 9<&-\n${code}\n)`,
    "status=$?",
    feed ? "" : "kill $!",
    // The session's shell would wait for a daemon's output, and take up one of sshd's MaxSessions meanwhile.
    onHangUp("kill -s PIPE $$"),
    isPlain ? "keys=" : `keys=$( (\n${listHostKeys}\n) </dev/null 2>/dev/null)`,
    `${mark}; printf '%s %s\\n' $status "$keys"; { ${mark}; echo $status; } >&2`,
  ];
  if (isPlain) return body.join("\n");
  return `{ {\n${body.join("\n")}\n} 2>&1 >&3 3>&- | ${relay} >&2 3>&-; } 3>&1 | ${relay}`;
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
