import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { bareFleets, fleetExample } from "../support/fleet.js";
import { startCloud } from "../support/lab.js";

const timeout = 900_000;
const about = (name, lines) => lines.filter((line) => new RegExp(`\\b${name}[[:]`).test(line));

/** Calls within a batch come in any order, so each run of one kind becomes one sorted line. */
function inWaves(calls) {
  const waves = [];
  for (const call of calls) {
    const kind = call.split(" ")[0];
    if (/^(create|delete)$/.test(kind) && waves.at(-1)?.[0].startsWith(kind)) waves.at(-1).push(call);
    else waves.push([call]);
  }
  return waves.map((wave) => wave.sort().join(", "));
}

test.runIf(allCases)("fleets are created together, and roll, grow and shrink in turn", { timeout }, async () => {
  const cloud = await startCloud({ bare: true });
  const app = bareFleets(cloud);
  const fleets = {
    web: { size: ["a", "b"] },
    half: { size: 4, update: ["rolling", { batch: "50%" }] },
    tight: { size: 2, update: ["rolling", { deleteFirst: true }] },
    grown: { size: 1 },
    shrunk: { size: ["x", "eu/y::$1", "z"] },
    emptied: { size: 2, minHealthy: 1 },
  };
  // No member of this fleet is created before all four have begun.
  const creates = cloud.faults.pause({ op: "create", name: /^half-\d/ }, { times: Infinity });
  const first = app.deploy(fleets);
  await Promise.race([first, expect.poll(() => creates.hits, { timeout: 180_000 }).toBe(4)]);
  creates.release();
  await first;

  const changed = {
    web: fleets.web,
    half: { ...fleets.half, release: "v2" },
    tight: { ...fleets.tight, release: "v2" },
    grown: { size: 3 },
    shrunk: { size: ["z", "x"] },
    emptied: { size: 0, minHealthy: 1 },
  };
  const { calls, steps, text } = await app.deploy(changed, { command: ["replace", "web[a]"] });
  const seen = (name) => inWaves(about(name, calls));
  expect(seen("web")).toEqual(["create web[a] 2", "web: web[a] 2, web[b] 1", "delete web[a] 1"]);
  expect(seen("half")).toEqual([
    "create half[0] 2, create half[1] 2",
    "half: half[0] 2, half[1] 2, half[2] 1, half[3] 1",
    "delete half[0] 1, delete half[1] 1",
    "create half[2] 2, create half[3] 2",
    "half: half[0] 2, half[1] 2, half[2] 2, half[3] 2",
    "delete half[2] 1, delete half[3] 1",
  ]);
  expect(seen("tight")).toEqual([
    ...["tight: tight[1] 1", "delete tight[0] 1", "create tight[0] 2", "tight: tight[0] 2, tight[1] 1"],
    ...["tight: tight[0] 2", "delete tight[1] 1", "create tight[1] 2", "tight: tight[0] 2, tight[1] 2"],
  ]);
  expect(seen("grown")).toEqual(["create grown[1] 1, create grown[2] 1", "grown: grown[0] 1, grown[1] 1, grown[2] 1"]);
  expect(seen("shrunk")).toEqual(["shrunk: shrunk[z] 1, shrunk[x] 1", "delete shrunk[eu/y::$1] 1"]);
  expect(seen("emptied")).toEqual(["emptied: ", "delete emptied[0] 1, delete emptied[1] 1"]);
  expect(about("grown", steps).sort()).toEqual(["verify grown[1] 1", "verify grown[2] 1"]);
  expect(about("shrunk", steps).slice(-3).sort()).toEqual([
    "retire shrunk[eu/y::$1] 1",
    "verify shrunk[x] 1",
    "verify shrunk[z] 1",
  ]);
  expect(text).toContain(
    "  half, stage 1 of 2: replace half[0], half[1]\n  half, stage 2 of 2: replace half[2], half[3]\n",
  );
  expect(text).toContain("  tight, stage 1 of 4: remove tight[0]\n  tight, stage 2 of 4: create tight[0]\n");
});

