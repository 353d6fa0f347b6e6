import { cpSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { parse, stringify } from "yaml";
import { deployment } from "./changeover.js";
import { unchecked } from "./unchecked.js";

/** A deployment of a folder of examples/, unchanged. `configure` adds to its stack's config. */
export function recipe(cloud, name: string, config) {
  const keys = { "deploy-key": cloud.key.privateKey, "deploy-key.pub": cloud.key.publicKey };
  const app = deployment(cloud, keys, unchecked(cloud.env));
  cpSync(join(import.meta.dirname, "../../examples", name), app.folder, { recursive: true });
  const configure = (values) => {
    const file = join(app.folder, "Pulumi.dev.yaml");
    const stack = existsSync(file) ? parse(readFileSync(file, "utf8")) : {};
    const added = Object.fromEntries(Object.entries(values).map(([key, value]) => [`${name}:${key}`, value]));
    app.write({ "Pulumi.dev.yaml": stringify({ ...stack, config: { ...stack.config, ...added } }) });
  };
  configure(config);
  return { ...app, configure, address: () => cloud.resources("FloatingIp")[0].outputs.address };
}

/** Serves HTTP where lab servers reach it, until the test ends. Gives its URL. */
export async function serveOnGateway(cloud, handler) {
  const server = createServer(handler);
  await new Promise((listening) => server.listen(0, cloud.gateway, listening));
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://${cloud.gateway}:${server.address().port}`;
}

/** Waits for something that a running `up` brings about, and fails if that ends first. */
export function during(up: Promise<{ text: string }>, event: Promise<unknown>) {
  return Promise.race([event, up.then(({ text }) => Promise.reject(new Error(`up ended too soon:\n${text}`)))]);
}
