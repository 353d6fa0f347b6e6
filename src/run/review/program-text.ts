// The program's own files. A preview cannot see what is made from a value that is not known yet, nor inside a function,
// so two edits can give the same preview. Their text tells them apart.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import * as path from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { digest } from "../../format/fingerprint";
import type { Project } from "../../pulumi/project";
import { tokensOf } from "../../steps/provision";

/** Digests by path, from the program's folder. */
export interface ProgramText {
  /** The entry, and the modules that it imports by a path or from a package of the same repository. */
  code: Record<string, string>;
  /** The files that they name in a call of `readFile` or `readFileSync`. */
  data: Record<string, string>;
}

const endings = ["", ".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs", ".json"];

function isFile(file: string): boolean {
  return existsSync(file) && statSync(file).isFile();
}

function textOf(file: string): string {
  return legacyHookDecode(readFileSync(file)).replaceAll("\r\n", "\n");
}

/** Every file that a module's path may stand for. Which of them is loaded depends on the loader. */
function modulesAt(location: string): string[] {
  const manifest = path.join(location, "package.json");
  const main = isFile(manifest) ? /"main"\s*:\s*"([^"]+)"/.exec(textOf(manifest))?.[1] : undefined;
  const stems = [location, path.join(location, "index"), ...(main ? [path.join(location, main)] : [])];
  const spellings = stems.flatMap((stem) => [stem.replace(/js$/, "ts"), ...endings.map((ending) => stem + ending)]);
  return spellings.filter(isFile);
}

/** A workspace links its packages into node_modules. An installed package is left out, since its text is not edited. */
function linkedPackage(name: string, from: string): string[] {
  const [, owner = "", rest = ""] = /^((?:@[^/]+\/)?[^/]+)(.*)/.exec(name) ?? [];
  for (let folder = from; folder !== path.dirname(folder); folder = path.dirname(folder)) {
    const link = path.join(folder, "node_modules", owner);
    if (!existsSync(link)) continue;
    const real = realpathSync(link);
    const isOwn = real.startsWith(realpathSync(folder) + path.sep) && !real.includes("node_modules");
    return isOwn && owner !== "changeover" ? modulesAt(real + rest) : [];
  }
  return [];
}

function literalIn(token = ""): string | undefined {
  return /^(["'`])([^\\\0\n]+)\1$/.exec(token)?.[2];
}

/** The texts in a call's first argument, as in `join(__dirname, "conf", "nginx.conf")`. `tokens` follow its "(". */
function pathIn(tokens: string[]): string {
  const parts: string[] = [];
  let depth = 0;
  for (const token of tokens) {
    if (depth === 0 && (token === "," || token === ")")) break;
    depth += token === "(" ? 1 : token === ")" ? -1 : 0;
    parts.push(literalIn(token) ?? /^\}\/(.+)`$/.exec(token)?.[1] ?? "");
  }
  return path.join(...parts);
}

export function programTextOf({ programFolder: given, entry }: Project): ProgramText {
  const folder = realpathSync(given);
  const text: ProgramText = { code: {}, data: {} };
  const modules = new Set(modulesAt(path.join(folder, entry, entry === "." ? path.sep : "")));
  for (const file of modules) {
    const here = path.dirname(file);
    const tokens = tokensOf(textOf(file));
    text.code[path.relative(folder, file)] = digest(tokens);
    for (const [index, token] of tokens.entries()) {
      const isCall = tokens[index + 1] === "(";
      const name = /^(from|import|require)$/.test(token) && literalIn(tokens[index + (isCall ? 2 : 1)]);
      const imported = !name ? [] : name.startsWith(".") ? modulesAt(path.join(here, name)) : linkedPackage(name, here);
      for (const each of imported) modules.add(each);
      if (!isCall || !/^readFile(Sync)?$/.test(token)) continue;
      const named = pathIn(tokens.slice(index + 2, index + 60));
      for (const each of [path.join(here, named), path.join(folder, named)].filter(isFile))
        text.data[path.relative(folder, each)] = digest(readFileSync(each, "latin1").replaceAll("\r\n", "\n"));
    }
  }
  return text;
}
