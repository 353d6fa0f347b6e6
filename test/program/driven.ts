// A real program's process, driven as the command drives it. A small stand-in for Pulumi's engine accepts every resource.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { urnOf } from "../../src/core/stack/urn.js";
import { Channel } from "../../src/protocol/channel.js";
import { folder } from "../support/action-fixtures.js";

const require = createRequire(resolve("index.js"));
const grpc = require("@grpc/grpc-js");
const { Empty } = require("google-protobuf/google/protobuf/empty_pb");
const { EngineService } = require("@pulumi/pulumi/proto/engine_grpc_pb");
const { ResourceMonitorService } = require("@pulumi/pulumi/proto/resource_grpc_pb");
const messages = require("@pulumi/pulumi/proto/resource_pb");

const prelude = `
const net = require("node:net");
const { setTimeout: sleep } = require("node:timers/promises");
const pulumi = require("@pulumi/pulumi");
const { Fleet, Unit, call, defineAction, ssh, watch } = require("changeover");
class Thing extends pulumi.CustomResource {
  constructor(name, props, opts) {
    super("test:index:Thing", name, { address: undefined, password: undefined, ...props }, opts);
  }
}
`;

async function startEngine(outputsOf) {
  const registered = new Map();
  const server = new grpc.Server();
  const empty = (_, answer) => answer(null, new Empty());
  server.addService(EngineService, { log: empty });
  server.addService(ResourceMonitorService, {
    supportsFeature: ({ request }, answer) =>
      answer(null, new messages.SupportsFeatureResponse().setHassupport(request.getId() === "secrets")),
    registerResourceOutputs: empty,
    async registerResource({ request }, answer) {
      const name = request.getName();
      const urn = urnOf("dev", "app", request.getParent(), request.getType(), name);
      const inputs = request.getObject();
      const object = inputs.constructor.fromJavaScript({ ...inputs.toJavaScript(), ...(await outputsOf(name)) });
      if (request.getCustom()) registered.set(name, request);
      answer(null, new messages.RegisterResourceResponse().setUrn(urn).setId(`id-of-${name}`).setObject(object));
    },
  });
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return { address: `127.0.0.1:${port}`, registered, end: () => server.forceShutdown() };
}

export const firstBuild = { mode: "create", number: 1, reason: "first", why: "" };

/** Starts a program. `outputsOf(name)` gives what the cloud adds to a resource, and may take its time. */
export async function driven(body, directive = {}, outputsOf = () => ({})) {
  const cwd = folder({ "index.js": prelude + body, "package.json": "{}" });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(resolve("node_modules/@pulumi"), join(cwd, "node_modules/@pulumi"));
  symlinkSync(resolve("."), join(cwd, "node_modules/changeover"));
  const engine = await startEngine(outputsOf);
  const child = fork(resolve("dist/pulumi/runner.js"), { cwd, execArgv: [] });
  onTestFinished(() => child.kill("SIGKILL"));
  const exit = once(child, "exit");
  const channel = new Channel((message) => child.send(message));
  child.on("message", (message) => channel.receive(message));
  void exit.then(() => channel.close(new Error("The program ended.")));
  const reports = [];
  channel.handlers.step = (report) => reports.push(report);
  const hostKeys = new Map();
  channel.handlers.hostKey = (name) => hostKeys.get(name);
  channel.handlers.pinHostKey = (name, _, keys) => void hostKeys.set(name, keys);
  const builds = directive.builds ?? { web: firstBuild };
  const args = [`--monitor=${engine.address}`, `--engine=${engine.address}`, "--project=app", "--stack=dev", "."];
  await channel.call(
    "start",
    directive.kind === "preview" ? ["--dry-run", ...args] : args,
    {},
    {
      ...{ kind: "forward", now: 0, logFolder: cwd, builds, planned: Object.keys(builds), needsLibrary: true },
      ...{ counters: {}, existing: {}, params: {}, watched: {}, secrets: [], today: {} },
      ...directive,
    },
  );
  return {
    engine,
    reports,
    call: (...request) => channel.call(...request),
    /** Seals a unit's build, and opens its gate. */
    async serve(unit) {
      const { seal, sealUrn } = await channel.call("seal", unit, undefined);
      const served = { ...seal, id: `${unit} 1`, unit, results: {}, onTrial: false };
      await channel.call("open", { unit, seals: [sealUrn], served: [served], percent: 100 });
      return served;
    },
    /** Lets the process end by itself, and gives its exit code. */
    async leave() {
      await channel.call("stop");
      channel.tell("leave");
      return (await exit)[0];
    },
  };
}
