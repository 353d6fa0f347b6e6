import { mapOf, matching, must } from "./arguments";
import type { Status } from "./process";
import type { Tail } from "./tail";

export type Environment = Record<string, string | number | boolean>;

export const word = must(
  "text with no NUL character, a number or a boolean",
  (value) => ["string", "number", "boolean"].includes(typeof value) && !String(value).includes("\0"),
);

export const variableName = matching("a variable's name: letters, digits and _", /^[A-Za-z_]\w*$/);
export const environment = mapOf(variableName, word);

/** One shell word that means exactly `text`. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Text as any editor saved it, without its byte order mark and Windows line ends. */
export function unixText(text: string): string {
  return typeof text === "string" ? text.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n") : text;
}

// `$(cat)` takes the whole script first, so a command that reads its input cannot swallow the lines after it.
const evaluate = 'changeover_script=$(cat; echo; echo exit); exec </dev/null; eval "$changeover_script"';
const nameLine = `trap 'case $- in *e*) echo "The script stopped at line $LINENO." >&2; esac' ERR`;

/** POSIX shell code that runs `script`. Only built-in commands see its text, so no process has it as an argument. */
export function launcher(script: string, env: Environment = {}): string {
  const text = unixText(script);
  const shebang = /^\s*#!(.*)/.exec(text)?.[1]?.trim().split(/\s+/);
  const bash = `-e -o pipefail -c ${quote(`${nameLine}; ${evaluate}`)} script`;
  const posix = `-e -c ${quote(evaluate)} script`;
  let interpreter = `if command -v bash >/dev/null; then exec bash ${bash}; else exec sh ${posix}; fi`;
  let body = text;
  if (shebang) {
    const has = (name: RegExp): boolean => shebang.some((word) => name.test(word));
    const rest = has(/(^|\/)bash$/) ? bash : has(/(^|\/)(a|da|k|z)?sh$/) ? posix : "/dev/fd/3 3<&0 </dev/null";
    interpreter = `exec ${shebang.map(quote).join(" ")} ${rest}`;
    body = text.trimStart();
  }
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${quote(String(value))}; `);
  return `printf %s ${quote(body)} | { ${exports.join("")}${interpreter}; }`;
}

/** Why a command failed, from its status and the last that it printed. `place` is a host or "this machine". */
export function failure(what: string, place: string, status: Status, output: { stdout: Tail; stderr: Tail }): Error {
  const last = output.stderr.lines(4);
  const silent = /^(The script stopped at line \d+\.)?$/.test(last);
  const seen = [silent ? output.stdout.lines() : "", last].filter(Boolean).join("\n");
  let cause = `${what} on ${place} ${typeof status === "number" ? `exited with code ${status}` : `was ended by ${status}`}.`;
  if (/No space left on device|Disk quota exceeded/i.test(output.stderr.lines(20))) {
    cause = `The disk on ${place} is full. Free some space, or use a larger one.`;
  } else if (status === 127) {
    const program = /([^\s:]+): (?:command )?not found/.exec(last)?.[1];
    cause = `${program ? `The program "${program}"` : "A program"} is missing on ${place}. Install it first, or correct its name.`;
  } else if (status === 141) {
    cause += " A command wrote to a pipe whose reader had ended, as `head` does: put `set +o pipefail` before it.";
  }
  return new Error(seen ? `${cause}\n${seen}` : cause);
}
