import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import type { ActionContext } from "../../steps/action";
import { quote } from "../../system/shell";
import { bare } from "../arguments";
import { type Running, start } from "../process";
import { Tail } from "../tail";
import { type Connection, nameOf } from "./connection";
import { installOpenSsh, keyFile } from "./keys";
import { penalties } from "./penalties";

/** One way to log in. */
export interface Route {
  connection: Connection;
  /** The control socket of the jump host. */
  through: string | undefined;
}

export interface Login extends Route {
  /** A private folder, and the control socket to make in it. */
  folder: string;
  socket: string;
  /** The known_hosts lines that the server must match, if there are any. */
  expected: string | undefined;
  /** The connection's connectTimeout, in milliseconds. */
  limit: number;
}

/** What lets an ssh log in. Its files are needed until it has. */
export interface Credentials {
  arguments: string[];
  env: Record<string, string>;
  knownHosts: string;
  remove(): void;
}

/**
 * A failed login. Waiting may mend one that is "unreachable", and for a short time one that is "refused".
 * A "stranger" has another host key than the expected one.
 */
export class LoginError extends Error {
  constructor(
    readonly reason: "unreachable" | "refused" | "stranger" | "final",
    message: string,
    /** What sshd holds against this machine for it, in milliseconds. */
    readonly penalty = 0,
  ) {
    super(message);
  }
}

/** Arguments for every ssh that is started. They override what in a user's config would break a batch session. */
export function commonArguments({ configFile, port, user }: Connection): string[] {
  return [
    ...(configFile ? ["-F", configFile] : []),
    ...(port ? ["-p", String(port)] : []),
    ...(user ? ["-l", user] : []),
    ...options("BatchMode=yes", "RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "ForwardX11=no"),
    ...options("ControlPersist=no", "PermitLocalCommand=no"),
  ];
}

export function options(...settings: string[]): string[] {
  return settings.flatMap((setting) => ["-o", setting]);
}

/** Writes what the route needs into a private folder. */
export async function credentialsFor(
  { connection, through }: Route,
  expected: string | undefined,
  folder: string,
  signal: AbortSignal,
): Promise<Credentials> {
  const knownHosts = join(folder, "known_hosts");
  fs.writeFileSync(knownHosts, expected ?? "");
  const certificate = join(folder, "certificate");
  if (connection.certificate) fs.writeFileSync(certificate, `${connection.certificate.trim()}\n`, { mode: 0o600 });
  const key = connection.privateKey ? await keyFile(connection, folder, signal) : undefined;
  const proxy = `ssh -F none -S ${through} -o ProxyCommand=false -W ${quote("[%h]:%p")} jump`;
  return {
    arguments: [
      ...options("ServerAliveInterval=15", "ServerAliveCountMax=4"),
      ...options(`StrictHostKeyChecking=${expected ? "yes" : "accept-new"}`, `UserKnownHostsFile=${knownHosts}`),
      ...options("GlobalKnownHostsFile=/dev/null", "UpdateHostKeys=no", "CheckHostIP=no", "VerifyHostKeyDNS=no"),
      ...options("NoHostAuthenticationForLocalhost=no", "AddKeysToAgent=no"),
      ...(key ? options(`IdentityFile=${key.path}`, "IdentitiesOnly=yes") : []),
      ...(connection.agent ? options("IdentityAgent=SSH_AUTH_SOCK") : []),
      ...(connection.certificate ? options(`CertificateFile=${certificate}`) : []),
      ...(through ? options(`ProxyCommand=${proxy}`) : []),
    ],
    // ssh hands a ProxyCommand to $SHELL.
    env: { SHELL: "/bin/sh", ...(connection.agent && { SSH_AUTH_SOCK: connection.agent }) },
    knownHosts,
    remove: () => key?.remove(),
  };
}

/** Tries once to start an ssh that stays logged in and serves a control socket. `seen` is its known_hosts file. */
export async function logIn(login: Login, context: ActionContext): Promise<{ master: Running; seen: string }> {
  const { connection, socket } = login;
  fs.rmSync(socket, { force: true });
  const seconds = Math.max(3, Math.min(15, Math.ceil(login.limit / 1000)));
  const credentials = await credentialsFor(login, login.expected, login.folder, context.signal);
  const errors = new Tail();
  let master: Running | undefined;
  try {
    master = await start({
      argv: [
        ...["ssh", "-N", "-S", socket, ...commonArguments(connection)],
        ...options("ControlMaster=yes", "LogLevel=INFO", `ConnectTimeout=${seconds}`),
        ...[...credentials.arguments, "--", bare(connection.host)],
      ],
      env: credentials.env,
      install: installOpenSsh,
      stderr: (chunk) => errors.add(chunk),
    });
    let ended = false;
    void master.ended.then(() => {
      ended = true;
    });
    // ConnectTimeout ends with the key exchange; an agent or a server may still stall the login after it.
    const patience = seconds * 1000 + 30_000;
    for (const began = Date.now(); !fs.existsSync(socket); await sleep(5)) {
      context.signal.throwIfAborted();
      if (ended) throw diagnose(connection, errors);
      if (Date.now() - began > patience) {
        throw new LoginError("unreachable", `the login did not finish in ${formatDuration(patience)}`);
      }
    }
    return { master, seen: fs.readFileSync(credentials.knownHosts, "utf8") };
  } catch (error) {
    await master?.stop();
    throw error;
  } finally {
    credentials.remove();
  }
}

function diagnose(connection: Connection, errors: Tail): Error {
  const name = nameOf(connection);
  const said = errors.text.replace(/^Warning: Permanently added.*\s*/m, "");
  const last = errors
    .lines(1)
    .replace(/^ssh: /, "")
    .replace(/\.$/, "");
  if (/Bad configuration option|Can't open user config|bad configuration options|Bad owner or permissions/.test(said)) {
    return new ChangeoverError(`ssh cannot use its configuration: ${errors.lines(2)}`, {
      fix: 'Correct that file, or set the connection\'s configFile to "none".',
    });
  }
  if (/Host key verification failed/.test(said)) {
    if (/UNKNOWN port 65535|kex_exchange_identification/.test(said)) {
      return new LoginError(
        "final",
        `ssh does not trust the jump host that its config names for ${name}. Log in to it once by hand, or give it as the connection's jump.`,
      );
    }
    return new LoginError(
      "stranger",
      connection.hostKey
        ? `The host key of ${name} is not the connection's hostKey. Check the address and the key.`
        : `The host key of ${name} is not the one that it had when this stack first connected. Another machine may have the address now. If you know that the change is right, give the new key as the connection's hostKey, or replace the unit whose server it is.`,
      penalties.leftEarly,
    );
  }
  if (/Permission denied \(|Too many authentication failures/.test(said)) {
    const offered = connection.privateKey ? "the connection's privateKey" : "every key from the SSH agent and ~/.ssh";
    const user = connection.user ?? /^(\S+)@\S+: Permission denied/m.exec(said)?.[1] ?? "this user";
    return new LoginError(
      "refused",
      `${name} refused ${offered} for the user ${user}. Check the user, and that the server was created with the matching public key.`,
      penalties.refused,
    );
  }
  if (/Unable to negotiate/.test(said)) return new LoginError("final", `ssh cannot talk to ${name}: ${last}.`);
  // pam_nologin turns away every user but root until the server has booted.
  if (/System is booting up/.test(said)) return new LoginError("unreachable", "it is still booting", penalties.refused);
  const forwarding = /open failed: .*|Stdio forwarding request failed/.test(said);
  return new LoginError("unreachable", forwarding ? "the jump host could not connect to it" : last || "ssh ended");
}
