import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { diagnose, withRound } from "../../src/core/watch/health.js";
import {
  emptyMemory,
  keptDeliveries,
  memorySchema,
  withDelivery,
  withEvent,
  withSchedules,
} from "../../src/core/watch/memory.js";
import { begin, decide, end, requeued, tidied, wanted } from "../../src/core/watch/policy.js";
import { problemsIn } from "../../src/core/watch/problems.js";
import { roundOf } from "../../src/core/watch/round.js";
import { folded, runsIn } from "../../src/run/journal/history.js";
import { textOf } from "../../src/run/watch/act.js";

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
const limits = { tries: 3, maxRebuilds: 10, backoff: minute };
const up = { command: "up" };
const backup = { command: "run", workflow: "backup" };
const quiet = { values: {}, errors: {}, checks: [], moved: [], unfinished: false, aged: [], expired: [] };
const moved = (value) => ({ values: { base: value }, moved: ["base"] });
const check = (slot, healthy, more = {}) => ({
  id: `${slot} 1`,
  slot,
  unit: slot.replace(/\[.*/, ""),
  heals: true,
  health: healthy === undefined ? "unknown" : healthy ? "healthy" : "dead",
  uses: [],
  ...more,
});
const broken = { ending: "failed", built: true };
const fine = { ending: "done", built: true };

/** The watcher's loop, with a clock of its own. Its memory goes through the stored form at every step. */
class Rig {
  memory = emptyMemory();
  streaks = {};
  now = 0;
  runs = [];
  blocked = {};

  next(seen) {
    const round = { ...quiet, ...seen };
    this.memory = memorySchema.parse(JSON.parse(JSON.stringify(this.memory)));
    this.streaks = withRound(this.streaks, round);
    const works = wanted(
      this.memory,
      round,
      diagnose(round, this.streaks, 3).patients,
      JSON.stringify(round.values),
      this.now,
    );
    this.memory = tidied(this.memory, works);
    const { work, blocked } = decide(this.memory, works, limits, this.now);
    this.blocked = blocked;
    if (!work) return undefined;
    this.runs.push({ at: this.now, why: work.why, kind: work.kind });
    this.memory = begin(this.memory, work, this.now);
    return work;
  }

  /** Polls each minute for this long. An outcome of "killed" restarts the watcher in the middle of the run. */
  poll(time, seen, outcome = fine) {
    for (const stop = this.now + time; this.now < stop; this.now += minute) {
      const work = this.next(typeof seen === "function" ? seen(this.now) : seen);
      if (work)
        this.memory =
          outcome === "killed" ? requeued(this.memory, limits) : end(this.memory, work, outcome, limits, this.now);
    }
    return this;
  }

  send(task) {
    this.memory = withEvent(this.memory, task, this.now);
    return this;
  }

  get minutes() {
    return this.runs.map(({ at }) => at / minute);
  }
}

describe("back-off", () => {
  test.each([broken, "killed"])("a broken value is tried three times, and the next value at once (%j)", (outcome) => {
    const rig = new Rig().poll(3 * day, moved("bad"), outcome);
    expect(rig.minutes).toEqual([0, 1, 3]);
    expect(rig.blocked.moved).toMatch(/^Given up until a watched value moves again/);
    expect(rig.poll(minute, moved("good")).runs.at(-1).at).toBe(3 * day);
  });

  test("a failure that builds nothing is tried for ever, at most once an hour in the end", () => {
    const rig = new Rig().poll(4 * hour, moved("v2"), { ending: "failed", built: false });
    expect(rig.minutes).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
    expect(rig.memory.rebuilds).toEqual([]);
  });

  test("a cause that outlives a success backs off too, and is forgotten once it goes", () => {
    const rig = new Rig().poll(10 * minute, { expired: ["web 1"] }, { ending: "done", built: false });
    expect(rig.minutes).toEqual([0, 1, 3, 7]);
    expect(rig.poll(minute, {}).memory.attempts).toEqual({});
  });

  test.each(["held", "interrupted"])("a run that is %s uses up no try", (ending) => {
    expect(new Rig().poll(5 * minute, moved("v2"), { ending, built: false }).minutes).toEqual([0, 1, 2, 3, 4]);
  });

  test("a run that needs a person is not repeated", () => {
    expect(new Rig().poll(day, moved("v2"), { ending: "stuck", built: true }).minutes).toEqual([0]);
  });

  test("an old generation that cannot be rebuilt gets new tries each day", () => {
    expect(new Rig().poll(2 * day, { aged: ["web 1"] }, broken).minutes).toEqual([0, 1, 3, 1440, 1441, 1443]);
  });

  test("a failed look-up is never a change", () => {
    expect(new Rig().poll(hour, { ...moved("v2"), errors: { other: "down" }, unfinished: true }).runs).toEqual([]);
  });

  test("nothing runs after a rollback, and events wait", () => {
    const rig = new Rig()
      .send(up)
      .poll(hour, { ...moved("v2"), aged: ["web 1"], checks: [check("web", false)], paused: "rollback" });
    expect(rig.runs).toEqual([]);
    expect(rig.poll(minute, {}).runs).toMatchObject([{ why: "up" }]);
  });
});

describe("the cap", () => {
  test("stops a value that never rests, but not healing", () => {
    const rig = new Rig().poll(hour, moved);
    expect(rig.runs).toHaveLength(10);
    expect(rig.blocked.moved).toContain("waits until 1970-01-02T00:00:00.000Z");
    rig.poll(3 * minute, (now) => ({ ...moved(now), checks: [check("web", false)] }));
    expect(rig.runs.slice(10)).toMatchObject([{ kind: "heal" }]);
  });

  test("holds over any 24 hours, whatever happens", () => {
    const outcome = fc.constantFrom(fine, broken, "killed", { ending: "interrupted", built: true });
    const spell = fc.record({
      minutes: fc.integer({ min: 1, max: 400 }),
      flaps: fc.boolean(),
      event: fc.boolean(),
      down: fc.boolean(),
      outcome,
    });
    const property = fc.property(fc.array(spell, { maxLength: 10 }), (spells) => {
      const rig = new Rig();
      for (const [index, { minutes, flaps, event, down, outcome }] of spells.entries()) {
        if (event) rig.send(up);
        rig.poll(
          minutes * minute,
          (now) => ({ ...moved(flaps ? now : index), checks: [check(`web${index}`, !down)] }),
          outcome,
        );
      }
      for (const heals of [true, false]) {
        const times = rig.runs.filter(({ kind }) => (kind === "heal") === heals).map(({ at }) => at);
        for (const [index, at] of times.slice(10).entries()) expect(at - times[index]).toBeGreaterThanOrEqual(day);
      }
    });
    fc.assert(property, { seed: 7, numRuns: 25 });
  });
});

describe("events", () => {
  test("those that come during a run merge into one next run", () => {
    const rig = new Rig().send(up);
    expect(rig.next({})).toBeUndefined();
    rig.now += 2 * second;
    const work = rig.next({});
    for (let count = 0; count < 1000; count++) rig.send(up);
    rig.send(backup).memory = end(rig.memory, work, fine, limits, rig.now);
    expect(rig.poll(hour, {}).runs.map(({ why }) => why)).toEqual(["up", "up", "run backup"]);
  });

  test("one that comes just before a run begins is served by it", () => {
    const rig = new Rig().send(up);
    const { work } = decide(rig.memory, wanted(rig.memory, quiet, [], "", minute), limits, minute);
    expect(begin(rig.send(up).memory, work, minute).jobs).toEqual([]);
  });

  test("a stream that never pauses still gets its run", () => {
    const rig = new Rig();
    while (!rig.send(up).next({})) rig.now += second;
    expect(rig.now).toBe(minute);
  });

  test("a failed up is tried again within the limit, and a failed workflow is not", () => {
    expect(new Rig().send(up).poll(day, {}, broken).minutes).toEqual([1, 2, 4]);
    expect(new Rig().send(backup).poll(day, {}, broken).minutes).toEqual([1]);
  });

  test("a workflow that was cut short is resumed before a later event starts it afresh", () => {
    const rig = new Rig()
      .send(backup)
      .poll(2 * minute, {}, "killed")
      .send(backup);
    expect(rig.memory.jobs.map(({ resumes }) => resumes)).toEqual([true, undefined]);
  });

  test("a delivery counts once, among a bounded number", () => {
    const first = withDelivery(emptyMemory(), "first", up, 0);
    expect(withDelivery(first, "first", up, 1)).toBe(first);
    const full = { ...first, deliveries: ["first", ...Array.from({ length: keptDeliveries - 1 }, (_, id) => `${id}`)] };
    const { deliveries } = withDelivery(full, "last", up, 1);
    expect([deliveries.length, deliveries[0]]).toEqual([keptDeliveries, "0"]);
  });

  test("a schedule runs once for all the times that it missed, and not when it is new", () => {
    const hourly = [{ key: "hourly", task: up, nextAfter: (now) => (Math.floor(now / hour) + 1) * hour }];
    const started = withSchedules(emptyMemory(), hourly, minute);
    expect(started.jobs).toEqual([]);
    expect(withSchedules(started, hourly, hour - 1)).toBe(started);
    expect(withSchedules(started, hourly, 5 * hour)).toMatchObject({ jobs: [{ task: up }], due: { hourly: 6 * hour } });
  });
});

describe("healing", () => {
  const healed = (seen) =>
    new Rig().poll(3 * minute, seen).runs.map(({ why }) => why.replace(" keeps failing its checks", ""));
  const fleet = (...health) => health.map((healthy, index) => check(`web[${index}]`, healthy));

  test.each([
    ["a lone server", { checks: [check("web", false)] }, ["web 1"]],
    ["one that has not opted in", { checks: [check("web", false, { heals: false })] }, []],
    ["one that fails now and then", (now) => ({ checks: [check("web", now === minute)] }), []],
    ["half of a fleet, one at a time", { checks: fleet(true, false, true, false) }, ["web[1] 1"]],
    ["most of a fleet", { checks: fleet(true, false, false) }, []],
    ["a whole fleet, while look-ups work", { checks: fleet(false, false), values: { base: 1 } }, []],
    ["every server", { checks: [check("web", false), check("mail", false)] }, []],
    ["the only server and the only look-up", { checks: [check("web", false)], errors: { base: "down" } }, []],
    [
      "one server, while a registry is down",
      { checks: [check("web", false), check("mail", true)], errors: { base: "down" } },
      ["web 1"],
    ],
    [
      "a server and the one it stands on",
      { checks: [check("web", false, { uses: ["db 1"] }), check("db", false)], values: { base: 1 } },
      ["db 1"],
    ],
  ])("%s", (_, seen, expected) => expect(healed(seen)).toEqual(expected));

  test("polls during an outage do not count against a server", () => {
    const rig = new Rig().poll(hour, { checks: [check("web", false), check("mail", false)] });
    expect(rig.poll(2 * minute, { checks: [check("web", false), check("mail", true)] }).runs).toEqual([]);
  });

  test("a member that cannot be healed does not keep another waiting", () => {
    const rig = new Rig().poll(hour, { checks: fleet(true, false, true, false) }, broken);
    expect(
      rig.runs
        .map(({ why }) => why.slice(0, 6))
        .sort()
        .join(""),
    ).toBe("web[1]".repeat(3) + "web[3]".repeat(3));
  });
});

test("a refusal that repeats takes one place in the history", () => {
  const run = (id, outcome, errors) => [
    { kind: "started", run: id, at: 0, command: "up", owner: {} },
    { kind: "ended", run: id, at: 0, outcome, errors },
  ];
  const refusals = Array.from({ length: 30 }, (_, id) => run(`refusal ${id}`, "refused", ["edits wait"]));
  const kept = runsIn(folded([run("failure", "failed", []), ...refusals].flat()));
  expect(kept.map(({ id }) => id)).toEqual(["refusal 29", "failure"]);
});

describe("a poll", () => {
  const generation = (number, createdAt) => ({
    id: `web ${number}`,
    slot: "web",
    number,
    birth: { createdAt },
    seal: {},
    parts: [],
    uses: [],
  });
  const poll = (now, { unit = {}, ledger = {}, slot = {}, values = {} } = {}) => {
    const web = { unit: "web", last: 2, live: 2, marks: { 1: { served: true, keepUntil: hour } }, ...slot };
    const state = {
      generations: [generation(1, -day), generation(2, 0)],
      ledger: { slots: { web }, watched: { base: "v1" }, ...ledger },
    };
    return roundOf(state, [{ name: "web", maxAge: day, ...unit }], { values, errors: {}, checks: [] }, now);
  };

  test("finds what has moved, aged or expired", () => {
    expect(poll(minute, { values: { base: "v1" } })).toMatchObject({ ...quiet, paused: undefined });
    expect(poll(hour, { values: { base: "v2" } })).toMatchObject({ moved: ["base"], aged: [], expired: ["web 1"] });
    expect(poll(day).aged).toEqual(["web 2"]);
  });

  test("leaves the next move to a person after a rollback, or a switch that stopped", () => {
    const slot = { switching: { exposed: [] } };
    expect(poll(0, { slot })).toMatchObject({ unfinished: true, paused: undefined });
    expect(poll(0, { slot, unit: { onFailure: "stop" } }).paused).toContain("is not settled");
    expect(poll(0, { ledger: { rolledBack: ["web"] } }).paused).toContain("a rollback of web");
  });
});

describe("unknown health", () => {
  const thrice = (checks) => {
    const round = { ...quiet, checks };
    const streaks = [1, 2, 3].reduce((before) => withRound(before, round), {});
    return { round, diagnosis: diagnose(round, streaks, 3) };
  };

  test("is not healed, and is reported", () => {
    const { round, diagnosis } = thrice([check("web", undefined), check("db", true)]);
    expect(diagnosis.patients).toEqual([]);
    expect(Object.keys(problemsIn(round, diagnosis, {}, undefined, {}))).toEqual(["unknown web 1"]);
  });

  test("is no sign that the watcher's network works, nor that most of a fleet does", () => {
    expect(thrice([check("web", false), check("db", false), check("jobs", undefined)]).diagnosis.patients).toEqual([]);
    const fleet = thrice([check("web[a]", false), check("web[b]", undefined), check("web[c]", true)]);
    expect(fleet.diagnosis).toMatchObject({ patients: [], fleets: ["web"] });
  });

  test.each([
    [[check("web", undefined)], true],
    [[check("web", false), check("db", false)], true],
    [[check("web", true)], false],
  ])("a server's problem ends only with a check that passes: %j", (checks, lasts) => {
    const { round, diagnosis } = thrice(checks);
    expect("down web 1" in problemsIn(round, diagnosis, {}, undefined, { "down web 1": { text: "" } })).toBe(lasts);
  });
});

test("the watcher calls serving only what its run has seen", () => {
  const units = ["web", "db"].map((unit) => ({ unit, generations: [{ number: 2, serving: true }] }));
  expect(textOf({ failures: [], seen: ["web 2"], status: { units } })).toBe(
    "Serving now: web 2. As recorded, and not looked at in this run: db 2.",
  );
});
