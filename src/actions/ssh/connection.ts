import * as z from "zod/mini";
import type { Duration } from "../../core/duration";
import {
  address,
  all,
  anything,
  duration,
  either,
  fields,
  filled,
  flag,
  host,
  isKnownObject,
  matching,
  port,
  type Rule,
  readBy,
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
  /** The server's public key, as "ssh-ed25519 AAAA…". Without it, the first key seen is pinned. */
  hostKey?: string;
  /** A host to go through. */
  jump?: Connection;
  /** Read in place of `~/.ssh/config`, or "none". */
  configFile?: string;
  /** How long to wait for the server to boot and accept the login. Defaults to "3m". */
  connectTimeout?: Duration;
  /** How long to wait for cloud-init, where the server has it, or `false` to ignore it and its errors. Defaults to "10m". */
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

export const sudo: Rule = either((value) => typeof value === "string", user, flag);

const connectionFields: Rule = fields(
  { host },
  {
    user,
    privateKey: readBy(readPrivateKey),
    port,
    passphrase: text,
    certificate: matching("the text of a -cert.pub file", /^\s*\S+-cert-v01@openssh\.com\s+\S+/),
    agent: filled,
    hostKey: readBy(hostKeyLines),
    jump: z.lazy(() => connection),
    configFile: filled,
    connectTimeout: duration,
    cloudInit: either((value) => value === false, anything, duration),
  },
);

export const connection: Rule = all(
  z.transform((value) => {
    if (!isKnownObject(value)) return value;
    const { [todayKey]: _, ...given } = value;
    return given;
  }),
  connectionFields,
);

export function nameOf({ host, port }: Connection): string {
  return address(host, port ?? undefined);
}
