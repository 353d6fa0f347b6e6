import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import type { ActionContext } from "../../steps/action";
import { address, bare } from "../arguments";
import { type Running, start } from "../process";
import { quote } from "../script";
import { Tail } from "../tail";
import { type Connection, nameOf } from "./connection";
import { hostKeyLines, installOpenSsh, keyFile } from "./keys";

export interface Login {
  connection: Connection;
  /** A private folder, and the control socket to make in it. */
  folder: string;
  socket: string;
  /** The control socket of the jump host. */
  through: string | undefined;
  /** The name of the host's key in the generation's memory. */
  pin: string;
  /** Whether a key pinned earlier must match. */
  pinned: boolean;
  /** The connection's connectTimeout, in milliseconds. */
  limit: number;
}

/**
 * A failed login. Waiting may mend one that is "unreachable", and for a short time one that is "refused".
 * A "stranger" has another host key than the expected one.
 */
export class LoginError extends Error {
  constructor(
    readonly reason: "unreachable" | "refused" | "stranger" | "final",
    message: string,
  ) {
    super(message);
  }
}

export function pinName(connection: Connection): string {
  const route = connection.jump ? ` via ${address(connection.jump.host, connection.jump.port ?? 22)}` : "";
  return `ssh.hostKey ${address(connection.host, connection.port ?? 22)}${route}`;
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

/** Tries once to start an ssh that stays logged in and serves a control socket. Pins the host's key if it succeeds. */
export async function logIn(login: Login, context: ActionContext): Promise<Running> {
  const { connection, folder, socket } = login;
  const knownHosts = join(folder, "known_hosts");
  const expected = connection.hostKey ?? (login.pinned ? context.memory.get(login.pin) : undefined);
  fs.writeFileSync(knownHosts, expected ? hostKeyLines(expected, "hostKey") : "");
  fs.rmSync(socket, { force: true });
  const certificate = join(folder, "certificate");
  if (connection.certificate) fs.writeFileSync(certificate, `${connection.certificate.trim()}\n`, { mode: 0o600 });
  const seconds = Math.max(3, Math.min(15, Math.ceil(login.limit / 1000)));
  const key = connection.privateKey ? await keyFile(connection, folder, context.signal) : undefined;
  const proxy = `ssh -F none -S ${login.through} -o ProxyCommand=false -W ${quote("[%h]:%p")} jump`;
  const errors = new Tail();
  let master: Running | undefined;
  try {
    master = await start({
      argv: [
        ...["ssh", "-N", "-S", socket, ...commonArguments(connection)],
        ...options("ControlMaster=yes", "LogLevel=INFO", `ConnectTimeout=${seconds}`),
        ...options("ServerAliveInterval=15", "ServerAliveCountMax=4"),
        ...options(`StrictHostKeyChecking=${expected ? "yes" : "accept-new"}`, `UserKnownHostsFile=${knownHosts}`),
        ...options("GlobalKnownHostsFile=/dev/null", "UpdateHostKeys=no", "CheckHostIP=no", "VerifyHostKeyDNS=no"),
        ...options("NoHostAuthenticationForLocalhost=no", "AddKeysToAgent=no"),
        ...(key ? options(`IdentityFile=${key.path}`, "IdentitiesOnly=yes") : []),
        ...(connection.agent ? options("IdentityAgent=SSH_AUTH_SOCK") : []),
        ...(connection.certificate ? options(`CertificateFile=${certificate}`) : []),
        ...(login.through ? options(`ProxyCommand=${proxy}`) : []),
        ...["--", bare(connection.host)],
      ],
      // ssh hands a ProxyCommand to $SHELL.
      env: { SHELL: "/bin/sh", ...(connection.agent && { SSH_AUTH_SOCK: connection.agent }) },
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
    if (!expected && !context.memory.has(login.pin))
      context.memory.set(login.pin, hostKeyLines(fs.readFileSync(knownHosts, "utf8"), "The key"));
    return master;
  } catch (error) {
    await master?.stop();
    throw error;
  } finally {
    key?.remove();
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
        : `The host key of ${name} is not the one that it had when this generation first connected. Another machine may have the address now. If the server changed its own key, replace the unit.`,
    );
  }
  if (/Permission denied \(|Too many authentication failures/.test(said)) {
    const offered = connection.privateKey ? "the connection's privateKey" : "every key from the SSH agent and ~/.ssh";
    const user = connection.user ?? /^(\S+)@\S+: Permission denied/m.exec(said)?.[1] ?? "this user";
    return new LoginError(
      "refused",
      `${name} refused ${offered} for the user ${user}. Check the user, and that the server was created with the matching public key.`,
    );
  }
  if (/Unable to negotiate/.test(said)) return new LoginError("final", `ssh cannot talk to ${name}: ${last}.`);
  const forwarding = /open failed: .*|Stdio forwarding request failed/.test(said);
  return new LoginError("unreachable", forwarding ? "the jump host could not connect to it" : last || "ssh ended");
}
