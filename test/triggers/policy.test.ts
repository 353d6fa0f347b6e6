import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { emptyMemory, keptDeliveries, withDelivery, withSchedules } from "../../src/core/watch/memory.js";
import { roundOf } from "../../src/core/watch/round.js";
import { folded, runsIn } from "../../src/run/journal/history.js";
import { textOf } from "../../src/run/watch/act.js";
import { broken, check, day, deployed, fine, hour, minute, moved, Rig, second } from "./rig.js";

const up = { command: "up" };
const backup = { command: "run", workflow: "backup" };

describe("back-off", () => {
  test.each([broken, "killed"])(
    "a broken value is tried three times, then daily, and the next value at once (%j)",
    (outcome) => {
      const rig = new Rig().poll(2 * day, moved("bad"), outcome);
      expect(rig.minutes).toEqual([0, 1, 3, 1443]);
      expect(rig.problems).toEqual([expect.stringMatching(/^given-up: Given up until a watched value moves again/)]);
      expect(rig.poll(minute, moved("good")).runs.at(-1).at).toBe(2 * day);
    },
  );

  test("a failure that builds nothing is tried for ever, at most once an hour in the end, and posted once", () => {
    const rig = new Rig().poll(4 * hour, moved("v2"), { ending: "failed", built: false, text: "Edits wait." });
    expect(rig.minutes).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
    expect(rig.watcher.memory.rebuilds).toEqual([]);
    expect(rig.said).toEqual(["failed: Failed: base moved. Edits wait."]);
    expect(rig.problems).toEqual(["waiting: Tried again at 1970-01-01T04:03:00.000Z: base moved. Edits wait."]);
  });

  test("a cause that outlives a success backs off too, and is forgotten once it goes", () => {
    const rig = new Rig().poll(10 * minute, { expired: ["web 1"] }, { ending: "done", built: false });
    expect(rig.minutes).toEqual([0, 1, 3, 7]);
    expect(rig.poll(minute, {}).watcher.memory.attempts).toEqual({});
  });

  test.each(["held", "stale", "interrupted"])("a run that is %s uses up no try", (ending) => {
    expect(new Rig().poll(5 * minute, moved("v2"), { ending, built: false }).minutes).toEqual([0, 1, 2, 3, 4]);
  });

  test("a run that needs a person is not repeated until something else is live", () => {
    const rig = new Rig().poll(2 * day, moved("v2"), { ending: "stuck", built: true, text: "It has not stopped." });
    expect([rig.minutes, rig.said]).toEqual([[0], ["failed: This needs you: base moved. It has not stopped."]]);
    expect(rig.problems).toEqual(["paused: This needs a person: base moved. It has not stopped."]);
    expect(rig.poll(minute, { ...moved("v2"), live: "web 2" }).runs).toHaveLength(2);
  });

  test("an old generation that cannot be rebuilt gets a new try each day", () => {
    expect(new Rig().poll(2 * day, { aged: ["web 1"] }, broken).minutes).toEqual([0, 1, 3, 1443]);
  });

  test("builds that failed while a look-up did are forgiven when that is over", () => {
    const dead = { checks: [check("web", false), check("mail", true)] };
    const rig = new Rig().poll(hour, { ...dead, errors: { base: "down" } }, broken);
    expect(rig.poll(minute, dead).minutes).toEqual([2, 3, 5, 60]);
  });

  test("a broken value holds up no other, and one that cannot be read keeps its version", () => {
    const seen = { good: { a: 1, b: 1, c: 1 }, moved: { a: 2, b: 2 }, values: { a: 2, b: 2 }, errors: { c: "down" } };
    const rig = new Rig().poll(4 * minute, seen, ({ values }) => (values.a === 2 ? broken : fine));
    expect(rig.runs.map(({ values }) => values)).toContainEqual({ a: 1, b: 2, c: 1 });
  });

  test.each([{ paused: "Stopped." }, { workflow: "move" }])("nothing runs while %j, and events wait", (pause) => {
    const rig = new Rig()
      .send(up)
      .poll(hour, { ...moved("v2"), aged: ["web 1"], checks: [check("web", false)], ...pause });
    expect([rig.runs, rig.problems.filter((text) => text.startsWith("paused")).length]).toEqual([[], 1]);
    expect(rig.poll(minute, {}).runs).toMatchObject([{ why: "up" }]);
  });

  test("a clock that is set back puts nothing off", () => {
    const rig = new Rig();
    rig.now = 400 * day;
    rig.poll(minute, moved("v2"), broken).now = 0;
    expect(rig.poll(3 * minute, moved("v2"), broken).runs.length).toBeGreaterThan(1);
  });
});

