// The simulation as one script. Test runners and loaders turn each use of an import into a call, which doubles its time.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runInThisContext } from "node:vm";
import { build } from "esbuild";

export type Simulation = typeof import("./simulation");

/** Replaces a text in one file of `src`, to take a safeguard out. */
export interface Sabotage {
  file: string;
  text: string;
  becomes: string;
}

/** The modules of `src` that start a process, wait or parse, each with its stand-in. All the rest of a command is the real code. */
const standIns: Record<string, string> = {
  execution: "run/execution.ts",
  relay: "run/relay.ts",
  operate: "run/operate.ts",
  locked: "run/locked.ts",
  decode: "run/decode.ts",
  promises: "run/timers.ts",
};

export async function bundle(sabotages: Sabotage[] = []) {
  const sources = new Map<string, string>();
  for (const { file, text, becomes } of sabotages) {
    const path = join(__dirname, "../../src", file);
    const source = sources.get(path) ?? readFileSync(path, "utf8");
    if (!source.includes(text)) throw new Error(`src/${file} no longer has the text that a sabotage replaces: ${text}`);
    sources.set(path, source.replaceAll(text, becomes));
  }
  const { outputFiles } = await build({
    entryPoints: [join(__dirname, "simulation.ts")],
    bundle: true,
    globalName: "simulation",
    write: false,
    platform: "node",
    format: "iife",
    external: ["@pulumi/*", "@grpc/*"],
    define: { "Date.now": "simulatedNow" },
    plugins: [
      {
        name: "stand-ins",
        setup: (bundler) =>
          bundler.onResolve(
            { filter: /(^\..*\/(execution|relay|operate|locked|decode)|timers\/promises)$/ },
            ({ path }) => ({
              path: join(__dirname, standIns[path.split("/").at(-1) as string] as string),
            }),
          ),
      },
      {
        name: "sabotage",
        setup: (bundler) =>
          bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
            sources.has(path) ? { contents: sources.get(path) as string, loader: "ts" } : undefined,
          ),
      },
    ],
  });
  const prelude = `const require = process.getBuiltinModule("module").createRequire(${JSON.stringify(__filename)}),
    __dirname = ${JSON.stringify(join(__dirname, "../../src/run"))}, simulatedClock = { now: 0 }, simulatedNow = () => simulatedClock.now;`;
  return `(() => {${prelude}${outputFiles[0]?.text}; return simulation})()`;
}

export async function load(sabotages?: Sabotage[]): Promise<Simulation> {
  return runInThisContext(await bundle(sabotages), { filename: join(__dirname, "bundle.js") });
}
