// Each template through `changeover drill`: a release, a failed one, a kill in the switch and a rollback. The lab's own
// client and the cloud's log judge it too.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { drilled, stacksOf, template, templateFile } from "../support/template.js";

const numberOf = (name) => Number(/-(\d+)-[\da-f]{6}$/.exec(name)?.[1]);
const only = (calls, op, type) => calls.filter((call) => call.op === op && call.type === type);
const newestAddress = (cloud, type) => () => `http://${cloud.resources(type).at(-1).outputs.address}/`;

function expectPassed({ code, text, load }) {
  expect.soft(code, text).toBe(0);
  expect.soft(text).toMatch(/✓ release.*✓ failed release.*✓ kill.*✓ rollback.*None of \d+ requests failed/s);
  expect.soft(load.errors).toEqual([]);
  expect.soft(load.requests).toBeGreaterThan(100);
}

/** The generations that the address was on: the failed one is left again, and the killed switch is finished and undone. */
const holders = (calls) => calls.flatMap(({ moves }) => moves.map(({ to }) => numberOf(to)));

describe.runIf(allCases)("a template", { timeout: 1_800_000 }, () => {
  test("hetzner passes a drill beside its own stack, and refuses a server that lacks the address", async () => {
    const cloud = await startCloud();
    const app = template(cloud, "hetzner");
    await app.up();
    await app.pulumi("stack", "select");
    const ours = cloud.resources().map(({ id }) => id);
    const untouched = async () => [
      (await app.pulumi("stack", "export")).stdout,
      (await app.pulumi("config")).stdout,
      readFileSync(join(app.folder, "Pulumi.dev.yaml"), "utf8"),
    ];
    const [before, from] = [await untouched(), cloud.log.length];
    const visitors = cloud.load(newestAddress(cloud, "FloatingIp")(), { intervalMs: 200 });

    const drill = await drilled(cloud, app, newestAddress(cloud, "FloatingIp"));
    expectPassed(drill);
    expect.soft(holders(drill.calls)).toEqual([2, 3, 2, 4, 2]);
    expect.soft(cloud.resources().map(({ id }) => id)).toEqual(ours);
    expect.soft(cloud.log.slice(from).filter(({ id }) => ours.includes(id))).toEqual([]);
    expect.soft(await untouched()).toEqual(before);
    expect.soft(await stacksOf(app)).toEqual(["dev*", "dev.changeover"]);

    const moves = cloud.moves.length;
    app.write({ "index.ts": templateFile("hetzner", "index.ts").replace(/ *gen.provision\("address",.*/, "") });
    expect((await app.up(1)).text).toContain("This server lacks the floating IP.");
    expect(cloud.moves).toHaveLength(moves);
    expect(await visitors.stop()).toMatchObject({ failures: 0 });
  });

  test("digitalocean passes a drill", async () => {
    const cloud = await startCloud();
    const drill = await drilled(cloud, template(cloud, "digitalocean"), newestAddress(cloud, "FloatingIp"));
    expectPassed(drill);
    expect.soft(holders(drill.calls)).toEqual([2, 3, 2, 4, 5]);
    expect(cloud.resources()).toEqual([]);
  });

  test("dns passes a drill behind a caching resolver, and no server goes within the TTL", async () => {
    const cloud = await startCloud();
    const dns = await cloud.startDns();
    const ttl = 15;
    const app = template(cloud, "dns", { domain: dns.zone, ttl });
    const drill = await drilled(cloud, app, (stack) => `http://${stack}.${dns.zone}/`, { prefix: dns.prefix });
    expectPassed(drill);

    const [updates, deletes] = [only(drill.calls, "update", "DnsRecord"), only(drill.calls, "delete", "Server")];
    expect.soft(updates).toHaveLength(5);
    expect.soft(deletes.map(({ name }) => numberOf(name))).toEqual([1, 3, 2, 4]);
    for (const { time } of deletes)
      expect.soft(time - updates.findLast(({ ended }) => ended < time).ended).toBeGreaterThan(1000 * ttl);
    expect(cloud.resources()).toEqual([]);
  });

  test("linode passes a drill", async () => {
    const cloud = await startCloud();
    const app = template(cloud, "linode", { servers: 2, drainSeconds: 3 });
    const drill = await drilled(cloud, app, newestAddress(cloud, "LoadBalancer"));
    expectPassed(drill);
    expect.soft(only(drill.calls, "create", "Server")).toEqual([]);
    expect.soft(only(drill.calls, "delete", "BalancerTarget").length).toBeGreaterThanOrEqual(7);
    expect(cloud.resources()).toEqual([]);
  });

  test("linode is created together, resized in turn, and keeps a bad release from its visitors", async () => {
    const cloud = await startCloud();
    const app = template(cloud, "linode", { drainSeconds: 3 });
    const together = cloud.faults.pause({ op: "create", type: "Server" }, { times: 3 });
    const first = app.up();
    await Promise.race([first, expect.poll(() => together.hits, { timeout: 120_000 }).toBe(3)]);
    together.release();
    await first;
    const visitors = cloud.load(newestAddress(cloud, "LoadBalancer")(), { durationMs: 1_800_000 });

    await app.pulumi("config", "set", "type", "g6-standard-1");
    const inTurn = cloud
      .servers()
      .map(({ name }) => name)
      .sort()
      .flatMap((name) => [`delete BalancerTarget ${name}`, `update Server ${name}`, `create BalancerTarget ${name}`]);
    expect.soft((await app.up()).calls).toEqual(inTurn);
    expect
      .soft(cloud.servers().map(({ boots, inputs }) => [boots, inputs.type]))
      .toEqual(Array(3).fill([2, "g6-standard-1"]));

    // The template gives a server three minutes to boot.
    app.write({
      "index.ts": templateFile("linode", "index.ts").replace('"3m"', '"5s"'),
      "site/index.html": "no heading",
    });
    expect.soft((await app.up(1)).text).toContain("home page");
    expect.soft(cloud.resources("BalancerTarget")).toHaveLength(2);
    expect(await visitors.stop()).toMatchObject({ errors: [], sequence: [expect.stringContaining("<h1>")] });
  });

  test("aws passes a drill behind its Elastic IP", async () => {
    const cloud = await startCloud();
    const app = template(cloud, "aws", {}, (await cloud.startAws()).env);
    const drill = await drilled(cloud, app, newestAddress(cloud, "FloatingIp"));
    expectPassed(drill);
    expect.soft(holders(drill.calls)).toEqual([2, 3, 2, 4, 2]);
    expect(cloud.resources()).toEqual([]);
  });

  test("aws with the instance on the Eip itself has a gap, and the plan names it", async () => {
    const cloud = await startCloud();
    const app = template(cloud, "aws", {}, (await cloud.startAws()).env);
    const direct = templateFile("aws", "index.ts").replace('domain: "vpc"', "$&, instance: web.outputs.id");
    app.write({ "index.ts": direct.replace(/ *new aws.ec2.EipAssociation.*/, "") });
    await app.up();
    app.write({ "site/index.html": "<h1>two" });

    expect((await app.up()).text).toMatch(/"ip" \(index.ts:\d+\) leaves a gap.*Use an aws.ec2.EipAssociation/);
    expect(cloud.moves.map(({ to }) => to && numberOf(to))).toEqual([1, undefined, 2]);
  });

  test("aws passes a drill as a fleet, and each instance outlasts its deregistration", async () => {
    const cloud = await startCloud();
    const drainSeconds = 8;
    const app = template(cloud, "aws", { servers: 2, drainSeconds }, (await cloud.startAws()).env);
    const drill = await drilled(cloud, app, newestAddress(cloud, "LoadBalancer"));
    expectPassed(drill);

    const deletes = only(drill.calls, "delete", "Server");
    expect.soft(deletes).toHaveLength(7);
    for (const { id, name, time } of deletes) {
      const left = only(drill.calls, "delete", "BalancerTarget").findLast(({ inputs }) => inputs.serverId === id);
      expect.soft(time - left.ended, name).toBeGreaterThan(1000 * drainSeconds);
    }
    expect(cloud.resources()).toEqual([]);
  });
});
