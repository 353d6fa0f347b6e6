// The simulation as one script. The test runner turns each use of an import into a call, which doubles its time.
import { join } from "node:path";
import { runInThisContext } from "node:vm";
import { buildSync } from "esbuild";

const { outputFiles } = buildSync({
  stdin: { contents: 'export * from "./history"; export * from "./simulation";', resolveDir: __dirname },
  bundle: true,
  globalName: "simulation",
  write: false,
});

export const { play, Simulation } = runInThisContext(`(() => {${outputFiles[0].text}; return simulation})()`, {
  filename: join(__dirname, "bundle.js"),
}) as typeof import("./history") & typeof import("./simulation");
