import { statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import * as z from "zod/mini";
import { ChangeoverError } from "../core/errors";
import type { Action, Inputs } from "../steps/action";
import { portablePath } from "../steps/files";
import { either, fields, filled, optional } from "./arguments";
import { builtIn } from "./built-in";
import { run } from "./process";
import { type Environment, environment, failure, launcher, scriptText, unixText, word } from "./script";
import { type CommandResult, Tail } from "./tail";

export interface LocalRunOptions {
  /** Defaults to the program's folder. */
  cwd?: string;
  /** Added to the environment. Secrets belong here, not in a list of arguments. */
  env?: Environment;
}

const runLocally = builtIn<{ command: string | string[]; options?: LocalRunOptions }, CommandResult>("local.run", {
  rules: {
    command: either(Array.isArray, z.tuple([filled], word, "a program and its arguments"), scriptText),
    options: optional(fields({}, { cwd: filled, env: environment })),
  },
  fingerprint({ command, options }) {
    const cwd = portablePath(typeof options?.cwd === "string" ? options.cwd : ".");
    return {
      ...(Array.isArray(command)
        ? { command: command.map((part) => (String(part).startsWith(`${resolve()}/`) ? portablePath(part) : part)) }
        : { script: unixText(command) }),
      cwd: cwd !== "." && !isAbsolute(cwd) && cwd,
      env: options?.env,
    };
  },
  async run({ command, options }, context) {
    const cwd = resolve(options?.cwd ?? ".");
    if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
      throw new ChangeoverError(`local.run cannot start in ${cwd}: there is no such folder.`, { fix: "Correct cwd." });
    }
    const output = { stdout: new Tail(), stderr: new Tail() };
    const into = (tail: Tail) => (chunk: Buffer) => {
      tail.add(chunk);
      context.log(chunk);
    };
    const isScript = typeof command === "string";
    const env = Object.fromEntries(Object.entries(options?.env ?? {}).map(([name, value]) => [name, String(value)]));
    const status = await run(
      {
        argv: isScript ? ["/bin/sh"] : command.map(String),
        cwd,
        env,
        stdout: into(output.stdout),
        stderr: into(output.stderr),
      },
      context.signal,
      ({ child }) => child.stdin.end(isScript ? launcher(command) : ""),
    );
    if (status !== 0) throw failure(isScript ? "The script" : (command[0] ?? ""), "this machine", status, output);
    return output.stdout.result();
  },
});

/** Actions on the machine that runs changeover. */
export const local = {
  /** Runs a shell script that stops at its first failure, or a program and its arguments with no shell. */
  run(command: Inputs<string | readonly string[]>, options?: Inputs<LocalRunOptions>): Action<CommandResult> {
    const portable = typeof (options as LocalRunOptions)?.cwd === "string" && (options as LocalRunOptions).cwd;
    return runLocally({ command, options: portable ? { ...options, cwd: portablePath(portable) } : options });
  },
};
