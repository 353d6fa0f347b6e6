import * as fs from "node:fs";
import { join } from "node:path";
import { ChangeoverError } from "../../core/errors";
import type { ActionContext } from "../../steps/action";
import { pemBlocks } from "../pem";
import { run } from "../process";
import { Tail } from "../tail";

export const installOpenSsh = "Install the OpenSSH client, such as Debian's openssh-client.";

const publicKey = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)\s+(AAAA[\w+/=]+)/;

/** Finds the private key in `value`, however it was pasted, or says what was given in its place. */
export function readPrivateKey(value: unknown, name: string): { pem: string; encrypted: boolean } {
  const refuse = (problem: string, fix: string): never => {
    throw new ChangeoverError(`${name} ${problem}.`, { fix });
  };
  const read = 'Pass the text of the key, as in config.requireSecret("key") or fs.readFileSync(path, "utf8").';
  if (typeof value !== "string") return refuse("must be text", read);
  const key = [...pemBlocks(value), ...pemBlocks(Buffer.from(value, "base64").toString())].find(({ label }) =>
    label.endsWith("PRIVATE KEY"),
  );
  if (key) {
    const start = Buffer.from(key.body, "base64").toString("latin1", 0, 23);
    const encrypted = key.label.startsWith("OPENSSH")
      ? start.startsWith("openssh-key-v1") && !start.endsWith("none")
      : /ENCRYPTED(\n| PRIVATE)/.test(key.pem);
    return { pem: key.pem, encrypted };
  }
  if (value.trim() === "") return refuse("is empty", `${read} Leave it out to use the SSH agent.`);
  if (value.includes("PuTTY-User-Key-File")) {
    return refuse("is in PuTTY's format", "Convert it: puttygen key.ppk -O private-openssh -o key");
  }
  if (publicKey.test(value) || /BEGIN [A-Z\d ]*PUBLIC KEY/.test(value)) {
    return refuse("is a public key", "Give the private one: the file whose name does not end in .pub.");
  }
  if (value.includes("PRIVATE KEY")) return refuse("is cut short", "Copy all of it, from its BEGIN to its END line.");
  return refuse(/^[~./]|^\w:\\|\.pem$/.test(value) ? "is a path, not a key" : "is not a private key", read);
}

/** known_hosts lines for any name, from public keys, ssh-keyscan's output or @cert-authority lines. */
export function hostKeyLines(value: unknown, name: string): string {
  const lines = (typeof value === "string" ? value.split("\n") : []).flatMap((line) => {
    const key = /^\s*(#|@revoked)/.test(line) ? null : publicKey.exec(line);
    return key ? [`${line.includes("@cert-authority") ? "@cert-authority " : ""}* ${key[1]} ${key[2]}\n`] : [];
  });
  if (lines.length > 0) return lines.join("");
  throw new ChangeoverError(`${name} must be a public key, such as "ssh-ed25519 AAAA…".`, {
    fix: "Copy it from /etc/ssh/ssh_host_ed25519_key.pub on the server. A SHA256 fingerprint is not enough.",
  });
}

/** Each public key in some text, as "ssh-ed25519 AAAA…". */
export function publicKeysIn(text: string): string[] {
  return [...text.matchAll(new RegExp(publicKey, "g"))].map(([, type, key]) => `${type} ${key}`);
}

export function maskCredentials(
  { privateKey, passphrase }: { privateKey?: string; passphrase?: string },
  context: ActionContext,
): void {
  if (passphrase) context.mask(passphrase);
  if (!privateKey) return;
  const { pem } = readPrivateKey(privateKey, "privateKey");
  const lines = [...privateKey.split(/\s+|\\n/), ...pem.split("\n")].filter((line) => /^[\w+/=]{16,}$/.test(line));
  for (const secret of new Set([privateKey, ...lines])) context.mask(secret);
}

export interface KeyFile {
  readonly path: string;
  remove(): void;
}

/** Puts an unlocked key where ssh can read it while it logs in. */
export async function keyFile(
  { privateKey, passphrase }: { privateKey?: string; passphrase?: string },
  folder: string,
  signal: AbortSignal,
): Promise<KeyFile> {
  const { pem, encrypted } = readPrivateKey(privateKey, "privateKey");
  if (encrypted && !passphrase) {
    throw new ChangeoverError("The connection's privateKey is protected by a passphrase.", {
      fix: "Give it as the connection's passphrase, or add the key to your SSH agent and leave privateKey out.",
    });
  }
  const file = namelessFile(join(folder, "key"), pem);
  try {
    // Asked this way, the passphrase is in no process's arguments.
    const ask = join(folder, "ask");
    if (encrypted) fs.writeFileSync(ask, '#!/bin/sh\nprintf "%s\\n" "$CHANGEOVER_PASSPHRASE"\n', { mode: 0o700 });
    const errors = new Tail();
    const status = await run(
      {
        argv: ["ssh-keygen", ...(encrypted ? ["-p", "-N", ""] : ["-y"]), "-f", file.path],
        env: { SSH_ASKPASS: ask, SSH_ASKPASS_REQUIRE: "force", DISPLAY: ":0", CHANGEOVER_PASSPHRASE: passphrase ?? "" },
        install: installOpenSsh,
        stderr: (chunk) => errors.add(chunk),
      },
      signal,
    );
    if (status === 0) return file;
    throw /incorrect passphrase/.test(errors.text)
      ? new ChangeoverError("The connection's passphrase does not unlock its privateKey.", { fix: "Correct it." })
      : new ChangeoverError(`OpenSSH cannot read the connection's privateKey: ${errors.lines(1).split(": ").at(-1)}.`, {
          fix: "It is damaged, or of a kind that OpenSSH does not read. Copy it again from its file.",
        });
  } catch (error) {
    file.remove();
    throw error;
  }
}

/** On Linux the file is deleted before it is written and is read through /proc, so no kill can leave it behind. */
function namelessFile(path: string, content: string): KeyFile {
  const descriptor = fs.openSync(path, "wx", 0o600);
  let reachable = path;
  try {
    const folder = `${fs.realpathSync("/proc/self")}/fd`;
    if (fs.statSync(folder).uid === process.getuid?.()) {
      fs.unlinkSync(path);
      reachable = `${folder}/${descriptor}`;
    }
  } catch {
    // This system has no /proc.
  }
  fs.writeFileSync(descriptor, content);
  return {
    path: reachable,
    remove(): void {
      fs.closeSync(descriptor);
      fs.rmSync(path, { force: true });
    },
  };
}