test.runIf(allCases)(
  "a failure leaves a mixed fleet, and the next up goes on or back, the balancer with it",
  { timeout },
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = bareFleets(cloud);
    const web = (release, more = {}) => ({ web: { size: ["a", "b", "c"], balancer: true, release, ...more } });
    const balanced = ({ steps }) => steps.filter((line) => line.startsWith("balance")).map((line) => line.slice(8));
    await app.deploy(web("v1"));

    const failed = await app.deploy(web("v2"), { failing: ["verify web[b] 2"], code: 1 });
    expect(failed.calls).toEqual(["create web[a] 2", "delete web[a] 1", "create web[b] 2"]);
    expect(balanced(failed)).toEqual(["web[a] 2, web[b] 1, web[c] 1"]);
    expect(failed.steps).not.toContain("install front");
    const { text } = await app.run("status");
    expect(text).toMatch(/front 1 +live {2}/);
    expect(text).toContain("mixed: 2 of the 3 members of web are outdated");
    expect(text).toMatch(
      /web\[a\] 2 +live {2}.*web\[b\] 2 +tainted.*web\[b\] 1 +live, outdated.*web\[c\] 1 +live, outdated/s,
    );

    // It goes on with the unhealthy member. The next batch fails its confirm step, and goes back.
    const refused = "web[a] 2, web[b] 3, web[c] 2";
    const onward = await app.deploy(web("v2"), { failing: ["verify web[c] 1", `confirm ${refused}`], code: 1 });
    expect(onward.text).toContain("web[c] 1 is not healthy: verify web[c] 1 is broken");
    expect(balanced(onward)).toEqual(["web[a] 2, web[b] 1, web[c] 2", refused, "web[a] 2, web[b] 1, web[c] 2"]);
    expect(onward.steps).not.toContain("install front");
    expect(onward.steps.at(-1)).toBe("retire web[b] 3");
    expect(app.servers()).toEqual(["front 1", "web[a] 2", "web[b] 1", "web[c] 2"]);

    const back = await app.deploy(web("v1", { keepPrevious: "1h" }), { failing: ["verify web[c] 2"] });
    expect(back.calls).toEqual(["create web[c] 3", "create web[a] 3"]);
    expect(balanced(back).at(-1)).toBe("web[a] 3, web[b] 1, web[c] 3");
    expect(back.text.split("Serving now")[1]).not.toContain("outdated");

    const rolledBack = await app.deploy(web("v1", { keepPrevious: "1h" }), { command: ["rollback", "web[a]"] });
    expect(rolledBack.steps).toEqual(["verify web[a] 2", "balance web[a] 2, web[b] 1, web[c] 3", "retire web[a] 3"]);
    expect(rolledBack.calls).toEqual(["delete web[a] 3"]);
  },
);

test.runIf(allCases)(
  "a failed join is followed by leave, and a shrinking cluster keeps each majority",
  { timeout },
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = bareFleets(cloud);
    const db = (keys) => ({ db: { size: [...keys], cluster: true } });
    const peers = (keys) => [...keys].map((key) => `db[${key}] 1`).join(", ");
    const first = await app.deploy(db("abcde"));
    expect(first.steps.filter((line) => !line.startsWith("verify")).sort()).toEqual(
      [..."abcde"].map((key) => `bootstrap db[${key}] 1 with ${peers("abcde")}`),
    );

    const joining = `join db[f] 1 with ${peers("bcdea")}`;
    const grown = await app.deploy(db("abcdef"), { failing: ["verify db[a] 1", joining], code: 1 });
    expect(grown.steps.filter((line) => !line.startsWith("verify"))).toEqual([
      joining,
      `leave db[f] 1 with ${peers("bcdea")}`,
    ]);
    expect(grown.calls).toEqual(["create db[f] 1", "delete db[f] 1"]);

    // Two healthy members are a majority of the three that stay, but not of the four on the way there.
    const shrunk = await app.deploy(db("abc"), { failing: ["verify db[a] 1", "verify db[b] 1"], code: 1 });
    expect(shrunk.text).toContain("would leave 2 healthy of the 3 that db needs");
    expect(shrunk.calls).toEqual([]);
  },
);

test.runIf(allCases)(
  "in place, each server is back from its reboot before the next, and none is replaced",
  { timeout },
  async () => {
    const cloud = await startCloud({ bootDelayMs: 500 });
    const program = (size, image) => `
    const lab = require("@changeover/lab");
    const { Fleet, Unit, inPlace, tcp } = require("changeover");
    function build(gen) {
      const vm = new lab.Server("vm", { name: gen.name, size: "${size}", image: "${image}" }, { parent: gen });
      gen.verify("booted", tcp.connect(vm.address, 22), { interval: "100ms" });
    }
    new Fleet("db", { size: 2, update: inPlace(), minHealthy: 1, build });
    new Unit("single", { update: inPlace(), build });`;
    const app = deployment(cloud, { "index.js": program("small", "debian-12") });
    await app.up();

    app.write({ "index.js": program("large", "debian-12") });
    const { calls, text } = await app.up();
    expect(calls.map((call) => call.split(" ")[0])).toEqual(["update", "update", "update"]);
    expect(text).toMatch(/✓ db\[0\] 1 +update Server.*✓ db\[0\] 1 +verify booted.*· db\[1\] 1 +update Server/s);
    expect(text).toContain("single 1: in place; vm.size changed");
    expect(text.split("Serving now")[1].match(/ 1 +live {2}/g)).toHaveLength(3);
    expect(cloud.servers().map(({ boots, inputs }) => `${inputs.size} ${boots}`)).toEqual(Array(3).fill("large 2"));

    app.write({ "index.js": program("large", "debian-13") });
    const refused = await app.up(2);
    expect(refused.text).toMatch(
      /db\[0\] is updated in place, but its provider can only change .*vm.* by replacing it/,
    );
    expect(refused.calls).toEqual([]);
  },
);