describe("a candidate that waits", () => {
  const waits = { ...moved("v2"), candidates: ["web 2"] };

  test("is shown, and no release, upkeep or up goes past it", () => {
    const rig = new Rig().send(up).poll(day, { ...waits, aged: ["web 1"] });
    expect([rig.runs, rig.problems]).toEqual([
      [],
      [expect.stringMatching(/^waiting: web 2 waits for `changeover promote`/)],
    ]);
  });

  test("is not built again once it has been discarded", () => {
    const rig = new Rig().poll(minute, moved("v2"), { ending: "offered", built: true }).poll(hour, waits);
    expect(rig.poll(3 * day, moved("v2")).minutes).toEqual([0]);
    expect(rig.poll(minute, moved("v3")).runs).toHaveLength(2);
  });

  test("keeps only its own unit from being healed", () => {
    const checks = [check("web", false, { behind: "web 2" }), check("mail", false)];
    const rig = new Rig().poll(3 * minute, { ...waits, checks });
    expect(rig.runs).toMatchObject([{ suspect: "mail 1" }]);
    expect(rig.said).toContainEqual(expect.stringMatching(/web 1 is not healed, because that would discard web 2/));
  });
});

describe("the cap", () => {
  test("stops a value that never rests, but not healing", () => {
    const rig = new Rig().poll(hour, moved);
    expect(rig.runs).toHaveLength(10);
    expect(rig.problems).toEqual([expect.stringContaining("waits until 1970-01-02T00:00:00.000Z")]);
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
    fc.assert(property, { seed: 7, numRuns: 12 });
  });
});

describe("events", () => {
  test("those that come during a run merge into one next run", () => {
    const rig = new Rig().send(up);
    expect(rig.next({})).toBeUndefined();
    rig.now += 2 * second;
    expect(rig.next({})).toMatchObject({ why: "up" });
    for (let count = 0; count < 1000; count++) rig.send(up);
    rig.send(backup).watcher.ran({ ...fine, text: "" }, rig.now);
    expect(rig.poll(hour, {}).runs.map(({ why }) => why)).toEqual(["up", "up", "run backup"]);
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
    expect(rig.watcher.memory.jobs.map(({ resumes }) => resumes)).toEqual([true, undefined]);
  });

  test("a delivery counts once, among a bounded number", () => {
    const { watcher } = new Rig();
    const news = [
      ["id", "body"],
      ["id", "body"],
      ["other", "body"],
    ].map(([id, content]) => watcher.deliver({ id, content }, up, 0));
    expect(news).toEqual(["new", "again", "copy"]);
    const full = { ...emptyMemory(), deliveries: Array.from({ length: keptDeliveries }, (_, id) => `${id}`) };
    const { deliveries } = withDelivery(full, { id: "last", content: "its body" }, up, 1);
    expect([deliveries.length, deliveries[0]]).toEqual([keptDeliveries, "2"]);
  });

  test("a schedule runs once for all the times that it missed, and not when it is new", () => {
    const hourly = [{ key: "hourly", task: up, nextAfter: (now) => (Math.floor(now / hour) + 1) * hour }];
    const started = withSchedules(emptyMemory(), hourly, minute);
    expect(started.jobs).toEqual([]);
    expect(withSchedules(started, hourly, hour - 1)).toBe(started);
    expect(withSchedules(started, hourly, 5 * hour)).toMatchObject({ jobs: [{ task: up }], due: { hourly: 6 * hour } });
  });
});

describe("commits", () => {
  const [old, good, next] = ["1", "2", "3"].map((digit) => ({ commit: digit.repeat(40), dirty: false }));
  const at = (source, more = {}) => ({ ...source, lacks: [], precedes: [], ...more });
  const stack = (more = {}) => ({ deployed: { ...deployed, good, attempted: good, live: [good], ...more } });
  const behind = at(old, { lacks: [good.commit], precedes: [good.commit] });
  const rigWith = (repository, settings = {}) => Object.assign(new Rig(settings), { repository });

  test.each([
    ["a newer head", at(next), {}, [{ programs: [next], isFull: true }]],
    ["the deployed one", at(good), {}, []],
    ["an older one", behind, {}, []],
    ["one from which the deployed commit is missing", at(next, { lacks: [good.commit] }), {}, []],
    [
      "one that has dropped a skipped commit",
      at(next, { lacks: [good.commit] }),
      { skipped: [good.commit] },
      [{ isFull: true }],
    ],
    ["a skipped one", at(next), { skipped: [next.commit] }, []],
    ["any, while the program is pinned", at(next), { isPinned: true }, []],
    [
      "any, on a stack that names no commit",
      at(next),
      { good: undefined, attempted: undefined, live: [] },
      [{ isFull: false }],
    ],
  ])("following: %s", (_, head, more, runs) => {
    expect(rigWith({ head }, { follow: "main" }).poll(minute, stack(more)).runs).toMatchObject(runs);
  });

  test.each([
    ["newer", at(next), { programs: ["folder"], isFull: true }],
    ["older", behind, { programs: [good, "folder"], why: expect.stringContaining("does not contain 2222222") }],
    ["not in git", undefined, { why: expect.stringContaining("with triggers alone") }],
  ])("a webhook's up, in a folder that is %s", (name, folder, work) => {
    const { runs } = rigWith({ folder })
      .send(up)
      .poll(2 * minute, stack());
    expect(runs).toMatchObject([work]);
    expect(runs[0].isFull === true).toBe(name === "newer");
  });

  test("a workflow runs from the deployed commit, if the folder is older", () => {
    expect(
      rigWith({ folder: behind })
        .send(backup)
        .poll(2 * minute, stack()).runs,
    ).toMatchObject([{ programs: [good] }]);
  });
});

