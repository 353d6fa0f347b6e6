import { stripVTControlCharacters } from "node:util";
import type { createColors } from "picocolors";
import { formatDuration } from "../core/duration";

export type Colors = ReturnType<typeof createColors>;

/** Control characters, and those that reorder or break a line. */
const steering = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** The fields that hold what a program, a server or a provider said, in any number of lines. */
const prose = new Set(["text", "message", "output", "fix", "errors", "warnings"]);

/** Text from a server or a provider must not steer the terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(steering, (character) => ("\n\t".includes(character) ? character : ""));
}

/** Writes out what would steer the terminal, as JSON does. So a name stays on its line, and differs from its neighbours. */
export function escaped(text: string): string {
  return text.replace(steering, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The fields whose values are drawn as JSON, which writes out the ASCII control characters itself. */
const drawnAsJson = new Set(["outputs", "params", "args"]);

/** The fields that a reviewer reads as code, where a character that is dropped could hide something. */
const verbatim = new Set(["before", "after"]);

/** A copy that is safe to draw. Names come from data too, so every text and every key is cleaned. */
export function drawable<T>(value: T): T {
  const visit = (item: unknown, field: string, isJson: boolean): unknown => {
    if (typeof item === "string" && isJson) return item.replace(/[^\0- ]+/g, escaped);
    if (typeof item === "string" && verbatim.has(field)) return item.replace(/[^\n\t]+/g, escaped);
    if (typeof item === "string") return prose.has(field) ? printable(item) : escaped(item);
    if (Array.isArray(item)) return item.map((each) => visit(each, field, isJson));
    if (typeof item !== "object" || item === null) return item;
    return Object.fromEntries(
      Object.entries(item).map(([key, each]) => [escaped(key), visit(each, key, isJson || drawnAsJson.has(key))]),
    );
  };
  return visit(value, "", false) as T;
}

export function indent(text: string, prefix = "  "): string[] {
  return text.split("\n").map((line) => (prefix + line).trimEnd());
}

/** Pads every column but the last. */
export function table(rows: string[][], prefix = "  "): string[] {
  const width = (cell: string | undefined): number => stripVTControlCharacters(cell ?? "").length;
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => width(row[column])))) ?? [];
  return rows.map((row) =>
    (prefix + row.map((cell, column) => cell + " ".repeat((widths[column] ?? 0) - width(cell))).join("  ")).trimEnd(),
  );
}

/** Breaks a text at spaces, so that it fits. A command in backticks stays whole. */
export function wrapped(text: string, prefix: string, rest = prefix, columns = 80): string[] {
  const lines: string[] = [];
  for (const word of text.match(/(?:`[^`]*`|[^ ])+ */g) ?? [""]) {
    const longer = `${lines.at(-1)}${word}`;
    if (lines.length > 0 && stripVTControlCharacters(longer.trimEnd()).length <= columns)
      lines[lines.length - 1] = longer;
    else lines.push((lines.length > 0 ? rest : prefix) + word);
  }
  return lines.map((line) => line.trimEnd());
}

/** A step's output, a value of a diff, a log's path, and a command to copy. */
const unbreakable = /^ {4}|^ *(│|log:|changeover |pulumi |npm |npx )/;

/** Keeps a terminal of this width from breaking sentences in the middle of a word. */
export function fitted(lines: string[], columns: number): string[] {
  return lines
    .flatMap((line) => line.split("\n"))
    .flatMap((line) => {
      const visible = stripVTControlCharacters(line);
      if (visible.length <= columns || unbreakable.test(visible)) return line;
      const margin = line.slice(0, line.length - line.trimStart().length);
      return wrapped(line, margin, `${margin}  `, columns);
    });
}

export function ago(time: string): string {
  return `${formatDuration(Math.max(1000, Math.round((Date.now() - Date.parse(time)) / 1000) * 1000))} ago`;
}

/** "Droplet vm", for "digitalocean:index/droplet:Droplet". */
export function resourceName(type: string, name: string): string {
  return `${type.startsWith("pulumi:providers:") ? "provider" : type.split(":").at(-1)} ${name}`;
}

/** An action's error may end with its last output, which is shown below it anyway. */
export function errorLines(message: string, output: string | undefined, prefix: string): string[] {
  const [first = "", ...rest] = message.split("\n");
  return indent(printable([first, ...rest.filter((line) => !output?.includes(line.trim()))].join("\n")), prefix);
}

export function outputLines(output: string | undefined, most: number, { dim }: Colors, prefix: string): string[] {
  return output
    ? printable(output)
        .split("\n")
        .slice(-most)
        .map((line) => `${prefix}${dim("│")} ${line}`.trimEnd())
    : [];
}
