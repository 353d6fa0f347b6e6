// An error that nothing in the program caught. The SDK's runner hears of it next, and formats it for the engine.
import { createRequire } from "node:module";
import * as path from "node:path";
import { inspect } from "node:util";
import { type SentError, sendable } from "../protocol/channel";

/**
 * The SDK formats an error in colour. Node's code for that loops until memory runs out on a frame such as
 * node_modules/@pulumi/droplet.ts, which is where the source maps of Pulumi's provider SDKs point.
 */
function formatPlainly(error: Error): void {
  Reflect.defineProperty(error, inspect.custom, { value: () => error.stack, configurable: true });
}

/** A type error has its place in its text, as "index.ts(12,5): error TS2322", and not in its stack trace. */
function placeOfTypeError(message: string): string | undefined {
  const [, file, line] = /^(.+)\((\d+),\d+\): error TS\d+/m.exec(message) ?? [];
  return file && `${file}:${line}`;
}

const installCompiler =
  "The project has no `typescript`, so Pulumi used its own, which is from 2020. Run `npm install --save-dev typescript@6`.";

function hasCompiler(): boolean {
  try {
    return Boolean(createRequire(path.resolve("index.js")).resolve("typescript"));
  } catch {
    return false;
  }
}

/** Returns the error as the command is to report it, and keeps the SDK from hanging on it. */
export function acceptUncaught(thrown: unknown): SentError {
  if (thrown instanceof Error) formatPlainly(thrown);
  // A type error in an ES module comes from the loader's thread, as an object that can only be inspected.
  const sent = sendable(thrown instanceof Error || typeof thrown !== "object" ? thrown : inspect(thrown).trim());
  if (sent.known || !/\berror TS\d+:/.test(sent.message)) return sent;
  return { ...sent, where: placeOfTypeError(sent.message), fix: hasCompiler() ? undefined : installCompiler };
}
