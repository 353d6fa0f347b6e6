import { createHmac } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { digest } from "../../src/format/fingerprint.js";
import { listen } from "../../src/run/watch/listener.js";
import { Notifier } from "../../src/run/watch/notify.js";
import { settingsOf } from "../../src/run/watch/options.js";
import { Store } from "../../src/run/watch/store.js";
import { Webhooks } from "../../src/run/watch/webhooks.js";
import { deliver, secret, serve } from "../support/watcher.js";
import { Rig } from "./rig.js";

const up = { command: "up" };

async function hooks(
  routes,
  { follow, rig = new Rig(), accept = async (marks, task) => rig.watcher.deliver(marks, task, 0) } = {},
) {
  const webhooks = new Webhooks({ routes, secret }, follow);
  const listener = await listen("0", (request, path) => webhooks.answer(request, path, accept));
  onTestFinished(listener.close);
  return { url: listener.url, jobs: () => rig.watcher.memory.jobs };
}

test("a bad delivery is refused, and starts nothing", async () => {
  const { url, jobs } = await hooks({ "/up": up });
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const sized = (bytes) => JSON.stringify("x".repeat(bytes - 2));
  const large = sized(25 * 1024 * 1024 + 1);
  for (const [status, delivery, path = "/up"] of [
    [401, { headers: { "x-hub-signature-256": "" } }],
    [401, { headers: { "x-hub-signature-256": "sha256=abc" } }],
    [401, { key: "another secret" }],
    [401, { headers: { "x-hub-signature-256": "", "x-gitlab-token": "another secret" } }],
    [413, { body: large }],
    [413, { body: large, chunked: true }],
    [400, { body: '{"cut' }],
    [400, { id: "" }],
    [405, { method: "PUT" }],
    [404, {}, "/constructor"],
    [200, { headers: { "x-github-event": "ping" } }],
  ])
    expect(await deliver(url + path, delivery)).toBe(status);
  expect(jobs()).toEqual([]);

  const form = { body: "payload=%7B%7D", headers: { "content-type": "application/x-www-form-urlencoded" } };
  expect([await deliver(`${url}/up`, form), await deliver(`${url}/up`, { body: sized(25 * 1024 * 1024) })]).toEqual([
    202, 202,
  ]);
});

test("a delivery that cannot be stored is not accepted", async () => {
  const { url } = await hooks({ "/up": up }, { accept: () => Promise.reject(new Error("full")) });
  expect(await deliver(`${url}/up`)).toBe(503);
});

describe("a route takes only its event and branch", () => {
  const repository = { id: 1, default_branch: "trunk" };
  const github = (event, body) => ({
    body: JSON.stringify({ repository, ...body }),
    headers: { "x-github-event": event },
  });
  const gitlab = (event, body) => ({
    body: JSON.stringify({ project: repository, ...body }),
    ...{ id: "", headers: { "x-hub-signature-256": "", "x-gitlab-token": secret, "x-gitlab-event": event } },
  });
  const push = (ref, more = {}) => github("push", { ref, after: "ab12", ...more });
  const run = (more = {}) =>
    github("workflow_run", {
      action: "completed",
      workflow_run: {
        event: "push",
        conclusion: "success",
        head_branch: "trunk",
        head_repository: repository,
        ...more,
      },
    });
  const pipeline = (more = {}) =>
    gitlab("Pipeline Hook", {
      object_kind: "pipeline",
      object_attributes: { ref: "trunk", status: "success", source: "push", ...more },
    });
  const deliveries = {
    push: push("refs/heads/trunk"),
    "GitLab's push": gitlab("Push Hook", { object_kind: "push", ref: "refs/heads/trunk", after: "ab12" }),
    "push to main": push("refs/heads/main"),
    "push to release/1": push("refs/heads/release/1"),
    "push with no header": { ...push("refs/heads/feature"), headers: {} },
    deletion: push("refs/heads/trunk", { deleted: true }),
    "GitLab's deletion": gitlab("Push Hook", { object_kind: "push", ref: "refs/heads/trunk", after: "0".repeat(40) }),
    "tag named like the branch": push("refs/tags/trunk"),
    "GitLab's tag": gitlab("Tag Push Hook", { object_kind: "tag_push", ref: "refs/tags/v1", after: "ab12" }),
    issue: github("issues", { action: "opened" }),
    "issue called a push": github("push", { action: "opened", issue: {} }),
    "scan of the branch": github("code_scanning_alert", { action: "created", ref: "refs/heads/trunk" }),
    release: github("release", { action: "published", release: { tag_name: "v1" } }),
    draft: github("release", { action: "created", release: { tag_name: "v1" } }),
    run: run(),
    "failed run": run({ conclusion: "failure" }),
    "fork's run": run({ head_repository: { id: 2 } }),
    pipeline: pipeline(),
    "merge request's pipeline": pipeline({ source: "merge_request_event" }),
    package: github("package", { action: "published", package: { name: "app" } }),
    script: { body: '{ "at": 1 }' },
  };

  test.each([
    [{}, undefined, ["push", "GitLab's push", "script"]],
    [{}, "main", ["push to main", "script"]],
    [{ branch: "release/*" }, undefined, ["push to release/1"]],
    [{ event: "tag", branch: "v*" }, undefined, ["GitLab's tag"]],
    [{ event: "release" }, undefined, ["release"]],
    [{ event: "ci" }, undefined, ["run", "pipeline"]],
    [{ event: "package", branch: "app" }, undefined, ["package"]],
  ])("%j, following %s", async (route, follow, taken) => {
    const { url } = await hooks({ "/up": { task: up, ...route } }, { follow });
    const answers = await Promise.all(
      Object.entries(deliveries).map(async ([name, each]) => [name, await deliver(`${url}/up`, each)]),
    );
    expect(answers).toEqual(Object.keys(deliveries).map((name) => [name, taken.includes(name) ? 202 : 200]));
  });
});

