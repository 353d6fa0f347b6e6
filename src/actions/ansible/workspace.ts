import * as fs from "node:fs";
import { join } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { ChangeoverError } from "../../core/errors";
import { type Entry, permissionsOf } from "../../steps/files";
import { isKnownObject } from "../arguments";
import { plannedBytes } from "../planned-file";

/** Copies the planned files, so that Ansible finds no role or template that the digest does not cover. */
export function copy(entries: readonly Entry[], folder: string): void {
  fs.mkdirSync(folder);
  const permissions = permissionsOf(entries);
  for (const entry of entries) {
    const path = join(folder, entry.name);
    if (entry.type === "link") {
      fs.symlinkSync(entry.content, path);
      continue;
    }
    if (entry.type === "folder") fs.mkdirSync(path);
    else {
      fs.writeFileSync(path, "");
      for (const chunk of plannedBytes(entry)) fs.appendFileSync(path, chunk);
    }
    fs.chmodSync(path, permissions.get(entry.name)?.mode ?? 0o600);
  }
  // Ansible passes over variables behind a broken link in silence.
  const broken = entries.find(({ type, name }) => type === "link" && !fs.existsSync(join(folder, name)));
  if (!broken) return;
  throw new ChangeoverError(`The link ${broken.name} would lead nowhere: ${broken.content} is not among the files.`, {
    fix: "Give files() a folder that holds both, and name the playbook in it. Or leave the link out with the ignore option.",
  });
}

/** Reads a copied file, and leaves it in plain UTF-8. Ansible reads neither UTF-16, nor a byte order mark in INI. */
export function cleanText(path: string): string {
  const bytes = fs.readFileSync(path);
  const text = legacyHookDecode(bytes);
  // Only a byte order mark starts this way. A link may lead to a file that is not a copy.
  if ((bytes[0] ?? 0) >= 0xef && fs.lstatSync(path).isFile()) fs.writeFileSync(path, text);
  return text;
}

/** JSON data as YAML in which Ansible takes each string for text, and never for a Jinja template. */
export function literalYaml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literalYaml).join(", ")}]`;
  if (isKnownObject(value)) {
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
