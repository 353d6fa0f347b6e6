// The simulation as one script, which is twice as quick as under a loader, and from which a fix can be taken out.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runInThisContext } from "node:vm";
import { build } from "esbuild";

/** `cut` is a file of src/core/watch, a text in it, and what takes that text's place. */
export async function load(cut?: [string, string, string]): Promise<typeof import("./month")> {
  const [file, text, becomes] = cut ?? [];
  const path = cut && join(__dirname, "../../../src/core/watch", file);
  const source = cut && readFileSync(path, "utf8");
  if (cut && !source.includes(text)) throw new Error(`${file} no longer has the text that is taken out: ${text}`);
  const swap = (args) => (args.path === path ? { contents: source.replace(text, becomes), loader: "ts" } : undefined);
  const { outputFiles } = await build({
    entryPoints: [join(__dirname, "month.ts")],
    ...{ bundle: true, globalName: "months", write: false, platform: "node", format: "iife" },
    plugins: [{ name: "cut", setup: (bundler) => bundler.onLoad({ filter: /core\/watch/ }, swap) }],
  });
  return runInThisContext(`(() => {${outputFiles[0].text}; return months})()`, {
    filename: join(__dirname, "bundle.js"),
  });
}
