// Loads the SDK and this library while the program's process waits for Pulumi. They also load faster now than once the
// SDK has attached its debugger. Nothing of the user's is loaded, and nothing is changed in what is.
import { createRequire } from "node:module";
import * as path from "node:path";

/** The SDK's largest dependencies. These read no setting of Pulumi's. */
const libraries = [
  "@grpc/grpc-js",
  "@npmcli/arborist",
  "./typescript-shim",
  ...["resource", "provider", "engine", "callback", "language"].map((name) => `./proto/${name}_grpc_pb`),
];

/** Where the SDK keeps the run's settings, which it reads from the environment when it first needs one. */
const store = "globalStore";

/** The files that were loaded ahead, and may have read the environment. */
let early: string[] = [];

/** What cannot be loaded is skipped. If the SDK needs it, it reports that itself. */
function tryTo(load: () => unknown): void {
  try {
    load();
  } catch {}
}

export function preload(): void {
  // With tracing, the SDK must instrument gRPC before anything loads it.
  if (process.env.TRACEPARENT || store in globalThis) return;
  tryTo(() => {
    const fromSdk = createRequire(createRequire(path.resolve("index.js")).resolve("@pulumi/pulumi"));
    for (const name of libraries) tryTo(() => fromSdk(name));
    const before = new Set(Object.keys(require.cache));
    for (const name of ["./index", "./cmd/run/tracing"]) tryTo(() => fromSdk(name));
    for (const name of ["../actions", "../program/unit"]) tryTo(() => require(name));
    early = Object.keys(require.cache).filter((file) => !before.has(file));
    // The debugger takes its time over each script that is loaded.
    tryTo(() => fromSdk("./runtime/closure/v8Hooks").isInitializedAsync().catch(Boolean));
  });
}

/**
 * Has those files loaded afresh if they could have turned out otherwise: if the SDK has read its settings already, or
 * if `added`, the variables that the program gets only now, has one of Pulumi's from an ESC environment.
 */
export function forgetIfStale(added: Record<string, string>): void {
  const hasSetting = Object.keys(added).some((name) => /^(PULUMI_(?!CONFIG)|TRACEPARENT$|OTEL_)/.test(name));
  if (early.length === 0 || (!hasSetting && !(store in globalThis))) return;
  for (const file of early) delete require.cache[file];
  Reflect.deleteProperty(globalThis, store);
}
