import { ChangeoverError } from "../core/errors";
import { all, text as anyText } from "../core/rules";
import { quote } from "../system/shell";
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

export const scriptText = all(
  anyText,
  must(
    "text that is not empty and has no NUL character",
    (value) => /^(?=\s*\S)[^\0]*$/.test(unixText(String(value))),
    "If it was read from a file, save that as UTF-8.",
  ),
);

/** Text as any editor saved it, with Unix line ends and no byte order mark. */
export function unixText(saved: string): string {
  if (typeof saved !== "string") return saved;
  const text = fromUtf16(saved);
  return text.replace(/^\uFEFF/, "").replaceAll(text.includes("\n") ? "\r\n" : "\r", "\n");
}

/** A UTF-16 file that was read as UTF-8 can be read again, if that garbled nothing but its byte order mark. */
function fromUtf16(text: string): string {
  if (!/^\uFFFD{2}[^\uFFFD]*$/.test(text) || !text.includes("\0")) return text;
  const bytes = Buffer.from(text.slice(2));
  return new TextDecoder(bytes[0] === 0 ? "utf-16be" : "utf-16le").decode(bytes);
}

// bash reads this file before the script, so the script itself stays as it was written.
const bashStart = `unset BASH_ENV
trap 'case $- in *e*) echo "The script stopped at line $LINENO." >&2; esac' ERR`;

// Memory comes first: a script may hold secrets, and may have to run when the disk is full.
const save = `changeover_save() {
  changeover_folder=$(mktemp -d "$1/changeover.XXXXXX") || return
  changeover_file=$changeover_folder/script
  printf %s "$changeover_text" >"$changeover_file" && chmod 700 "$changeover_file" &&
    printf %s ${quote(bashStart)} >"$changeover_folder/start" || { rm -rf "$changeover_folder"; false; }
}
trap 'rm -rf "$changeover_folder"' EXIT
trap 'exit 143' HUP PIPE TERM
{ changeover_save /dev/shm || changeover_save "\${TMPDIR:-/tmp}" || changeover_save ~; } 2>/dev/null ||
  { echo "The script cannot be saved in /dev/shm, /tmp or the home folder." >&2; exit 1; }`;

const openDocument = "A here-document in the script never ends, so none of the script was run.";

/**
 * POSIX shell code that saves `script` as a private file, runs that, and removes it. Only built-in commands see its
 * text, so no process has it as an argument.
 */
export function launcher(script: string, env: Environment = {}): string {
  const saved = unixText(script);
  const shebang = /^\s*#![ \t]*(\S.*)/.exec(saved)?.[1];
  const text = shebang ? saved.trimStart() : saved;
  const start = shebang
    ? interpreter(shebang, text)
    : `if command -v bash >/dev/null; then\n${interpreter("bash", text)}\nelse\n${interpreter("sh", text)}\nfi`;
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${quote(String(value))}\n`);
  return `changeover_text=${quote(text)}\n${save}\n(\n${exports.join("")}${start}\n) </dev/null\n`;
}

/** Starts the program of a #! line on the saved script. */
function interpreter(line: string, text: string): string {
  const [program = "", ...options] = line.trim().split(/\s+/);
  const shell = [program, ...options].map((part) => /(?:^|\/)((?:ba|a|da|m?k|z)?sh)$/.exec(part)?.[1]).find(Boolean);
  const kept = shell ? options.filter((part) => !/^-+$/.test(part)) : options;
  // After -S, env splits the line by rules of its own.
  const isSplit = program.endsWith("env") && kept[0]?.startsWith("-S");
  const command = [program, ...(isSplit ? [kept.join(" ")] : kept)].map(quote).join(" ");
  if (!shell) return `exec ${command} "$changeover_file"`;
  const isBash = shell === "bash";
  // A shell takes the rest of the file for an open here-document, and succeeds. Only then can it parse a stray ")".
  const parses = `printf '%s\\n\\n)\\n' "$changeover_text" | ${command} ${isBash ? "-O extglob " : ""}-n 2>/dev/null`;
  return [
    text.includes("<<") ? `if ${parses}; then echo ${quote(openDocument)} >&2; exit 2; fi` : "",
    isBash ? `export BASH_ENV="\${BASH_ENV:-$changeover_folder/start}"` : "",
    `exec ${command} -e ${isBash ? "-o pipefail " : ""}"$changeover_file"`,
  ].join("\n");
}

/** Why a command failed, from its status and the last that it printed. `place` is a host or "this machine". */
export function failure(what: string, place: string, status: Status, output: { stdout: Tail; stderr: Tail }): Error {
  const last = output.stderr.lines(4);
  if (last === openDocument) {
    return new ChangeoverError(openDocument, {
      fix: "Put its end marker alone on a line, with no indentation. To make a file, ssh.write is simpler.",
      exitCode: 1,
    });
  }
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
