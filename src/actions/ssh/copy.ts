import type { Writable } from "node:stream";
import { ChangeoverError, messageOf } from "../../core/errors";
import type { BuiltInContext } from "../../steps/action";
import { anything, either, fields, flag, isPending, optional } from "../arguments";
import { builtIn, withSignal } from "../built-in";
import { send } from "../process";
import { type Connection, connection, nameOf } from "./connection";
import { CopyTarget } from "./copy-target";
import { destination, isHomeOrSystem } from "./destination";
import { pinName } from "./machine";
import { remotePath } from "./remote";
import { onServer, Server } from "./server";

export interface CopyOptions {
  /** The folder's path on the receiving server. Defaults to the same path. */
  destination?: string;
  /** Acts as root on both servers. It must need no password. */
  sudo?: boolean;
  /** If the sending server cannot be reached or lacks the folder, warns and copies nothing. */
  optional?: boolean;
}

export interface CopyResult {
  /** Whether the destination holds a copy that this step made. */
  copied: boolean;
}

interface Args {
  /** `false` if the program gave none. An Output that turns out to be missing is a mistake, and arrives as such. */
  from: Connection | false | null | undefined;
  connection: Connection;
  path: string;
  options?: CopyOptions;
}

export const copy = builtIn<Args, CopyResult>("ssh.copy", {
  rules: {
    from: either((value) => value === false, anything, optional(connection)),
    connection,
    path: destination,
    options: optional(fields({}, { destination, sudo: flag, optional: flag })),
  },
  checkTogether({ path, options }) {
    const target = options?.destination ?? path;
    if (typeof target !== "string" || !isHomeOrSystem(target) || isPending(options)) return;
    throw new ChangeoverError(`ssh.copy will not replace ${target}: it is a home or a system folder.`, {
      fix: "Copy to a folder inside it.",
    });
  },
  // The sender is left out: each generation has another, and that is no reason to build the next.
  fingerprint: ({ connection, path, options }) => ({
    host: connection.host,
    path,
    destination: options?.destination,
    sudo: options?.sudo,
  }),
  async run(args, context) {
    if (args.from === false) {
      context.log("There is no server to copy from.\n");
      return { copied: false };
    }
    return onServer(args.connection, context, (receiver) => copyTo(receiver, args, context));
  },
});

async function copyTo(receiver: Server, args: Args, context: BuiltInContext): Promise<CopyResult> {
  const { from, path, options } = args;
  const place = options?.destination ?? path;
  const sudo = options?.sudo ?? undefined;
  const target = new CopyTarget(receiver, place, sudo);
  const earlier = await target.look();
  if (earlier?.isInUse) {
    context.warn?.(`${place} has been written to since this step copied it, so it was not copied again.`);
    return { copied: true };
  }
  const canDoWithout = options?.optional === true || earlier !== undefined;
  const withoutSender = (error: unknown): CopyResult => {
    if (!canDoWithout || context.signal.aborted) throw error;
    context.warn?.(`${place} was not copied${earlier ? " again" : ""}. ${messageOf(error)}`);
    return { copied: earlier !== undefined };
  };
  if (!from) {
    const fix = "If it comes from gen.previous, first return it from build in a run that changes nothing else.";
    return withoutSender(new ChangeoverError("The server to copy from is an Output that has no value.", { fix }));
  }
  if (pinName(from) === pinName(receiver.connection) && place === path) {
    const fix = "If the former server is gone and the new one has its address, pass { optional: true }.";
    return withoutSender(new ChangeoverError(`${nameOf(from)} is both the sender and the receiver.`, { fix }));
  }
  const name = pinName(from);
  const login: Connection = {
    ...from,
    // A stored step may run again when the sender and its pin are gone, and another machine has the address.
    hostKey: from.hostKey ?? (earlier?.origin.name === name ? earlier.origin.keys : undefined),
    // The sender has long since booted, so neither its start nor an old error of cloud-init is waited for.
    connectTimeout: from.connectTimeout ?? "30s",
    cloudInit: from.cloudInit ?? false,
  };
  return onServer(login, context, async (sender) => {
    let owners: [string, string][];
    try {
      owners = await ownersIn(sender, path, sudo);
    } catch (error) {
      return withoutSender(error);
    }
    let sent: Sent = { bytes: 0 };
    try {
      await target
        .receive(owners, async (input) => {
          sent = await stream(sender, path, sudo, input);
        })
        .finally(() => {
          if (sent.error) throw sent.error;
        });
    } catch (error) {
      await target.abandon();
      throw error;
    }
    await target.commit({ name, keys: await sender.link.machine.expectedKeys(login, context) });
    context.log(`Copied ${path} from ${nameOf(from)} to ${place} (${sent.bytes} bytes).\n`);
    return { copied: true };
  });
}

/** Each user and group that owns something in the folder. */
async function ownersIn(sender: Server, path: string, sudo: boolean | undefined): Promise<[string, string][]> {
  const code = `folder=${remotePath(path)}
cd "$folder" 2>/dev/null || {
  printf '%s\\n' "$folder is not a folder that $(id -un) may read. Check the path, or pass { sudo: true }." >&2; exit 1
}
if stat -c %s / >/dev/null 2>&1; then set -- -c %U:%G; else set -- -f %Su:%Sg; fi
find . -exec stat "$@" {} + 2>/dev/null | sort -u`;
  const listing = await sender.ask({ what: "The copy", code, sudo, isPlain: true });
  return [...String(listing).matchAll(/^(.+):(.+)$/gm)].map(([, user = "", group = ""]) => [user, group]);
}

interface Sent {
  bytes: number;
  /** The sender's own failure, which says more than the receiver's complaint of an archive that was cut short. */
  error?: unknown;
}

/** Passes the sender's archive on, no faster than the receiver takes it. */
async function stream(sender: Server, path: string, sudo: boolean | undefined, input: Writable): Promise<Sent> {
  const { context } = sender;
  const receiverGone = new AbortController();
  const signal = AbortSignal.any([context.signal, receiverGone.signal]);
  const code = `cd ${remotePath(path)} && tar -cf - . || {
  echo "The folder must be readable, and must not change while it is copied. Stop what writes to it first." >&2; exit 1
}`;
  let bytes = 0;
  const read = async (chunk: Buffer): Promise<void> => {
    bytes += chunk.length;
    if (bytes >= 1e6) context.progress(`${Math.round(bytes / 1e6)} MB`);
    if (!(await send(input, chunk))) receiverGone.abort();
  };
  try {
    const reading = new Server(sender.link, sender.connection, withSignal(context, signal));
    await reading.run({ what: "The copy", code, read, sudo, isPlain: true });
    return { bytes };
  } catch (error) {
    // The receiver reads to the end of its input unless it fails, and then its own error is the cause.
    return receiverGone.signal.aborted ? { bytes } : { bytes, error };
  }
}
