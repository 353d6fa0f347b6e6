// A reader of docs/tutorial.md, who saves its files, makes its edits and types its commands.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { launch } from "./changeover.js";

const page = readFileSync(join(import.meta.dirname, "../../docs/tutorial.md"), "utf8");

/** The code blocks of a numbered part. The line before any but a shell's ends with the file that it is for. */
function blocksOf(part: number) {
  const text = page.split(/^## /m).find((section) => section.startsWith(`${part}. `));
  return [...text.matchAll(/^(.*)\n\n```(\w+)\n([\s\S]*?)^```$/gm)].map(([, before, language, code]) => ({
    language,
    code,
    file: /`([^`]+)`:$/.exec(before)?.[1],
  }));
}

function patched(text: string, diff: string) {
  return diff.split("@@\n").reduce((before, hunk) => {
    const without = (sign) => hunk.replace(new RegExp(`^\\${sign}.*\n`, "gm"), "").replace(/^./gm, "");
    expect(before.split(without("+")), `This must fit in one place:\n${hunk}`).toHaveLength(2);
    return before.replace(without("+"), () => without("-"));
  }, text);
}

/**
 * Starts in `parent`, where the page makes its folder. The lab has no registry, so `npm` does nothing, and `npx changeover`
 * runs `command`. With `isInstalled`, scripts/install-tutorial has typed the first block there, and `npx` is the real one.
 */
export function reader(parent: string, labEnv, { command = "", isInstalled = false }) {
  const folder = join(parent, "notes");
  const env = { ...labEnv, PULUMI_BACKEND_URL: undefined, PULUMI_SKIP_CONFIRMATIONS: "true", COMMAND: command };
  const standIns = 'npm() { :; }; npx() { shift; node "$COMMAND" "$@"; }';
  const session = [isInstalled ? "export npm_config_offline=true npm_config_update_notifier=false" : standIns];
  let cwd = isInstalled ? folder : parent;

  async function type(line: string) {
    const { code, text } = await launch("bash", ["-ec", [...session, line].join("\n")], cwd, env).done;
    expect(code, `${line}\n${text}`).toBe(Number(/# exits (\d)/.exec(line)?.[1] ?? 0));
    if (line.startsWith("export ")) session.push(line);
    cwd = folder;
    return text;
  }

  /** Returns what each of the part's commands printed. */
  async function follow(part: number) {
    const printed: string[] = [];
    for (const { language, code, file } of blocksOf(part).slice(isInstalled && part === 1 ? 1 : 0)) {
      if (language === "sh") {
        for (const line of code.trim().split("\n")) printed.push(await type(line));
        continue;
      }
      const path = join(folder, file);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, language === "diff" ? patched(readFileSync(path, "utf8"), code) : code);
    }
    return printed;
  }
  return { folder, follow, type };
}
