import { createHmac, randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { settingsOf } from "../../src/run/watch/options.js";
import { Store } from "../../src/run/watch/store.js";
import { listen } from "../../src/run/watch/webhooks.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";
import { serve, startWatcher } from "../support/watcher.js";

const secret = "a secret of some length";
const up = { command: "up" };

async function deliver(url, { body = "{}", key = secret, id = randomUUID(), headers = {}, ...init } = {}) {
  const signature = `sha256=${createHmac("sha256", key).update(body).digest("hex")}`;
  const all = Object.entries({ "x-hub-signature-256": signature, "x-github-delivery": id, ...headers });
  const sent = init.chunked ? { body: new Blob([body]).stream(), duplex: "half" } : { body };
  const response = await fetch(url, { method: "POST", ...sent, ...init, headers: all.filter(([, value]) => value) });
  await response.text();
  return response.status;
}

test("a bad delivery is refused, and starts nothing", async () => {
  const accepted = [];
  const listener = await listen({ routes: { "/up": up }, secret, listen: "0" }, async (id) => accepted.push(id) > 0);
  onTestFinished(listener.close);
  expect(listener.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const large = JSON.stringify("x".repeat(1024 * 1024));
  for (const [status, delivery, path = "/up"] of [
    [401, { headers: { "x-hub-signature-256": "" } }],
    [401, { headers: { "x-hub-signature-256": "sha256=abc" } }],
    [401, { key: "another secret" }],
    [413, { body: large }],
    [413, { body: large, chunked: true }],
    [400, { body: '{"cut' }],
    [400, { id: "" }],
    [405, { method: "PUT" }],
    [404, {}, "/constructor"],
    [200, { headers: { "x-github-event": "ping" } }],
  ])
    expect(await deliver(listener.url + path, delivery)).toBe(status);
  expect(accepted).toEqual([]);

  const form = { body: "payload=%7B%7D", headers: { "content-type": "application/x-www-form-urlencoded" } };
  expect(await deliver(`${listener.url}/up`, form)).toBe(202);
});

test("a delivery that cannot be stored is not accepted", async () => {
  const listener = await listen({ routes: { "/up": up }, secret, listen: "0" }, () =>
    Promise.reject(new Error("full")),
  );
  onTestFinished(listener.close);
  expect(await deliver(`${listener.url}/up`)).toBe(503);
});

test("bad settings and a bad file are refused by name", async () => {
  expect(() => settingsOf({ interval: "60" })).toThrow('interval is "60", which is not a duration');
  expect(() => settingsOf({ tries: 0 })).toThrow("tries is 0");
  expect(() => settingsOf({ schedules: [{ cron: "61 * * * *", task: up }] })).toThrow('the schedule "61 * * * *"');
  expect(() => settingsOf({ schedules: [{ cron: "0 0 30 2 *", task: up }] })).toThrow("never due");
  expect(() => settingsOf({ schedules: [{ cron: "@daily", task: { ...up, onlyTrigered: true } }] })).toThrow(
    "not valid",
  );
  await expect(listen({ routes: { "/up": up }, secret: "" })).rejects.toThrow("need a secret");
  await expect(listen({ routes: { up }, secret })).rejects.toThrow("cannot be a webhook's path");
  await expect(listen({ routes: {}, secret, listen: "everywhere" })).rejects.toThrow("cannot listen");

  const folder = mkdtempSync(join(tmpdir(), "watcher-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "state.json");
  const first = await Store.open(file);
  await expect(Store.open(file)).rejects.toMatchObject({ exitCode: 3 });
  await first.close();
  await Store.open(file);
  writeFileSync(file, JSON.stringify({ format: 99, data: {} }));
  await expect(Store.open(file)).rejects.toThrow("a newer changeover");
  writeFileSync(file, "{");
  await expect(Store.open(file)).rejects.toThrow("damaged");
});

const program = `
const fs = require("node:fs");
const pulumi = require("@pulumi/pulumi");
const lab = require("@changeover/lab");
const { Unit, Workflow, http, watch } = require("changeover");
const { origin, token } = process.env;

new Unit("web", {
  heal: true,
  inputs: { feed: watch.url(pulumi.interpolate\`\${origin}/feed/\${pulumi.secret(token)}\`) },
  build(gen) {
    new lab.Thing("vm", { name: gen.name }, { parent: gen });
    gen.verify("check", http.get(origin + "/web/" + gen.number));
  },
});
new Workflow("note", { args: { text: { type: "string" } } }, async (wf, { text }) => {
  await wf.step("write", () => fs.appendFileSync("notes", text));
  await wf.step("wait", http.get(origin + "/gate", { requestTimeout: "5m" }));
});
`;

test("the watcher merges a burst, outlives a kill, and spares a server that it only could not reach", {
  timeout: 900_000,
}, async () => {
  const cloud = await startCloud({ bare: true });
  const seen = [];
  const world = { reachable: true, gateOpen: false };
  const origin = await serve(({ url }, response) => {
    seen.push(url);
    // The way to the old server returns while its successor is being checked.
    if (url === "/web/2") world.reachable = true;
    if (url !== "/gate" || world.gateOpen) response.writeHead(url === "/web/1" && !world.reachable ? 504 : 200).end();
  });
  const token = "a-token-in-a-path";
  const app = deployment(
    cloud,
    { "index.js": program },
    { ...cloud.env, origin, token, CHANGEOVER_WEBHOOK_SECRET: secret },
  );
  await app.up();
  const start = async (...more) => {
    const hooks = ["--webhook", "/up=up", "--webhook", "/note=run note --arg text=hooked", "--listen=0"];
    const watcher = startWatcher(app, ...hooks, "--interval=2s", "--heal-after=1", "--backoff=1ms", ...more);
    return { ...watcher, url: (await watcher.says("started")).text.match(/http:\S+/)[0] };
  };

  // Polls take no lock, and leave no trace.
  let watcher = await start();
  await expect.poll(() => seen.filter((url) => url === "/web/1").length).toBeGreaterThan(2);
  expect((await app.json("history")).last.history).toHaveLength(1);
  expect(watcher.said("acting")).toEqual([]);

  const senders = Array.from({ length: 50 }, async () => {
    for (let count = 0; count < 20; count++) expect(await deliver(`${watcher.url}/up`)).toBe(202);
  });
  await Promise.all(senders);
  expect(await deliver(`${watcher.url}/note`, { id: "once" })).toBe(202);
  await expect.poll(() => seen, { timeout: 240_000 }).toContain("/gate");
  await watcher.kill();
  const before = watcher.said("acting");

  world.gateOpen = true;
  watcher = await start();
  expect(await deliver(`${watcher.url}/note`, { id: "once" })).toBe(200);
  await watcher.says("ran", /^Done: run note/);
  expect(readFileSync(join(app.folder, "notes"), "utf8")).toBe("hooked");

  world.reachable = false;
  await watcher.says("failed", /web 1 passes its checks again, so it stays/);
  await watcher.says("ran", /the last run did not finish\. (Serving now|As recorded.*): web 1\./);
  expect(cloud.resources("Thing")).toHaveLength(1);
  await watcher.stop();
  const ups = [...before, ...watcher.said("acting")].filter((text) => text === "Starting a run: up.");
  expect([1, 2]).toContain(ups.length);
  expect(watcher.seen.text).not.toContain(token);

  // SIGTERM in the middle of a run stops it at a safe point.
  world.gateOpen = false;
  seen.length = 0;
  watcher = await start("--schedule", "* * * * * *=run note --arg text=+scheduled");
  await expect.poll(() => seen, { timeout: 240_000 }).toContain("/gate");
  await watcher.stop();
  expect(readFileSync(join(app.folder, "notes"), "utf8")).toBe("hooked+scheduled");
  const { status } = (await app.json("status")).last;
  expect([status.workflow.state, status.unfinished]).toEqual(["interrupted", undefined]);
});
