import { stripVTControlCharacters } from "node:util";
import type { createColors } from "picocolors";
import { formatDuration } from "../core/duration";

export type Colors = ReturnType<typeof createColors>;

/** Text from a server or a provider must not steer the terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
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