test("a delivery is good for one route, once, also across a restart", async () => {
  const rig = new Rig();
  const own = "the secret of one route";
  const { url, jobs } = await hooks(
    { "/up": up, "/reset": { command: "run", workflow: "reset" }, "/own": { task: up, secret: own } },
    { rig },
  );
  const first = { body: '{ "ref": "refs/heads/main" }', id: "first" };
  expect(await deliver(`${url}/up`, first)).toBe(202);
  rig.start();
  const again = [
    ["/up", {}],
    ["/up", { id: "second" }],
    ["/reset", {}],
    ["/own", {}],
    ["/own", { key: own }],
  ];
  const answers = [];
  for (const [path, change] of again) answers.push(await deliver(url + path, { ...first, ...change }));
  expect([answers, jobs().map(({ task }) => task)]).toEqual([[200, 409, 409, 401, 202], [up]]);
});

test("GitLab's signing token covers the ID, the time and the body", async () => {
  const key = Buffer.from("thirty-two bytes of a made-up key");
  const { url } = await hooks({ "/up": { task: up, secret: `whsec_${key.toString("base64")}` } });
  const body = '{ "object_kind": "push", "ref": "refs/heads/main" }';
  const signature = `v1,old v1,${createHmac("sha256", key).update(`one.1.${body}`).digest("base64")}`;
  const send = (id) =>
    deliver(`${url}/up`, {
      body,
      headers: {
        "x-hub-signature-256": "",
        "webhook-id": id,
        "webhook-timestamp": "1",
        "webhook-signature": signature,
      },
    });
  expect([await send("two"), await send("one"), await send("one")]).toEqual([401, 202, 200]);
});

test.each([
  ["61 * * * *", 'the schedule "61 * * * *"'],
  ["0 0 30 2 *", "never due"],
  ["0 3 * * ? *", "6 fields"],
  ["0 0 3 * * ? 2030", "7 fields"],
  ["0 3 * *", "4 of the 5"],
  ["0 3 1-7 * MON", "both a day and a weekday"],
  ["0 3 ? * 2", "count Sunday as 1"],
])("the schedule %j is refused", (cron, cause) => {
  expect(() => settingsOf({ schedules: [{ cron, task: up }] })).toThrow(cause);
});

test.each(["0 3 * * 1", " 0  3 * * ? ", "0 3 ? * MON", "@weekly"])(
  "the schedule %j is due at the hour that it names",
  (cron) => {
    const [{ nextAfter }] = settingsOf({ schedules: [{ cron, task: up }] }).schedules;
    const next = new Date(nextAfter(new Date(2030, 0, 15, 12, 2).getTime()));
    expect([next.getHours(), next.getMinutes()]).toEqual([cron === "@weekly" ? 0 : 3, 0]);
  },
);

