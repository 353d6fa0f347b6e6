import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished } from "vitest";

/** Starts `changeover watch` on a deployment. It is killed with the running test. */
export function startWatcher(app, ...args: string[]) {
  const running = app.start("watch", "--json", ...args);
  onTestFinished(() => running.kill());
  const events = () => running.seen.stdout.split("\n").slice(0, -1).map(JSON.parse);
  const said = (status: string) => events().filter((event) => event.type === "watch" && event.status === status);
  return {
    ...running,
    events,
    /** The texts of the watcher's events with this status. */
    said: (status: string) => said(status).map(({ text }) => text),
    /** Waits until `count` events with this status match, and returns the last. */
    async says(status: string, pattern = /./, count = 1) {
      const found = () => said(status).filter(({ text }) => pattern.test(text))[count - 1];
      const isOver = () => found() !== undefined || running.child.exitCode !== null;
      await expect
        .poll(isOver, { timeout: 600_000 })
        .toBe(true)
        .catch(() => {});
      if (!found()) throw new Error(`The watcher never said ${status} ${pattern}:\n${running.seen.text}`);
      return found();
    },
    async stop() {
      running.child.kill("SIGTERM");
      expect(await running.done).toMatchObject({ code: 0 });
    },
  };
}

/** Serves HTTP until the running test ends, and returns the origin. */
export async function serve(handler, host = "127.0.0.1") {
  const server = createServer(handler).listen(0, host);
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://${host}:${server.address().port}`;
}

export const secret = "a secret of some length";

/** Sends a delivery as GitHub does, and returns the status. An empty header is left out. */
export async function deliver(
  url,
  { body = JSON.stringify({ id: randomUUID() }), key = secret, id = randomUUID(), headers = {}, ...init } = {},
) {
  const signature = `sha256=${createHmac("sha256", key).update(body).digest("hex")}`;
  const all = Object.entries({ "x-hub-signature-256": signature, "x-github-delivery": id, ...headers });
  const sent = init.chunked ? { body: new Blob([body]).stream(), duplex: "half" } : { body };
  const response = await fetch(url, { method: "POST", ...sent, ...init, headers: all.filter(([, value]) => value) });
  await response.text();
  return response.status;
}
