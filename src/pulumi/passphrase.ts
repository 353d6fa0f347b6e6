// Opens the secrets in an export of a stack that a passphrase protects.
//
// `stack export --show-secrets` derives the key anew each time, which is slow by design and most of an export's time.
// A run reads its stack after every pass, so the key is derived here, once. Nothing is ever encrypted here.
import { createDecipheriv, pbkdf2 } from "node:crypto";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";
import type { Json } from "../core/data";
import type { Workspace } from "./cli";
import { revealed } from "./secrets";

export class Passphrase {
  private constructor(private readonly key: Buffer) {}

  /** `state` is the stack's `encryptionsalt`, "v1:SALT:CHECK". Gives nothing if it cannot be opened, and Pulumi then says why. */
  static async open({ cwd, env }: Workspace, state: string): Promise<Passphrase | undefined> {
    const [version, salt = "", ...check] = state.split(":");
    if (version !== "v1") return undefined;
    try {
      const phrase =
        env.PULUMI_CONFIG_PASSPHRASE ??
        readFileSync(path.resolve(cwd, env.PULUMI_CONFIG_PASSPHRASE_FILE ?? ""), "utf8").trim();
      const key = await promisify(pbkdf2)(phrase, Buffer.from(salt, "base64"), 1_000_000, 32, "sha256");
      const passphrase = new Passphrase(key);
      return passphrase.decrypt(check.join(":")) === "pulumi" ? passphrase : undefined;
    } catch {
      return undefined;
    }
  }

  /** The export as `--show-secrets` gives it, or nothing if one of its secrets does not open with this key. */
  reveal(exported: Json): Json | undefined {
    try {
      return revealed(exported, (ciphertext) => this.decrypt(ciphertext));
    } catch {
      return undefined;
    }
  }

  /** "v1:NONCE:DATA", where the data ends in the tag that authenticates it. */
  private decrypt(ciphertext: string): string {
    const [version, nonce = "", data = ""] = ciphertext.split(":");
    if (version !== "v1") throw new Error(`A secret has the unknown version ${version}.`);
    const bytes = Buffer.from(data, "base64");
    const decipher = createDecipheriv("aes-256-gcm", this.key, Buffer.from(nonce, "base64"), { authTagLength: 16 });
    decipher.setAuthTag(bytes.subarray(-16));
    return Buffer.concat([decipher.update(bytes.subarray(0, -16)), decipher.final()]).toString();
  }
}
