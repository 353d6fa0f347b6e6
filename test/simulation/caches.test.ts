// No server is deleted while a client may still have a DNS record of it cached.
import { describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases";
import { load } from "./bundled";
import { namesOf } from "./model/things";
import { programOf } from "./sketch";

const { lose, newStack, slept } = await load();

const web = (ttl, options = {}, reader = {}) => ({
  role: "web",
  readers: [{ kind: "Record" as const, ttl, ...reader }],
  ...options,
});
const running = ({ cloud }) => namesOf(cloud.servers.filter(({ exists }) => exists));

/** A stack whose clients keep each answer for `ttl` seconds. Time passes only when a run waits, or two hours do. */
async function cached(ttl, program) {
  const sim = newStack();
  const { referee, deployer } = sim;
  const seen = { early: [], warnings: [] };
  slept.milliseconds = 0;
  const now = () => referee.memory.now + slept.milliseconds;
  const left = new Map();
  const [moved, beforeDelete, run] = [
    referee.moved.bind(referee),
    referee.beforeDelete.bind(referee),
    deployer.run.bind(deployer),
  ];
  referee.moved = (door, servers) => {
    for (const server of door.servers.filter((each) => !servers.includes(each))) left.set(server, now());
    moved(door, servers);
  };
  referee.beforeDelete = (server) => {
    if (now() - left.get(server) < 1000 * ttl) seen.early.push(server.name);
    beforeDelete(server);
  };
  deployer.run = (invocation) =>
    run({
      ...invocation,
      onEvent(event) {
        if (event.type === "plan") seen.warnings = event.plan.warnings;
        invocation.onEvent(event);
      },
    });
  sim.write(program);
  await sim.up();
  return { sim, seen };
}

const fleet = { members: ["a", "b"] };
const scenarios = {
  "a replacement": { from: web(60) },
  "a failed confirmation": { from: web(60), fail: { confirm: 1 } },
  "a rollback": { from: web(60, { keepPrevious: 1 }), verb: "rollback" },
  "a release that lowers the TTL": { from: web(60), to: web(1, { release: 2 }) },
  "a move to another unit": {
    from: web(60),
    to: web(60, { role: "db" }, { door: "web's record", name: "web's record" }),
  },
  "a roll": { from: web(60, fleet) },
  "a record that an apply declares": { from: web(60, {}, { each: "server" }) },
  "a roll that deletes first": { from: web(60, { ...fleet, update: "deleteFirst" }) },
  "a fleet that shrinks": { from: web(60, fleet), to: web(60, { members: ["a"] }) },
  "a failed canary": { from: web(60, { ...fleet, update: "canary" }), fail: { trial: 1 } },
};

async function play({ from, to = { ...from, release: 2 }, verb = "up", fail }, stop) {
  const stack = await cached(60, programOf(from));
  stack.sim.write(programOf(to));
  if (verb !== "up") await stack.sim.up();
  await stack.sim.run({ verb, unit: verb === "rollback" ? "web" : undefined, fail, ...stop });
  return stack;
}

describe.each(Object.entries(scenarios))("%s", (_, scenario) => {
  test("waits for the TTL, also when it is killed at any point", async () => {
    const whole = await play(scenario, {});
    expect(whole.seen.early).toEqual([]);
    expect(slept.milliseconds).toBeGreaterThanOrEqual(60_000);
    expect(whole.sim.cloud.servers.some(({ exists }) => !exists)).toBe(true);

    for (let nth = 1; nth <= whole.sim.cloud.luck.points; nth += allCases ? 1 : 13) {
      for (const reverts of allCases ? [false, true] : [nth % 2 === 0]) {
        const { sim, seen } = await play(scenario, { kill: { at: "", nth } });
        if (reverts) sim.write(programOf(scenario.from));
        await sim.settle().catch((error) => expect.fail(`${sim.transcript()}\n\n${error.stack}`));
        expect(seen.early, sim.transcript()).toEqual([]);
      }
    }
  });
});

test.each([
  ["a release", {}, "web 1"],
  ["going back", { fail: { confirm: 1 } }, "web 2"],
])("after %s, a TTL of an hour leaves the server to a later run", async (_, options, leftOver) => {
  const { sim, seen } = await cached(3600, programOf(web(3600)));
  sim.edit("web", { release: 2 });
  await sim.up(options);
  expect(seen.warnings).toEqual([expect.stringContaining("for 1h, so web 1 stays for that long")]);
  if (options.fail) sim.edit("web", { release: 1 });
  await sim.up();
  expect(seen.warnings).toEqual([expect.stringMatching(`^${leftOver} stays until `)]);
  expect(running(sim)).toBe("web 1, web 2");

  sim.drift({ kind: "wait" });
  await sim.up();
  expect(running(sim)).not.toContain(leftOver);
  expect([slept.milliseconds, seen.early]).toEqual([0, []]);
});

test("a TTL that an earlier run lowered still holds for its old length", async () => {
  const { sim, seen } = await cached(3600, programOf(web(3600)));
  sim.write(programOf(web(30)));
  await sim.up();
  sim.edit("web", { release: 2 });
  // The referee knows only today's TTL. With this option it lets a server be left, and nothing here has failed.
  await sim.up({ keepFailed: true });
  expect(running(sim)).toBe("web 1, web 2");
  expect(seen.early).toEqual([]);
});

test("nothing waits for a server that is lost, for one that no record ever named, or in a destroy", async () => {
  const { sim } = await cached(60, programOf(web(60)));
  sim.edit("web", { release: 2 });
  await sim.up({ fail: { verify: 1 } });
  lose(sim.cloud, sim.cloud.servers[0]);
  await sim.up();
  expect(running(sim)).toBe("web 3");
  await sim.run({ verb: "destroy" });
  expect(slept.milliseconds).toBe(0);
});

test("a member that leaves a record is updated in place only once the TTL is over", async () => {
  const { sim } = await cached(60, programOf(web(60, { ...fleet, update: "inPlace" })));
  const waits = [];
  const { note } = sim.cloud;
  sim.edit("web", { release: 2 });
  sim.cloud.note = (line) => {
    if (/^ *provision web/.test(typeof line === "string" ? line : line())) waits.push(slept.milliseconds);
    note(line);
  };
  await sim.up();
  expect(waits).toEqual([65_000, 130_000]);
});
