import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { fleetExample, killAt } from "../support/fleet.js";
import { request, startCloud } from "../support/lab.js";

const timeout = 900_000;
const frontOf = (cloud) => cloud.servers().find(({ name }) => name.includes("front"));
const membersOf = (cloud) => cloud.servers().filter(({ name }) => !name.includes("front"));

test("five web servers roll under load, through a kill, with no failed request", { timeout }, async () => {
  const cloud = await startCloud();
  const app = fleetExample(cloud, "web-fleet");
  await app.up();
  const front = frontOf(cloud);
  const old = membersOf(cloud).map(({ id }) => id);
  expect(old).toHaveLength(5);

  const load = cloud.load(`http://${front.address}/`, { intervalMs: 40, durationMs: timeout });
  cloud.resetPeak();
  app.write({ "web-fleet/site/index.html": "<h1>Release 2</h1>" });
  // The balancer has the second batch, and the state does not say so yet.
  const killed = await killAt(app, /stage 2 of 3: .*· web\[2\] 2 .*· front 1 +provision backends/s);
  expect(killed).toContain("web, stage 3 of 3: replace web[4]");
  await app.up();

  const report = await load.stop();
  expect(report.errors).toEqual([]);
  expect(Object.keys(report.bodies)).toEqual(["<h1>Release 1</h1>", "<h1>Release 2</h1>"]);
  expect(cloud.peakServers).toBe(1 + 5 + 2);
  // What was verified before the kill was used, and the balancer is the same server.
  expect(cloud.calls({ op: "create", type: "Server" })).toHaveLength(1 + 5 + 5);
  expect(frontOf(cloud).id).toBe(front.id);
  expect(membersOf(cloud).filter(({ id }) => !old.includes(id))).toHaveLength(5);
  expect(cloud.servers()).toHaveLength(6);
  const backends = (await front.readFile("/etc/nginx/sites-available/default")).match(/\d+\.\d+\.\d+\.\d+/g);
  expect(backends.sort()).toEqual(
    membersOf(cloud)
      .map(({ address }) => address)
      .sort(),
  );
});

test.runIf(allCases)(
  "Prometheus catches a canary with 20% errors and passes a good one through a kill",
  {
    timeout,
  },
  async () => {
    const cloud = await startCloud();
    const app = fleetExample(cloud, "canary");
    const release = (answer) =>
      app.write({ "canary/app/server.py": app.files["canary/app/server.py"].replace('200, "release 1\\n"', answer) });
    await app.up();
    // Prometheus takes up to ten seconds to start on a new target.
    await app.pulumi("config", "set", "watchSeconds", "12");
    const url = `http://${frontOf(cloud).address}/`;
    const ids = () => cloud.servers().map(({ id }) => id);
    const next = async (count) => {
      const bodies = [];
      while (bodies.length < count) bodies.push((await request(url)).body.trim());
      return bodies;
    };
    const before = ids();

    cloud.resetPeak();
    const during = cloud.load(url, { intervalMs: 40, durationMs: timeout });
    release('(500 if number % 5 == 0 else 200), "bad\\n"');
    const { text } = await app.up(1);
    expect(text).toContain("app, stage 2 of 4: try a new app[0] on 50% of the traffic");
    expect(text).toMatch(/app: trial "20%.*" failed\n +The query gave 0\.\d+, above 0\.02/);
    expect((await during.stop()).failures).toBeGreaterThan(0);
    expect(ids()).toEqual(before);
    expect(cloud.peakServers).toBe(1 + 3 + 1);
    expect(new Set(await next(20))).toEqual(new Set(["release 1"]));

    const load = cloud.load(url, { intervalMs: 40, durationMs: timeout });
    release('200, "release 2\\n"');
    await killAt(app, /· app +trial 20%/);
    // The kill has left the canary on its share.
    const { requests, bodies } = load.report;
    const [from, seen] = [requests, bodies["release 2"] ?? 0];
    await expect.poll(() => load.report.requests).toBeGreaterThan(from + 100);
    expect((bodies["release 2"] - seen) / (load.report.requests - from)).toBeCloseTo(0.2, 1);
    expect((await app.up()).text).toMatch(/✓ app +trial 20%, 2 of 2.*✓ app +trial 50%, 2 of 2/s);
    expect((await load.stop()).errors).toEqual([]);
    expect(new Set(await next(20))).toEqual(new Set(["release 2"]));
    expect(cloud.servers()).toHaveLength(1 + 3);
  },
);
