import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { commitAll, git } from "../support/git.js";
import { startCloud } from "../support/lab.js";
import { deliver, secret, serve, startWatcher } from "../support/watcher.js";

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

test.runIf(allCases)(
  "the watcher merges a burst, outlives a kill, and spares a server that it only could not reach",
  {
    timeout: 900_000,
  },
  async () => {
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
    expect(await deliver(`${watcher.url}/note`, { id: "once", body: "{}" })).toBe(202);
    await expect.poll(() => seen, { timeout: 240_000 }).toContain("/gate");
    await watcher.kill();
    const before = watcher.said("acting");

    world.gateOpen = true;
    watcher = await start();
    expect(await deliver(`${watcher.url}/note`, { id: "once", body: "{}" })).toBe(200);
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
    watcher = await start("--schedule", "* * * * *=run note --arg text=+scheduled");
    await expect.poll(() => seen, { timeout: 240_000 }).toContain("/gate");
    await watcher.stop();
    expect(readFileSync(join(app.folder, "notes"), "utf8")).toBe("hooked+scheduled");
    const { status } = (await app.json("status")).last;
    expect([status.workflow.state, status.unfinished]).toEqual(["interrupted", undefined]);
  },
);

test("with edits waiting in its folder, the watcher heals from the deployed commit", async () => {
  const cloud = await startCloud({ bare: true });
  const origin = await serve(({ url }, response) =>
    response.writeHead(url === "/web/1" && cloud.isDown ? 504 : 200).end(),
  );
  const files = { "index.js": program, ".gitignore": "node_modules/\n" };
  const app = deployment(cloud, files, { ...cloud.env, origin, token: "a-token-in-a-path" });
  await app.pulumi("stack", "init");
  await git(app.folder, "init");
  await commitAll(app.folder, "first");
  await app.up();

  app.write({ "index.js": "An edit that is half done." });
  cloud.isDown = true;
  const watcher = startWatcher(app, "--interval=1h", "--heal-after=1");
  await watcher.says("ran", /^Done: web 1 keeps failing its checks\. Serving now: web 2\.$/);
  await watcher.kill();
  expect(cloud.resources("Thing").map(({ inputs }) => inputs.name)).toEqual([expect.stringMatching(/^web-dev-2-/)]);
});

const withPeople = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const { Unit, http, watch } = require("changeover");
const check = (gen) => http.get(process.env.origin + "/" + gen.name.replace(/-dev|-[^-]*$/g, ""));
const server = (gen) => new lab.Server("vm", { name: gen.name }, { parent: gen });
new Unit("web", {
  heal: true,
  promote: "manual",
  inputs: { release: watch.value("release", () => fs.readFileSync("release", "utf8")) },
  build: (gen) => void (server(gen), gen.verify("check", check(gen), { retries: 0 })),
});
new Unit("worker", {
  heal: true,
  build(gen) {
    server(gen);
    gen.verify("check", check(gen), { retries: 0 });
    gen.handOver("stop", check(gen), { retries: 0 });
  },
});
`;

test.runIf(allCases)("the watcher leaves a candidate and a hand-over to a person", { timeout: 1_800_000 }, async () => {
  const cloud = await startCloud({ bare: true });
  const dead = new Set();
  const origin = await serve(({ url }, response) => response.writeHead(dead.has(url) ? 504 : 200).end());
  const app = deployment(cloud, { "index.js": withPeople, release: "v1" }, { ...cloud.env, origin });
  await app.up();
  const watcher = startWatcher(app, "--interval=10s", "--heal-after=1", "--drift-interval=60s");
  const byHand = (...args) => app.run(...args, "--yes", "--wait-for-lock=5m");

  app.write({ release: "v2" });
  await watcher.says("ran", /^Ready: value release moved\. web 2 was verified and left for/);
  await watcher.says("problem", /^web 2 waits for `changeover promote`/);

  dead.add("/worker-1");
  await watcher.says("failed", /^This needs you: worker 1 keeps failing.*--assume-stopped/);
  await cloud.delete(cloud.servers().find(({ name }) => name.startsWith("worker-dev-1")).id);
  await watcher.says("recovered", /^worker \d is live/);
  expect.soft(await app.states()).toMatchObject({ "web 1": "live", "web 2": "verified" });

  expect.soft(await byHand("discard")).toMatchObject({
    code: 0,
    text: expect.stringMatching(/v2\s+of\s+the\s+watched\s+value\s+release\s+is\s+skipped/),
  });
  app.write({ release: "v3" });
  await watcher.says("ran", /^Ready: value release moved\. web 3 /);
  await watcher.stop();
  expect.soft(await byHand("promote")).toMatchObject({ code: 0 });
  expect.soft(cloud.calls({ op: "create", where: ({ inputs }) => inputs.name.startsWith("web") })).toHaveLength(3);
});