describe("healing", () => {
  const healed = (seen, time = 3 * minute) =>
    new Rig().poll(time, seen).runs.map(({ suspect, to }) => suspect ?? `back to ${to}`);
  const fleet = (...health) => health.map((healthy, index) => check(`web[${index}]`, healthy));
  const withKept = (checks, isCurrent) =>
    checks.map((each) => ({ ...each, kept: { id: `${each.slot} 0`, isCurrent } }));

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
    ["one with a kept generation that passes", { checks: withKept([check("web", false)]) }, ["back to web 0"]],
    [
      "a member whose kept generation is of another release",
      { checks: withKept(fleet(true, false, true), false) },
      ["web[1] 1"],
    ],
    [
      "a member whose kept generation is of this one",
      { checks: withKept(fleet(true, false, true), true) },
      ["back to web[1] 0"],
    ],
    ["a whole fleet with kept generations", { checks: withKept(fleet(false, false)) }, ["back to web[0] 0,web[1] 0"]],
  ])("%s", (_, seen, expected) => expect(healed(seen)).toEqual(expected));

  test("when nothing has answered for ten minutes, each server gets one build in four hours", () => {
    const rig = new Rig().poll(5 * hour, { checks: [check("web", false)], errors: { base: "down" } }, broken);
    expect(rig.minutes).toEqual([10, 250]);
  });

  test("a return that fails is followed by a build, and one that needs a person is not", () => {
    const kinds = (ending) =>
      new Rig()
        .poll(4 * minute, { checks: withKept([check("web", false)]) }, { ending, built: false })
        .runs.map(({ kind }) => kind);
    expect([kinds("failed"), kinds("stuck")]).toEqual([["return", "heal"], ["return"]]);
  });

  test("a server that the cloud has lost is healed, whoever answers at its address", () => {
    const rig = new Rig();
    Object.assign(rig.drift, { sentences: ["web 1 has lost vm."], lost: ["web 1"] });
    expect(rig.poll(14 * minute, { checks: [check("web", true)] }).runs[0]).toMatchObject({
      suspect: "web 1",
      lost: true,
    });
  });

  test.each([
    [true, "no answer", ["repair"]],
    [false, "no answer", []],
    [true, null, []],
  ])(
    "a reader that has strayed is reported, and with heal %s and the confirm failure %j leads to %j",
    (heals, failure, kinds) => {
      const rig = new Rig();
      Object.assign(rig.drift, { sentences: ["Ip ip has another target."], strayed: ["web"] });
      rig.poll(11 * minute, { checks: [check("web", true, { heals })], confirms: { web: failure } });
      expect([...new Set(rig.runs.map(({ kind }) => kind))]).toEqual(kinds);
      expect(rig.said).toContain("problem: The cloud differs from the stack. Ip ip has another target.");
    },
  );

  test("a server that fails during a run is posted at once", () => {
    const rig = new Rig();
    rig.next(moved("v2"));
    expect(rig.poll(3 * minute, { ...moved("v2"), checks: [check("mail", false)] }).said).toEqual([
      "problem: mail 1 keeps failing its checks.",
      "problem: mail 1 is not healed before the watcher's own run has ended: base moved.",
    ]);
  });

  test("another run's lock is posted at once if a server is down, and after ten minutes if a release waits", () => {
    const holder = { text: "ann@laptop", isRunning: true };
    const locks = (time, seen) =>
      new Rig()
        .poll(time, { ...seen, holder }, { ending: "held", built: false })
        .said.filter((text) => /ann@laptop/.test(text)).length;
    const waits = [
      locks(3 * minute, { checks: [check("web", false)] }),
      locks(9 * minute, moved("v2")),
      locks(hour, moved("v2")),
    ];
    expect(waits).toEqual([1, 0, 1]);
  });

  test("polls during an outage do not count against a server", () => {
    const rig = new Rig().poll(9 * minute, { checks: [check("web", false), check("mail", false)] });
    expect(rig.poll(2 * minute, { checks: [check("web", false), check("mail", true)] }).runs).toEqual([]);
  });

  test("a member that cannot be healed does not keep another waiting", () => {
    const rig = new Rig().poll(hour, { checks: fleet(true, false, true, false) }, broken);
    expect(rig.runs.slice(0, 3).map(({ suspect }) => suspect)).toContain("web[3] 1");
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
    return roundOf(
      state,
      [{ name: "web", maxAge: day, ...unit }],
      { values, errors: {}, health: {}, confirms: {} },
      now,
    );
  };

  test("finds what has moved, aged or expired", () => {
    expect(poll(minute, { values: { base: "v1" } })).toMatchObject({ aged: [], expired: [], paused: undefined });
    expect(poll(hour, { values: { base: "v2" } })).toMatchObject({ moved: { base: "v2" }, expired: ["web 1"] });
    expect(poll(day).aged).toEqual(["web 2"]);
  });

  test.each([
    [{ pinned: { base: "v1" } }, {}],
    [{ pinned: { base: "v0" } }, { base: "v0" }],
    [{ skipped: { base: ["v2"] } }, {}],
    [{ skipped: { base: ["v3"] } }, { base: "v2" }],
    [{ pinned: { base: "v0" }, skipped: { base: ["v0"] } }, {}],
  ])("with %j, an upstream at v2 moves %j", (some, expected) => {
    const versions = { pinned: {}, skipped: {}, failed: {}, ...some };
    expect(poll(0, { values: { base: "v2" }, ledger: { versions } }).moved).toEqual(expected);
  });

  test("leaves the next move to a person after a switch that stopped, or a rollback that was cut short", () => {
    const slot = { switching: { to: 1, exposed: [] } };
    expect(poll(0, { slot })).toMatchObject({ isOpen: true, paused: undefined });
    expect(poll(0, { slot, unit: { onFailure: "stop" } }).paused).toContain("is not settled");
    expect(poll(0, { slot, ledger: { rolledBack: ["web"] } }).paused).toContain("was cut short");
    expect(poll(0, { ledger: { rolledBack: ["web"] } }).paused).toBeUndefined();
  });

  test("and after a rollback by release 0.1.0 that a trigger could undo", () => {
    const bases = [{ watched: { base: "v0" }, served: [] }];
    expect(poll(0, { ledger: { rolledBack: ["web"], bases } }).paused).toContain("a rollback of web");
  });
});

