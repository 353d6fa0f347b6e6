// Loads what every program needs, while the command is still busy with other things.
import { readFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import * as path from "node:path";

export interface WarmSdk {
  /** Hands over to the SDK's own runner. */
  run(args: string[]): void;
  /** Whether the program has asked if this is a preview. If so, a preview does not show all that an update would do. */
  askedIfPreview(): boolean;
}

type Exports = Record<string, unknown>;

/** Gives a module's export of this name, or a substitute. `load` loads the real module. */
type StandIn = (name: string, load: () => Exports) => unknown;

const onFirstUse: StandIn = (name, load) => load()[name];

const onFirstCall: StandIn =
  (name, load) =>
  (...args: unknown[]) =>
    Reflect.apply(load()[name] as () => unknown, undefined, args);

/** What `act` loads gets stand-ins for these modules. Whatever asks for them later gets the real ones. */
function withStandIns(from: NodeJS.Require, standIns: Record<string, StandIn>, act: () => void): void {
  const withdrawals = Object.entries(standIns).map(([id, standIn]) => {
    const file = resolved(from, id);
    if (!file || require.cache[file]) return () => {};
    const withdraw = (): void => void (require.cache[file] === module && delete require.cache[file]);
    const load = (): Exports => {
      withdraw();
      return require(file);
    };
    const exports = new Proxy({}, { get: (_, name: string) => name === "__esModule" || standIn(name, load) });
    const module = Object.assign(new Module(file), { filename: file, loaded: true, exports });
    require.cache[file] = module;
    return withdraw;
  });
  try {
    act();
  } finally {
    for (const withdraw of withdrawals) withdraw();
  }
}

/** Another SDK may have other parts. */
function resolved(from: NodeJS.Require, id: string): string | undefined {
  try {
    return from.resolve(id);
  } catch {
    return undefined;
  }
}

/** Together, these are most of the SDK's load time. */
const seldomUsed: Record<string, StandIn> = {
  // The closure serializer serves only dynamic providers, and brings in a TypeScript compiler and most of npm.
  "../../runtime/closure/serializeClosure": onFirstCall,
  "../../runtime/closure/codePaths": onFirstCall,
  ...Object.fromEntries(
    ["resources", "sdk-trace-base", "sdk-trace-node", "exporter-zipkin", "instrumentation", "instrumentation-grpc"].map(
      (name) => [`@opentelemetry/${name}`, onFirstUse],
    ),
  ),
};

/** The runner would attach a debugger, which slows all that follows. The closure serializer attaches it when it needs it. */
const noDebugger: Record<string, StandIn> = {
  "../../runtime/closure/v8Hooks": (name, load) => (name === "isInitializedAsync" ? async () => {} : load()[name]),
};

/** The SDK reads its settings at its first use, not when it loads, so it can load before they are known. */
export function loadSdk(): WarmSdk {
  const fromProgram = createRequire(path.resolve("index.js"));
  const runner = fromProgram.resolve("@pulumi/pulumi/cmd/run");
  const fromRunner = createRequire(runner);
  // The SDK's runner installs a source map library that cannot see tsx's maps. Node's own support can.
  const { prepareStackTrace } = Error;
  withStandIns(fromRunner, seldomUsed, () => {
    for (const id of ["source-map-support/register", "./tracing", "../.."])
      if (resolved(fromRunner, id)) fromRunner(id);
  });
  Error.prepareStackTrace = prepareStackTrace;
  // The library's index joins the pass, so it must wait. Its parts need not.
  if (resolved(fromProgram, "changeover") === require.resolve(".."))
    for (const part of ["actions", "program/fleet", "program/unit", "program/workflow", "watch"]) require(`../${part}`);

  const { runtime, log } = fromProgram("@pulumi/pulumi");
  // The SDK sends the engine several debug messages for each resource, one call after another, and nothing shows them.
  Reflect.set(log, "debug", async () => {});
  const { isDryRun } = runtime;
  let asked = false;
  const watching = Reflect.set(runtime, "isDryRun", () => {
    asked = true;
    return isDryRun();
  });
  const run = (args: string[]): void => {
    process.argv = [process.execPath, runner, ...args];
    withStandIns(fromRunner, noDebugger, () => require(runner));
  };
  return { run, askedIfPreview: () => asked || !watching };
}

/** tsx loads TypeScript without checking types. Its hook for ES modules starts a thread, so it waits until it is needed. */
export function loadTypeScript(isModule: boolean): void {
  const { extensions } = require;
  const native = extensions[".js"];
  require("tsx/cjs");
  let hooked = false;
  const hookModules = (): void => {
    // This entry registers itself. The CommonJS build of tsx/esm/api looks for its hooks in the wrong folder.
    if (!hooked) require("tsx/esm");
    hooked = true;
  };
  if (isModule) hookModules();
  for (const extension of [".js", ".ts"] as const) {
    const transforming = extensions[extension];
    extensions[extension] = (module, file) => {
      const installed =
        file.includes(`${path.sep}node_modules${path.sep}`) || file.startsWith(path.join(__dirname, ".."));
      if (installed && /\.c?js$/.test(file)) return native(module, file);
      if (!hooked && /\bimport\(/.test(readFileSync(file, "utf8"))) hookModules();
      return transforming?.(module, file);
    };
  }
}

/** Has tsx compile a CommonJS entry into its cache, and runs none of it. */
export function precompile(entry: string): void {
  try {
    const file = require.resolve(path.resolve(entry));
    if (file.endsWith(".ts"))
      require.extensions[".ts"]?.(Object.assign(new Module(file), { _compile: () => {} }), file);
  } catch {
    // Loading it will say what is wrong.
  }
}