test("bad settings are refused by name", async () => {
  expect(() => settingsOf({ interval: "60" })).toThrow('interval is "60", which is not a duration');
  expect(() => settingsOf({ tries: 0 })).toThrow("tries is 0");
  expect(() => settingsOf({ heartbeat: "example.com" })).toThrow("heartbeat's URL");
  expect(() => settingsOf({ schedules: [{ cron: "@daily", task: { ...up, onlyTrigered: true } }] })).toThrow(
    "not valid",
  );
  for (const [options, cause] of [
    [{ routes: { "/up": up }, secret: "" }, "need a secret"],
    [{ routes: { up }, secret }, "cannot be a webhook's path"],
    [{ routes: { "/up": { task: up, event: "main" } }, secret }, 'event of the webhook /up is "main"'],
    [{ routes: { "/up": { task: up, brnach: "main" } }, secret }, 'no option "brnach"'],
  ])
    expect(() => new Webhooks(options, undefined)).toThrow(cause);
  await expect(listen("everywhere", async () => [200, ""])).rejects.toThrow("cannot listen");
});

describe("the watcher's file", () => {
  const fresh = () => {
    const folder = mkdtempSync(join(tmpdir(), "watcher-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    return join(folder, "state.json");
  };

  test("serves one watcher, and is refused by name if it is bad", async () => {
    const file = fresh();
    const first = await Store.open(file);
    await expect(Store.open(file)).rejects.toMatchObject({ exitCode: 3 });
    await first.close();
    await Store.open(file);
    writeFileSync(file, JSON.stringify({ format: 99, data: {} }));
    await expect(Store.open(file)).rejects.toThrow("a newer changeover");
    writeFileSync(file, "{");
    await expect(Store.open(file)).rejects.toThrow("damaged");
  });

  test("of release 0.1.0 opens with its jobs, its deliveries and its count of rebuilds", async () => {
    const file = fresh();
    const memory = {
      jobs: [{ task: up, first: 0, last: 0, tries: 0 }],
      deliveries: [digest(["/up", "old"]).slice(0, 16)],
      attempts: { moved: { cause: "0123", count: 3, builds: 3, at: 0, succeeded: false } },
      rebuilds: [{ at: 0, heal: false }],
      due: {},
    };
    writeFileSync(file, JSON.stringify({ format: 1, data: { memory } }));
    const rig = new Rig({ maxRebuilds: 1 }).start((await Store.open(file)).memory);
    expect(await deliver(`${(await hooks({ "/up": up }, { rig })).url}/up`, { id: "old" })).toBe(200);
    expect(rig.poll(1441 * 60_000, {}).runs).toMatchObject([{ why: "up", at: 86_400_000 }]);
  });
});

test("an undelivered notification is kept, and sent later, in order and with its own time", async () => {
  const [posts, warnings] = [[], []];
  let isUp = false;
  const url = await serve(async (request, response) => {
    const { text: said } = JSON.parse(await text(request));
    if (isUp && !said.includes("refused")) posts.push(said);
    response.writeHead(said.includes("refused") ? 400 : isUp ? 200 : 503).end();
  });
  let outbox = [
    ["old", 0],
    ["refused", 0],
    ["new", Date.now()],
  ].map(([text, at]) => ({ at, status: "problem", text }));
  const kept = { messages: () => outbox, sent: (message) => (outbox = outbox.filter((each) => each !== message)) };
  const notifier = new Notifier(url, { project: "app", stack: "dev" }, kept, {
    warn: (text) => warnings.push(text),
    wake() {},
  });
  await notifier.close();
  expect([outbox.length, warnings]).toEqual([3, [expect.stringContaining("answered 503")]]);
  isUp = true;
  await notifier.close();
  expect(posts).toEqual(["app/dev: old (This is from 1970-01-01T00:00:00.000Z.)", "app/dev: new"]);
  expect([outbox, warnings.at(-1)]).toEqual([[], "A notification was refused, and is dropped: refused"]);
});