describe("what is posted", () => {
  const down = () =>
    new Rig().poll(3 * minute, { checks: [check("web", false, { heals: false })], values: { base: 1 } });
  const recoveries = ({ said }) => said.filter((text) => text.startsWith("recovered"));

  test("a server of unknown health is reported, not healed, and no sign that the network works", () => {
    const rig = new Rig().poll(3 * minute, {
      checks: [check("web", false), check("db", false), check("jobs", undefined)],
    });
    expect([rig.runs, rig.said]).toEqual([
      [],
      expect.arrayContaining([expect.stringMatching(/No check can be run on jobs 1/)]),
    ]);
  });

  test.each([
    ["its health is unknown", { checks: [check("web", undefined)] }],
    ["nothing answers", { checks: [check("web", false)], errors: { base: "down" } }],
    ["it is not checked", { checks: [], slots: ["web"] }],
    ["it has left the program", {}],
    ["its successor fails too", { checks: [check("web", false, { id: "web 2", heals: false })] }],
  ])("a server has not recovered when %s", (_, seen) => expect(recoveries(down().poll(5 * minute, seen))).toEqual([]));

  test("a look-up that works again is no recovery while a server is down", () => {
    const checks = [check("web", false, { heals: false }), check("mail", true)];
    const rig = down()
      .poll(5 * minute, { checks, errors: { base: "down" } })
      .poll(minute, { checks, values: { base: 1 } });
    expect([recoveries(rig), rig.said.at(-1)]).toEqual([
      [],
      "problem: The watched base can be read again. Not seen to have recovered: web.",
    ]);
  });

  test("a problem is posted once, and its end too, across a restart", () => {
    const rig = down()
      .start()
      .poll(5 * minute, { checks: [check("web", false, { heals: false })] })
      .start();
    expect(rig.poll(minute, { checks: [check("web", true)] }).said).toEqual([
      "problem: web 1 keeps failing its checks. Its unit has not asked to be healed.",
      "recovered: web 1 is live, and passes its checks.",
    ]);
  });
});

test("the watcher calls serving only what its run has seen", () => {
  const units = ["web", "db"].map((unit) => ({ unit, generations: [{ number: 2, serving: true }] }));
  expect(textOf({ failures: [], seen: ["web 2"], status: { units } })).toBe(
    "Serving now: web 2. As recorded, and not looked at in this run: db 2.",
  );
});
