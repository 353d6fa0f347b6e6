import { either, mapOf, matching, must } from "./arguments";
import type { Status } from "./process";
import type { Tail } from "./tail";

export type Environment = Record<string, string | number | boolean>;

const aWord = "text with no NUL character, a number or a boolean";

export const word = either(
  (value) => typeof value === "string",
  matching(aWord, /^[^\0]*$/),
  must(aWord, (value) => typeof value === "boolean" || Number.isFinite(value)),
);

export const variableName = matching("a variable's name: letters, digits and _", /^[A-Za-z_]\w*$/);
export const environment = mapOf(variableName, word);

/** One shell word that means exactly `text`. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Text as any editor saved it, with Unix line ends and no byte order mark. */
export function unixText(text: string): string {
  if (typeof text !== "string") return text;
  return text.replace(/^\uFEFF/, "").replaceAll(text.includes("\n") ? "\r\n" : "\r", "\n");
}

// `$(cat)` takes the whole script first, so a command that reads its input cannot swallow the lines after it.
const evaluate = 'changeover_script=$(cat; echo; echo exit); exec </dev/null; eval "$changeover_script"';
const nameLine = `trap 'case $- in *e*) echo "The script stopped at line $LINENO." >&2; esac' ERR`;

const posixArguments = `-e -c ${quote(evaluate)} script`;
const bashArguments = `-e -o pipefail -c ${quote(`${nameLine}; ${evaluate}`)} script`;

/** POSIX shell code that runs `script`. Only built-in commands see its text, so no process has it as an argument. */
export function launcher(script: string, env: Environment = {}): string {
  const text = unixText(script);
  const shebang = /^\s*#![ \t]*(\S.*)/.exec(text)?.[1];
  const start = shebang
    ? interpreter(shebang)
    : `if command -v bash >/dev/null; then ${interpreter("bash")}; else ${interpreter("sh")}; fi`;
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${quote(String(value))}; `);
  return `printf %s ${quote(shebang ? text.trimStart() : text)} | { ${exports.join("")}${start}; }`;
}

/** Starts the program of a #! line on the script that is its input. */
function interpreter(line: string): string {
  const words = line.split(/\s+/).filter((part) => !/^-*$/.test(part));
  const bash = words.findIndex((part) => /(^|\/)bash$/.test(part));
  // Under sshd, bash would read ~/.bashrc once more, into the script's output.
  if (bash >= 0)
    return `exec ${words
      .toSpliced(bash + 1, 0, "--norc")
      .map(quote)
      .join(" ")} ${bashArguments}`;
  const isShell = words.some((part) => /(^|\/)(a|da|k|z)?sh$/.test(part));
  return `exec ${words.map(quote).join(" ")} ${isShell ? posixArguments : "/dev/fd/3 3<&0 </dev/null"}`;
}

/** Why a command failed, from its status and the last that it printed. `place` is a host or "this machine". */
export function failure(what: string, place: string, status: Status, output: { stdout: Tail; stderr: Tail }): Error {
  const last = output.stderr.lines(4);
  const silent = /^(The script stopped at line \d+\.)?$/.test(last);
  const seen = [silent ? output.stdout.lines() : "", last].filter(Boolean).join("\n");
  let cause = `${what} on ${place} ${typeof status === "number" ? `exited with code ${status}` : `was ended by ${status}`}.`;
  if (/No space left on device|Disk quota exceeded|^tar: .*: Wrote only \d+ of/im.test(output.stderr.lines(20))) {
    cause = `The disk on ${place} is full. Free some space, or use a larger one.`;
  } else if (status === 127) {
    const program = /([^\s:]+): (?:command )?not found/.exec(last)?.[1];
    cause = `${program ? `The program "${program}"` : "A program"} is missing on ${place}. Install it first, or correct its name.`;
  } else if (status === 141) {
    cause += " A command wrote to a pipe whose reader had ended, as `head` does: put `set +o pipefail` before it.";
  }
  return new Error(seen ? `${cause}\n${seen}` : cause);
}
