// Loads the large libraries that the SDK is about to load, while the program's process waits for Pulumi. They also load
// faster now than once the SDK has attached its debugger. The SDK's runtime is left out: that reads the
// environment as it loads, and it is not complete yet.
import { createRequire } from "node:module";
import * as path from "node:path";

const libraries = [
  "@grpc/grpc-js",
  "@npmcli/arborist",
  "@opentelemetry/api",
  "@opentelemetry/resources",
  "@opentelemetry/sdk-trace-base",
  "@opentelemetry/exporter-zipkin",
  "@opentelemetry/instrumentation-grpc",
  "@opentelemetry/sdk-trace-node",
  // The SDK loads a compiler for JavaScript programs too, to serialize functions.
  "./typescript-shim",
  ...["resource", "provider", "engine", "callback", "language"].map((name) => `./proto/${name}_grpc_pb`),
];

/** What cannot be loaded is skipped. If the SDK needs it, it reports that itself. */
function tryTo(load: () => unknown): void {
  try {
    load();
  } catch {}
}

export function preload(): void {
  // With tracing, the SDK must instrument gRPC before anything loads it.
  if (process.env.TRACEPARENT) return;
  tryTo(() => {
    const fromSdk = createRequire(createRequire(path.resolve("index.js")).resolve("@pulumi/pulumi"));
    for (const name of libraries) tryTo(() => fromSdk(name));
    require("zod/mini");
    // The debugger takes its time over each script that is loaded.
    fromSdk("./runtime/closure/v8Hooks")
      .isInitializedAsync()
      .catch(() => {});
  });
}
