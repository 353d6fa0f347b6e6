// examples/aws, unchanged, on the real AWS provider and the stand-in for a free Pulumi Cloud account. The tests are one story, under one load.
import { readFileSync } from "node:fs";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { Cloud, type Load, request } from "../support/lab.js";
import { reaching } from "../support/site.js";
import { unchecked } from "../support/unchecked.js";

// The provider waits 10 s for each instance that it creates or deletes.
const timeout = 600_000;
const example = (file) => readFileSync(new URL(`../../examples/aws/${file}`, import.meta.url), "utf8");
const move = { op: "update", type: "FloatingIp" };

let cloud: Cloud;
let app: ReturnType<typeof deployment>;
let load: Load;
let url: string;

const release = (page) => app.write({ "site/index.html": page });
const served = async () => (await request(url)).body;

beforeAll(async () => {
  cloud = await Cloud.start();
  const aws = await cloud.startAws();
  const files = {
    "Pulumi.yaml": example("Pulumi.yaml"),
    "index.ts": example("index.ts"),
    "site/index.html": example("site/index.html"),
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
  };
  app = deployment(cloud, files, unchecked({ ...cloud.env, ...aws.env, ...(await cloud.startService()).env }));
  await app.up();
  url = `http://${cloud.resources("FloatingIp")[0].outputs.address}/`;
  load = cloud.load(url, { intervalMs: 100, timeoutMs: 30_000, durationMs: 3_600_000 });
}, timeout);

afterEach(() => expect(load.report.errors).toEqual([]));
afterAll(() => cloud?.stop());

test("a good release takes the Elastic IP, and the previous instance is kept", { timeout }, async () => {
  const first = cloud.serving().name;
  release("<h1>two");
  await app.up();

  await expect.poll(() => load.report.sequence).toEqual([expect.stringContaining("Hello from changeover"), "<h1>two"]);
  const second = cloud.serving().name;
  expect(cloud.moves.map(({ from, to }) => [from, to])).toEqual([
    [undefined, first],
    [first, second],
  ]);
  expect(cloud.servers().map(({ name }) => name)).toEqual([first, second]);
});

describe.runIf(allCases)("and then", { timeout }, () => {
  test("up --refresh rebuilds nothing, though both instances have other public addresses now", async () => {
    expect((await app.up(0, "--refresh")).calls).toEqual([]);
    expect((await app.up()).calls).toEqual([]);
  });

  test("rollback returns to the kept instance, at its new address, and builds nothing", async () => {
    const [kept] = cloud.servers();
    const from = cloud.log.length;
    const { code, text } = await app.run("rollback", "web", "--yes");
    expect(code, text).toBe(0);

    expect(cloud.serving().id).toBe(kept.id);
    expect(await served()).toContain("Hello from changeover");
    expect(cloud.log.slice(from).filter(({ op }) => op === "create")).toEqual([]);
  });

  test("a release that fails its verify step never gets the address", async () => {
    const [moves, before] = [cloud.moves.length, await served()];
    release("no heading");
    expect((await app.up(1)).text).toContain("home page");

    expect(cloud.moves).toHaveLength(moves);
    expect(await served()).toBe(before);
    expect(load.report.sequence).not.toContain("no heading");
  });

  test("a release that breaks once it has the address gives it back", async () => {
    const [live, before] = [cloud.serving().name, await served()];
    release("<h1>three");
    const pause = cloud.faults.pause(move, { when: "after" });
    const running = app.start("up", "--yes");
    await reaching(running, pause.reached);
    await cloud.serving().run("echo broken >/var/www/html/index.html");
    pause.release();
    const { code, text } = await running.done;
    expect(code, text).toBe(1);

    expect(cloud.moves.slice(-2)).toMatchObject([{ from: live }, { to: live }]);
    expect(await served()).toBe(before);
  });

  test("after a kill between the address's move and its checkpoint, one up finishes the release", async () => {
    const previous = cloud.serving().name;
    release("<h1>four");
    const pause = cloud.faults.pause(move, { when: "after" });
    const running = app.start("up", "--yes");
    await reaching(running, pause.reached);
    await running.kill();
    pause.release();
    const successor = cloud.serving().name;

    const { calls } = await app.up();
    expect(calls.filter((call) => call.startsWith("create"))).toEqual([]);
    expect(cloud.serving().name).toBe(successor);
    expect(await served()).toBe("<h1>four");
    expect(cloud.servers().map(({ name }) => name)).toEqual([previous, successor]);
  });

  test("destroy leaves no instance and no address", async () => {
    await load.stop();
    const { code, text } = await app.run("destroy", "--yes");
    expect(code, text).toBe(0);
    expect(cloud.resources()).toEqual([]);
  });
});
