// What a test has told its sandbox. The command and the program read it from a file beside the sandbox's socket.
import { readFileSync } from "node:fs";
import { type Json, own } from "../core/data";
import { ChangeoverError } from "../core/errors";
import { sandboxVariable } from "./stand-in";

export interface SandboxSettings {
  /** How far its clock is ahead, in milliseconds. */
  clockOffset: number;
  watched?: Record<string, Json> | undefined;
}

export function settingsFile(socket: string): string {
  return `${socket}.json`;
}

/** Nothing outside a sandbox. */
export function sandboxSettings(env: NodeJS.ProcessEnv): SandboxSettings | undefined {
  const socket = env[sandboxVariable];
  return socket ? JSON.parse(readFileSync(settingsFile(socket), "utf8")) : undefined;
}

/** The value that a test gives in place of a look-up. Nothing if the look-up is to be made. */
export function givenWatched(name: string): Json | undefined {
  const { watched } = sandboxSettings(process.env) ?? {};
  const value = own(watched, name);
  if (!watched || value !== undefined) return value;
  throw new ChangeoverError("The sandbox has no value for it.", {
    fix: `Add ${JSON.stringify(name)} to the option watched.`,
  });
}

/** A sandbox's backend has one organization, whatever a stack reference calls it. */
export function localStackName(reference: string, project: string): string {
  const parts = reference.split("/");
  return `organization/${parts.length > 2 ? parts[1] : project}/${parts.at(-1)}`;
}