test("a strategy made of public exports plans a roll zone by zone", { timeout }, async () => {
  const cloud = await startCloud();
  const app = fleetExample(cloud, "strategy");
  await app.up();
  await app.pulumi("config", "set", "greeting", "Goodbye");
  const { plan } = (await app.json("preview")).events.find(({ type }) => type === "plan");
  expect(plan.stages.flatMap(({ changes }) => changes)).toEqual(
    [["fra1-1"], ["fra1-2"], ["nyc3-1", "nyc3-2"]].map((members) => ({ action: "replace", members })),
  );
});

test("what makes no sense is refused in the plan, with its line", { timeout }, async () => {
  const cases = {
    "size: -1": "The size of web is -1",
    "size: 2.5": "The size of web is 2.5",
    "size: NaN": "The size of web is NaN",
    'size: "3"': 'The size of web is "3"',
    "size: 1e6": "The size of web is 1000000",
    'size: ["a", "a"]': 'The size of web is ["a","a"]',
    'size: ["a", ""]': 'The size of web is ["a",""]',
    "size: pulumi.output(3)": "The size of web is an Output",
    'size: [pulumi.output("a")]': "The size of web is a list with an Output",
    "update: rolling({ batch: 0 })": "A batch of 0 makes no sense",
    'update: inPlace({ batch: "150%" })': 'A batch of "150%" makes no sense',
    'update: rolling({ deleteFirst: "false" })': 'The deleteFirst of rolling() is "false"',
    "update: rolling({ size: 2 })": 'rolling() has no option "size"',
    "update: canary({ stages: [50, 10], check() {} })": "The stages of canary() are [50,10]",
    "update: canary({})": "canary() has no check",
    "update: { stages: () => [] }": 'it never changes "0", "1", "2"',
    'update: { stages: ({ outdated: members }) => [{ members, method: "trial", percent: 5 }, { members, method: "replace" }] }':
      "has a trial, and no judge",
    "minHealthy: -1": "The minHealthy of web is -1",
    'minHealthy: "most"': 'The minHealthy of web is "most"',
    "minHealthy: 3": "No roll of web could keep 3 healthy",
    'minHealthy: "majority", update: rolling({ batch: 2 })': "No roll of web could keep 2 healthy",
    'health: "/healthz"': "The health of web is not a function",
    'scratch: "cache"': "The scratch of web is neither true nor a list of names",
    "cluster: { join() {} }": "needs bootstrap, join and leave",
  };
  const cloud = await startCloud({ bare: true });
  const app = deployment(cloud, {
    "index.js": [
      'const pulumi = require("@pulumi/pulumi"), { Fleet, rolling, inPlace, canary } = require("changeover");',
      'const tell = (error) => require("node:fs").appendFileSync("refused.txt", [error.where, error.message] + "\\n");',
      ...Object.keys(cases).map(
        (args) => `try { new Fleet("web", { size: 3, build() {}, ${args} }); } catch (error) { tell(error); }`,
      ),
      'new (require("@changeover/lab").Thing)("bystander");',
      'new Fleet("web", { size: 2, minHealthy: "majority", build() {} });',
    ].join("\n"),
  });
  const { text, calls } = await app.up(2);
  expect(text).toMatch(/No roll of web could keep 2 healthy.*at index\.js:\d+.*Lower minHealthy/s);
  expect(calls).toEqual([]);
  const lines = readFileSync(join(app.folder, "refused.txt"), "utf8").trim().split("\n");
  expect(lines).toEqual(Object.values(cases).map((message) => expect.stringContaining(message)));
  expect(lines.map((line) => line.split(",")[0])).toEqual(lines.map((_, index) => `index.js:${index + 3}`));
});
