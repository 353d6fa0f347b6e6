// Loads what every program needs, while the command is still busy with other things.
import { readFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import * as path from "node:path";

export interface WarmSdk {
  /** The file of the SDK's own runner. */
  runner: string;
  /** Whether the program has asked if this is a preview. If so, a preview does not show all that an update would do. */
  askedIfPreview(): boolean;
}

/**
 * Loads a module that exports only functions when the first of them is called. The SDK's closure serializer, which
 * only dynamic providers use, brings in a TypeScript compiler and most of npm: two thirds of the SDK's load time.
 */
function defer(file: string): void {
  const standIn = new Module(file);
  const load = (): Record<string, (...args: unknown[]) => unknown> => {
    if (require.cache[file] === standIn) delete require.cache[file];
    return require(file);
  };
  const exports = new Proxy(
    {},
    {
      get:
        (_, name: string) =>
        (...args: unknown[]) =>
          load()[name]?.(...args),
    },
  );
  require.cache[file] ??= Object.assign(standIn, { filename: file, loaded: true, exports });
}

/** The SDK reads its settings at its first use, not when it loads, so it can load before they are known. */
export function loadSdk(): WarmSdk {
  const fromProgram = createRequire(path.resolve("index.js"));
  const runner = fromProgram.resolve("@pulumi/pulumi/cmd/run");
  // The SDK's runner installs a source map library that cannot see tsx's maps. Node's own support can.
  const { prepareStackTrace } = Error;
  try {
    createRequire(runner)("source-map-support/register");
    fromProgram("@pulumi/pulumi/cmd/run/tracing");
    for (const part of ["serializeClosure", "codePaths"])
      defer(fromProgram.resolve(`@pulumi/pulumi/runtime/closure/${part}`));
  } catch {
    // Another SDK has other parts, and loads them itself.
  }
  Error.prepareStackTrace = prepareStackTrace;

  const { runtime } = fromProgram("@pulumi/pulumi");
  const { isDryRun } = runtime;
  let asked = false;
  const watching = Reflect.set(runtime, "isDryRun", () => {
    asked = true;
    return isDryRun();
  });
  return { runner, askedIfPreview: () => asked || !watching };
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
