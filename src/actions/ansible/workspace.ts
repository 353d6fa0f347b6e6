import * as fs from "node:fs";
import { join } from "node:path";
import type { Entry } from "../../steps/files";
import { isRecord } from "../arguments";
import { PlannedFile } from "../planned-file";

/** Copies the planned files, so that Ansible finds no role or template that the digest does not cover. */
export function copy(entries: readonly Entry[], folder: string): void {
  fs.mkdirSync(folder);
  const buffer = Buffer.allocUnsafe(256 * 1024);
  for (const entry of entries) {
    const path = join(folder, entry.name);
    if (entry.type === "link") {
      fs.symlinkSync(entry.content, path);
      continue;
    }
    if (entry.type === "folder") fs.mkdirSync(path);
    else copyFile(entry, path, buffer);
    fs.chmodSync(path, entry.type === "file" ? 0o644 : 0o755);
  }
}

function copyFile(entry: Entry, path: string, buffer: Buffer): void {
  const file = new PlannedFile(entry);
  try {
    fs.writeFileSync(path, "");
    while (file.left > 0) fs.appendFileSync(path, buffer.subarray(0, file.read(buffer, 0)));
    file.verify();
  } finally {
    file.close();
  }
}

/** JSON data as YAML in which Ansible takes each string for text, and never for a Jinja template. */
export function literalYaml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literalYaml).join(", ")}]`;
  if (isRecord(value)) {
    const pairs = Object.entries(value).map(([key, item]) => `${quoted(key)}: ${literalYaml(item)}`);
    return `{${pairs.join(", ")}}`;
  }
  // YAML 1.1 reads 1e-7 as text, and 1.0e-7 as a number.
  if (typeof value !== "string") return JSON.stringify(value ?? null).replace(/^(-?\d)e/, "$1.0e");
  return /\{[{%#]|^#jinja2:/.test(value) ? `!unsafe ${quoted(value)}` : quoted(value);
}

/** YAML forbids some characters that JSON leaves bare, and takes others for line ends. */
function quoted(text: string): string {
  return JSON.stringify(text.toWellFormed()).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
