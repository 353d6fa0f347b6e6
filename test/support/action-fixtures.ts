import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, onTestFinished } from "vitest";
import { generation } from "./action-context";
import { Cloud } from "./lab";

/** A folder that goes with the test. A name that ends in "/" is a folder; `{ link }`, `{ executable }` and `{ text, mode }` are those. */
export function folder(contents = {}) {
  const root = mkdtempSync(join(tmpdir(), "actions-test-"));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(contents)) {
    const path = join(root, name);
    mkdirSync(name.endsWith("/") ? path : dirname(path), { recursive: true });
    if (name.endsWith("/")) continue;
    if (typeof content.link === "string") symlinkSync(content.link, path);
    else {
      const mode = content.mode ?? (content.executable ? 0o755 : 0o644);
      writeFileSync(path, content.executable ?? content.text ?? content, { mode });
    }
  }
  return root;
}

/** One lab server for a whole file, and a fresh generation for each test. */
export function sharedServer() {
  const world = {
    /** Another server, and a connection to it. */
    async another(name, inputs) {
      const server = await world.cloud.createServer(name, inputs);
      return { server, host: { host: server.address, user: "root", privateKey: world.cloud.key.privateKey } };
    },
  };
  beforeAll(async () => {
    world.cloud = await Cloud.start();
    Object.assign(world, await world.another("server"));
  });
  beforeEach(() => {
    world.gen = generation();
  });
  afterEach(() => world.gen.endPass());
  afterAll(() => world.cloud.stop());
  return world;
}

/** The command lines that contain `text`, of all processes in the lab and its servers. */
export function processesWith(text) {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const line = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
        return line.includes(text) ? [line] : [];
      } catch {
        return [];
      }
    });
}

/** Starts a server on loopback until the test ends, and returns its port. */
export async function listen(server, host = "127.0.0.1") {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await new Promise((resolve) => server.listen(0, host, resolve));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** A port on which nothing listens. */
export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}
