// A stack's configuration, and its secrets provider, through Pulumi's own `config` commands.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";
import { scratchFolder } from "../system/scratch";
import { pulumi } from "./cli";
import { PulumiError } from "./errors";
import { readYaml } from "./settings-file";
import type { Stack } from "./stack";

/** Saves values in the stack's settings file, as `pulumi up -c` does. */
export async function saveConfig(stack: Stack, values: Record<string, string>, arePaths: boolean): Promise<void> {
  const pairs = Object.entries(values).map(([key, value]) => `--plaintext=${key}=${value}`);
  const where = ["--stack", stack.name, "--config-file", stack.configFile];
  if (pairs.length === 0) return;
  const args = ["config", "set-all", ...where, ...(arePaths ? ["--path"] : []), ...pairs];
  await pulumi(stack.workspace, args).catch((error) => {
    if (!(error instanceof PulumiError && /config(uration)? key|key path|could not parse/i.test(error.stderr)))
      throw error;
    throw new ChangeoverError(error.message, { fix: "Write each as -c key=value, or -c namespace:key=value." });
  });
}

/** A text that only the stack's secrets provider can read. */
export interface Ciphertext {
  secure: string;
  /** Present if the stack's settings have no salt of their own for its passphrase. */
  salt?: string | undefined;
}

const key = "changeover:value";

/** Runs `pulumi config` on a scratch copy of the stack's encryption settings. */
async function onCopy<T>(
  stack: Stack,
  { secure, salt }: Partial<Ciphertext>,
  act: (flags: string[], file: string, ownSalt: unknown) => Promise<T>,
): Promise<T> {
  const { secretsprovider, encryptedkey, encryptionsalt } = existsSync(stack.configFile)
    ? readYaml(stack.configFile)
    : {};
  const folder = scratchFolder();
  const file = path.join(folder, "settings.yaml");
  const config = secure === undefined ? {} : { [key]: { secure } };
  try {
    writeFileSync(
      file,
      JSON.stringify({ secretsprovider, encryptedkey, encryptionsalt: salt ?? encryptionsalt, config }),
    );
    return await act(["--stack", stack.name, "--config-file", file], file, encryptionsalt);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export function encrypt(stack: Stack, text: string): Promise<Ciphertext> {
  return onCopy(stack, {}, async (flags, file, ownSalt) => {
    // On standard input, the text is in no process's arguments.
    await pulumi({ ...stack.workspace, input: text }, ["config", "set", key, "--secret", ...flags]);
    const { config, encryptionsalt } = readYaml(file);
    return {
      secure: Object(config)[key].secure,
      salt: encryptionsalt === ownSalt ? undefined : String(encryptionsalt),
    };
  });
}

export function decrypt(stack: Stack, ciphertext: Ciphertext): Promise<string> {
  return onCopy(stack, ciphertext, async (flags) =>
    (await pulumi(stack.workspace, ["config", "get", key, ...flags])).trim(),
  );
}
