// Opens the secrets of an export with the stack's passphrase. `stack export --show-secrets` does the same, but derives
// the key anew each time, which is two thirds of its work, and a run exports after every update.
import { createDecipheriv, pbkdf2 } from "node:crypto";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";
import { isRecord, type Json, mapValues } from "../core/data";
import { secretOnWire } from "../core/stack/values";
import type { Workspace } from "./cli";

const tagLength = 16;

/** Pulumi spells a ciphertext "v1:NONCE:DATA", with AES-256-GCM. Any other key or spelling fails the tag's check. */
function decrypt(key: Buffer, ciphertext: string): string {
  const [version, nonce = "", sealed = ""] = ciphertext.split(":");
  if (version !== "v1") throw new Error("The ciphertext has an unknown version.");
  const data = Buffer.from(sealed, "base64");
  const cipher = createDecipheriv("aes-256-gcm", key, Buffer.from(nonce, "base64"), { authTagLength: tagLength });
  cipher.setAuthTag(data.subarray(-tagLength));
  return Buffer.concat([cipher.update(data.subarray(0, -tagLength)), cipher.final()]).toString();
}

/** The property by which Pulumi marks a secret, and its value. */
const [[markKey, markValue]] = Object.entries(Object(secretOnWire(null))) as [[string, string]];

function revealed(value: Json, open: (ciphertext: string) => string): Json {
  if (Array.isArray(value)) return value.map((item) => revealed(item, open));
  if (!isRecord(value)) return value;
  if (value[markKey] !== markValue) return mapValues(value, (item) => revealed(item, open));
  const { ciphertext, ...mark } = value;
  if (typeof ciphertext !== "string") throw new Error("The secret has no ciphertext.");
  const text = open(ciphertext);
  // A secret inside a secret is not encrypted again, but its content is still called its ciphertext.
  const isNested = text.includes('"ciphertext":');
  return { ...mark, plaintext: isNested ? JSON.stringify(revealed(JSON.parse(text), String)) : text };
}

function phraseIn({ env, cwd }: Workspace): string {
  const { PULUMI_CONFIG_PASSPHRASE: phrase, PULUMI_CONFIG_PASSPHRASE_FILE: file = "" } = env;
  return phrase ?? readFileSync(path.resolve(cwd, file), "utf8").trim();
}

export class Passphrase {
  private readonly keys = new Map<string, Promise<Buffer>>();

  constructor(private readonly workspace: Workspace) {}

  /** `salt` is "v1:SALT:CHECK", where the check is a ciphertext. Rejects unless the passphrase opens that. */
  keyFor(salt: string): Promise<Buffer> {
    const key = this.keys.get(salt) ?? this.derive(salt);
    this.keys.set(salt, key);
    key.catch(() => {});
    return key;
  }

  /** The export as `--show-secrets` gives it. Rejects if anything in it cannot be opened. */
  async reveal(exported: Json, salt: string): Promise<Json> {
    const key = await this.keyFor(salt);
    return revealed(exported, (ciphertext) => decrypt(key, ciphertext));
  }

  private async derive(salt: string): Promise<Buffer> {
    const [, bytes = "", ...check] = salt.split(":");
    const key = await promisify(pbkdf2)(phraseIn(this.workspace), Buffer.from(bytes, "base64"), 1e6, 32, "sha256");
    decrypt(key, check.join(":"));
    return key;
  }
}
