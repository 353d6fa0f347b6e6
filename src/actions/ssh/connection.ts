import type { Duration } from "../../core/duration";
import {
  address,
  duration,
  fields,
  filled,
  flag,
  host,
  isRecord,
  known,
  matching,
  port,
  type Rule,
  text,
} from "../arguments";
import { hostKeyLines, readPrivateKey } from "./keys";

/** How to reach a server. What is left out comes from `~/.ssh/config` and the SSH agent, as for `ssh` itself. */
export interface Connection {
  /** An address, a name, or an alias from `~/.ssh/config`. */
  host: string;
  port?: number;
  user?: string;
  /** The text of a private key, not its path. With it, the agent's keys are not offered. */
  privateKey?: string;
  /** Unlocks `privateKey`. */
  passphrase?: string;
  /** The text of an OpenSSH certificate for the key. */
  certificate?: string;
  /** The path of an agent's socket, in place of `SSH_AUTH_SOCK`. */
  agent?: string;
  /** The server's public key, as "ssh-ed25519 AAAA…". Without it, the first key seen is pinned for the generation. */
  hostKey?: string;
  /** A host to go through. */
  jump?: Connection;
  /** Read in place of `~/.ssh/config`, or "none". */
  configFile?: string;
  /** How long to wait for the server to boot and accept the login. Defaults to "3m". */
  connectTimeout?: Duration;
  /** How long to wait for cloud-init, where the server has it, or `false` not to. Defaults to "10m". */
  cloudInit?: Duration | false;
}

export const todayKey = "changeover:today";

/** The connection of a stored step also carries those that the program declares today. Any part of them may be unknown. */
export interface StoredConnection extends Connection {
  [todayKey]?: Connection[];
}

export interface SudoOption {
  /** `true` to act as root, or the name of another user. It must need no password. */
  sudo?: boolean | string;
}

const user = matching("a user's name", /^\w[\w.@-]*\$?$/);

export const sudo: Rule = (value, name) => (typeof value === "string" ? user : flag)(value, name);

const connectionFields: Rule = fields(
  { host },
  {
    user,
    privateKey: known((value, name) => void readPrivateKey(value, name)),
    port,
    passphrase: text,
    certificate: matching("the text of a -cert.pub file", /^\s*\S+-cert-v01@openssh\.com\s+\S+/),
    agent: filled,
    hostKey: known((value, name) => void hostKeyLines(value, name)),
    jump: (value, name) => connection(value, name),
    configFile: filled,
    connectTimeout: duration,
    cloudInit: (value, name) => (value === false ? undefined : duration(value, name)),
  },
);

export const connection: Rule = (value, name) => {
  if (!isRecord(value)) return connectionFields(value, name);
  const { [todayKey]: _, ...given } = value;
  connectionFields(given, name);
};

export function nameOf({ host, port }: Connection): string {
  return address(host, port ?? undefined);
}
