// What a run does in the cases that users ask about. The referee watches these too.
import { describe, expect, test } from "vitest";
import { load } from "./bundled";
import { find, programOf, releasingOn, running, serving } from "./sketch";

const { lose, move, newStack, setDead } = await load();

const releasing = releasingOn(newStack);

const unit = (role, options = {}) => ({ role, ...options });
const bare = (role, options = {}) => unit(role, { hooks: false, ...options });

test("a replacement moves the readers, looks at the cloud, and then deletes", async () => {
  const sim = await releasing(unit("web"));
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up
    pass: apply
      create web 2
      provision web 2
      verify web 2
      activate web 2
      web's address -> web 2
      confirm web
    refresh
    pass: apply
      retire web 1
      delete web 1
    done"
  `);
});

test("a server that fails its check stays for a look, and a revert builds nothing", async () => {
  const sim = await releasing(unit("web"));
  await sim.up({ fail: { verify: 1 } });
  sim.edit("web", { release: 1 });
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"verify":1}}
    pass: apply
      create web 2
      provision web 2
      verify web 2: FAILS
    failed: verify web 2
    # program: web v1; web's address on web
    $ up
    pass: apply
      delete web 2
    done"
  `);
});

test("a failed confirmation sends every reader back, and the innocent candidate is used later", async () => {
  const sim = await releasing(bare("db"), unit("web", { reads: "db" }));
  await sim.up({ fail: { confirm: 1 }, only: "web" });
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"confirm":1},"only":"web"}
    pass: apply
      create db 2
      provision db 2
      verify db 2
      db's address -> db 2
      create web 2, on db 2
      provision web 2
      verify web 2
      activate web 2
      web's address -> web 2
      confirm db
      confirm web: FAILS
    refresh
    pass: back
      activate web 1
      db's address -> db 1
      web's address -> web 1
    refresh
    pass: tidy
      verify db 1
      verify web 1
      retire web 2
      delete web 2
    failed: confirm web
    $ up
    refresh
    pass: apply
      verify db 2
      create web 3, on db 2
      db's address -> db 2
      provision web 3
      verify web 3
      activate web 3
      web's address -> web 3
      confirm db
      confirm web
    refresh
    pass: apply
      retire web 1
      delete web 1
      delete db 1
    done"
  `);
});

test("a switch is tried three times, and its readers are built once", async () => {
  const sim = await releasing(bare("db", { readers: [] }), bare("web", { reads: "db", readers: [{ kind: "Record" }] }));
  await sim.up({ fail: { switch: 1 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"switch":1}}
    pass: apply
      create db 2
      provision db 2
      verify db 2
      create web 2, on db 2
      provision web 2
      verify web 2
      switch web's record: FAILS
    refresh
    refresh
    pass: apply
      switch web's record: FAILS
    refresh
    pass: apply
      switch web's record: FAILS
    refresh
    pass: back
    refresh
    pass: tidy
      verify web 1
      verify db 1
      delete web 2
    failed: switch"
  `);
});

test("a switch that the state cannot show is finished before it is undone", async () => {
  const sim = await releasing(bare("web", { readers: [{ kind: "Record" }] }));
  await sim.up({ kill: { at: "record switch", nth: 1 } });
  sim.edit("web", { release: 1 });
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"kill":{"at":"record switch","nth":1}}
    pass: apply
      create web 2
      provision web 2
      verify web 2
      web's record -> web 2
    killed before: record switch web's record
    # program: web v1 hooks=false; web's record on web kind=Record
    $ up
    refresh
    pass: repeat
      web's record -> web 2
    refresh
    refresh
    pass: apply
      verify web 1
      web's record -> web 1
    refresh
    pass: apply
      delete web 2
    done"
  `);
});

test("readers leave a candidate that died while nothing ran, before it is built again", async () => {
  const sim = await releasing(bare("web"));
  await sim.up({ kill: { at: "confirm", nth: 1 } });
  setDead(sim.cloud, find(sim, "web 2"), true);
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"kill":{"at":"confirm","nth":1}}
    pass: apply
      create web 2
      provision web 2
      verify web 2
      web's address -> web 2
    killed before: confirm web
    # web 2 dies
    $ up
    refresh
    pass: repeat
      verify web 2: FAILS
    refresh
    pass: back
      verify web 1
      web's address -> web 1
    refresh
    pass: tidy
      delete web 2
    pass: apply
      create web 3
      provision web 3
      verify web 3
      web's address -> web 3
      confirm web
    refresh
    pass: apply
      delete web 1
    done"
  `);
});

test("a rollback needs no build, and the next up builds the program again", async () => {
  const sim = await releasing(bare("web", { keepPrevious: 60_000 }));
  await sim.up();
  sim.transcript();
  await sim.run({ verb: "rollback", unit: "web" });
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ rollback web
    refresh
    pass: rollback
      verify web 1
      web's address -> web 1
    refresh
    pass: tidy
      delete web 2
    done
    $ up
    pass: apply
      create web 3
      provision web 3
      verify web 3
      web's address -> web 3
      confirm web
    refresh
    pass: apply
    done"
  `);
});

test("a generation that is only there because another uses it is not offered for a rollback", async () => {
  const sim = await releasing(bare("db"), bare("web", { reads: "db", keepPrevious: 60_000 }));
  await sim.up();
  expect(find(sim, "db 1").exists).toBe(true);
  expect((await sim.run({ verb: "rollback", unit: "db" })).exit.exitCode).toBe(2);
  expect((await sim.run({ verb: "rollback", unit: "web" })).exit.exitCode).toBe(0);
});

test("a failed retire step keeps its generation, and halts a roll", async () => {
  const sim = await releasing(unit("web", { members: ["a", "b"] }));
  await sim.up({ fail: { retire: 1 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"retire":1}}
    refresh
    pass: apply
      create web[a] 2
      provision web[a] 2
      verify web[a] 2
      activate web[a] 2
      web's address -> web[a] 2, web[b] 1
      confirm web
    refresh
    pass: apply
      retire web[a] 1: FAILS
    pass: apply
    failed: retire web[a] 1"
  `);
});

test("a failed retire step does not block a unit", async () => {
  const sim = await releasing(unit("web"));
  await sim.up({ fail: { retire: 1 } });
  sim.edit("web", { release: 3 });
  await sim.up({ fail: { retire: 1 }, only: "web 1" });
  expect(running(sim)).toBe("web 1, web 3");
  expect(serving(sim)).toBe("web 3");
});

test.each([
  [{}, {}, "web 1", "web 1"],
  [{}, { keepFailed: true }, "web 1", "web 1, web 2"],
  [{ onFailure: "stop" }, {}, "web 2", "web 1, web 2"],
])("with %j and %j, a failed confirmation leaves readers on %s", async (declared, flags, served, left) => {
  const sim = await releasing(unit("web", declared));
  await sim.up({ fail: { confirm: 1 }, ...flags });
  expect(serving(sim)).toBe(served);
  expect(running(sim)).toBe(left);
});

test("a run that cannot go back says so, and deletes nothing", async () => {
  const sim = await releasing(unit("web"));
  setDead(sim.cloud, find(sim, "web 1"), true);
  const { exit } = await sim.up({ fail: { confirm: 1 } });
  expect(exit.exitCode).toBe(4);
  expect(running(sim)).toBe("web 1, web 2");
});

test("a dead server is replaced though it cannot retire, even after a kill", async () => {
  const sim = await releasing(unit("web", { heal: true }));
  setDead(sim.cloud, find(sim, "web 1"), true);
  await sim.up({ kill: { at: "retire", nth: 1 } });
  const { exit } = await sim.up();
  expect(exit.exitCode).toBe(0);
  expect(running(sim)).toBe("web 2");
});

test("a failed canary is removed", async () => {
  const sim = await releasing(bare("web", { members: ["a", "b"], update: "canary" }));
  await sim.up({ fail: { trial: 1 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"trial":1}}
    refresh
    pass: apply
      create web[a] 2
      provision web[a] 2
      verify web[a] 2
      web's address -> web[a] 1, web[a] 2, web[b] 1
      trial web[a] 2: FAILS
    refresh
    pass: back
      web's address -> web[a] 1, web[b] 1
    refresh
    pass: tidy
      verify web[a] 1
      delete web[a] 2
    failed: trial web"
  `);
});

test("a cluster's dead member goes first, and leaves before its successor joins", async () => {
  const sim = await releasing(bare("etcd", { members: ["a", "b", "c"], cluster: true, minHealthy: 2, readers: [] }));
  setDead(sim.cloud, find(sim, "etcd[c] 1"), true);
  await sim.up({ kill: { at: "create", nth: 3 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "# etcd[c] 1 dies
    $ up {"kill":{"at":"create","nth":3}}
      health etcd[c] 1: FAILS
    refresh
    pass: apply
      health etcd[c] 1: FAILS
      confirm etcd
    refresh
    pass: apply
      leave etcd[c] 1
      delete etcd[c] 1
    pass: apply
      create etcd[c] 2
      provision etcd[c] 2
      join etcd[c] 2
      verify etcd[c] 2
      confirm etcd
    refresh
    pass: apply
    pass: apply
      create etcd[a] 2
      provision etcd[a] 2
      join etcd[a] 2
      verify etcd[a] 2
      confirm etcd
    refresh
    pass: apply
      leave etcd[a] 1
      delete etcd[a] 1
    pass: apply
    killed before: create etcd[b] 2"
  `);
});

test("a member that is lost is taken out before readers are given the fleet again", async () => {
  const sim = await releasing(bare("web", { members: ["a", "b", "c"] }));
  lose(sim.cloud, find(sim, "web[b] 1"));
  lose(sim.cloud, find(sim, "web[c] 1"));
  const { exit } = await sim.up();
  expect(exit.exitCode).toBe(0);
  expect(serving(sim)).toBe("web[a] 2, web[b] 2, web[c] 2");
});

test("an in-place server that is lost is made anew, and activated before readers get it", async () => {
  const sim = await releasing(unit("web", { update: "inPlace" }));
  lose(sim.cloud, find(sim, "web 1"), "stranger");
  await sim.up();
  expect(sim.transcript()).toMatch(
    /create web 1\n {2}provision web 1\n {2}verify web 1\n {2}activate web 1\n {2}web's address/,
  );
});

test("a reader that the program drops goes before its server retires", async () => {
  const sim = await releasing(unit("web"));
  sim.write({ ...sim.program, readers: [] });
  await sim.up();
  expect(sim.transcript()).toMatch(/web's address -> nothing\n.*retire web 1/s);
});

test("a kept server that an address was moved to by hand is not deleted under it", async () => {
  const sim = await releasing(unit("web", { keepPrevious: 60_000 }));
  await sim.up();
  move(sim.cloud, "web's address", find(sim, "web 1"));
  sim.drift({ kind: "wait", pick: 0 });
  await sim.up();
  expect(running(sim)).toContain(serving(sim));
});

test("a reader that a failed try made from the new server's address is gone after going back", async () => {
  const readers = [{ kind: "Attachment", each: "server", byAddress: true }, { kind: "Record" }];
  for (const seed of [1, 2, 3, 4]) {
    const sim = newStack(seed);
    sim.write(programOf(unit("web", { readers })));
    await sim.up();
    sim.edit("web", { release: 2 });
    const { exit } = await sim.up({ fail: { switch: 1 }, only: "web's record" });
    expect([exit.exitCode, serving(sim)]).toEqual([1, "web 1, web 1"]);
  }
});

/** A stack that serves these units, with nothing waiting. */
async function deployed(...parts) {
  const sim = newStack();
  sim.write(programOf(...parts));
  await sim.up();
  sim.transcript();
  return sim;
}
const at = (label, nth = 1) => ({ at: label, nth });
const cluster = (options = {}) => unit("kv", { members: ["a", "b", "c"], cluster: true, minHealthy: 2, ...options });
const warnings = ({ run }) => run.plans.flatMap((plan) => plan.warnings).join("\n");

describe("data", () => {
  const inPlace = (options = {}) => unit("db", { update: "inPlace", ...options });
  const without = (sim) => sim.write(programOf());
  const editing = (role, changes) => (sim) => sim.edit(role, changes);

  test.each([
    ["removing an in-place unit", inPlace(), without, "db is no longer in the program"],
    ["renaming it with no alias", inPlace(), (sim) => sim.write(programOf(inPlace({ role: "sql" }))), "delete db 1"],
    ["dropping inPlace with a release", inPlace(), editing("db", { update: "replace", release: 2 }), "replace db 1"],
    ["shrinking an in-place fleet", inPlace({ members: ["a", "b"] }), editing("db", { members: ["a"] }), "db[b] 1"],
    ["releasing a unit that has a store", unit("db", { store: true }), editing("db", { release: 2 }), 'Database "vm"'],
    ["removing a cluster", cluster(), without, "its cluster's state is nowhere else"],
    ["emptying a cluster", cluster(), editing("kv", { members: [], minHealthy: 0 }), "its cluster's state"],
    [
      "deleting a cluster's only member first",
      cluster({ members: ["a"], minHealthy: 0, update: "deleteFirst" }),
      editing("kv", { release: 2 }),
      "its cluster's state",
    ],
  ])("%s is refused until the run names it", async (_, part, edit, message) => {
    const sim = await deployed(part);
    const before = running(sim);
    edit(sim);
    expect((await sim.up()).exit).toMatchObject({ exitCode: 2, message: expect.stringContaining(message) });
    expect(running(sim)).toBe(before);

    const named = await sim.up({ deleteData: true });
    expect(named.exit.exitCode).toBe(0);
    expect(warnings(named)).toContain("which holds data");
    expect(running(sim)).not.toContain(before);
  });

  test.each([
    ["a store that is scratch space", unit("db", { store: true, scratch: true }), { release: 2 }, "db 2"],
    ["a cluster that rolls", cluster(), { release: 2 }, "kv[a] 2, kv[b] 2, kv[c] 2"],
    ["a cluster that gets other members", cluster({ minHealthy: 1 }), { members: ["x", "y"] }, "kv[x] 1, kv[y] 1"],
    ["a rename with an alias", inPlace(), { name: "sql", alias: "db" }, "db 1"],
  ])("%s needs no name", async (_, part, changes, left) => {
    const sim = await deployed(part);
    sim.edit(part.role, changes);
    expect((await sim.up()).exit.exitCode).toBe(0);
    expect(running(sim).split(", ").sort().join(", ")).toBe(left);
  });

  test.each([{ update: "inPlace" }, { store: true }])(
    "heal with %j is refused before anything is built",
    async (how) => {
      const sim = newStack();
      sim.write(programOf(unit("db", { heal: true, ...how })));
      expect((await sim.up()).exit).toMatchObject({
        exitCode: 2,
        message: expect.stringContaining("could never replace"),
      });
      expect(running(sim)).toBe("nothing");
    },
  );

  test.each(["provision", "activate", "switch", "confirm"])(
    "a replace that is killed at %s is given up by the next up",
    async (point) => {
      const sim = await deployed(inPlace());
      await sim.up({ replace: "db", kill: at(point) });
      const next = await sim.up();
      expect([next.exit.exitCode, serving(sim)]).toEqual([0, "db 1"]);
      expect(warnings(next)).toContain("changeover replace 'db'");
    },
  );

  test("an old generation that holds data outlasts keepPrevious, until a run names it", async () => {
    const sim = await deployed(inPlace({ keepPrevious: 60_000 }));
    await sim.up({ replace: "db" });
    sim.drift({ kind: "wait", pick: 0 });
    const later = await sim.up();
    expect([later.exit.exitCode, running(sim)]).toEqual([0, "db 1, db 2"]);
    expect(warnings(later)).toContain("--delete-data 'db 1'");
    await sim.up({ deleteData: true });
    expect(running(sim)).toBe("db 2");
  });

  test("a rollback keeps the data of the generation that it leaves", async () => {
    const sim = await deployed(inPlace({ keepPrevious: 60_000 }));
    await sim.up({ replace: "db" });
    await sim.run({ verb: "rollback", unit: "db" });
    await sim.up();
    expect([serving(sim), running(sim)]).toEqual(["db 1", "db 1, db 2"]);
  });

  test.each([{ interrupt: at("retire", 2) }, { fail: { retire: 1 } }, { fail: { delete: 1 } }, { kill: at("delete") }])(
    "after a destroy with %j, up puts the servers that hold data back to work",
    async (faults) => {
      const sim = await deployed(inPlace(), cluster(), unit("files", { store: true }));
      const before = running(sim);
      await sim.run({ verb: "destroy", ...faults });
      sim.transcript();
      expect((await sim.up()).exit.exitCode).toBe(0);
      expect(running(sim)).toBe(before);
      expect(serving(sim).split(", ").sort()).toEqual(before.split(", ").sort());
      const transcript = sim.transcript();
      expect(transcript).toMatch(/provision db 1.*activate db 1/s);
      expect(transcript).not.toMatch(/bootstrap|provision (kv|files)/);
    },
  );

  test("a failed check after a kill does not rebuild a database", async () => {
    const sim = await deployed(unit("db", { store: true }));
    await sim.run({ verb: "destroy", kill: at("retire") });
    expect((await sim.up({ fail: { verify: 1 } })).exit.exitCode).toBe(1);
    expect([(await sim.up()).exit.exitCode, running(sim)]).toEqual([0, "db 1"]);
  });
});

describe("health", () => {
  const fleet = (options = {}) => bare("web", { members: ["a", "b", "c"], ...options });
  const newest = (label, nth = 1) => ({ death: { ...at(label, nth), pick: 0 } });

  test("a unit goes back if its successor dies after the switch", async () => {
    const sim = await releasing(unit("web"));
    const { exit } = await sim.up(newest("record confirm"));
    expect([exit.exitCode, serving(sim)]).toEqual([1, "web 1"]);
    expect(find(sim, "web 1").draining).toBe(false);
  });

  test("a roll stops once an earlier batch is down, and so does the next run", async () => {
    const sim = await releasing(fleet());
    expect((await sim.up(newest("delete"))).exit.exitCode).toBe(1);
    expect(running(sim).split(", ").sort()).toEqual(["web[a] 2", "web[b] 1", "web[c] 1"]);
    const { exit } = await sim.up();
    expect(exit.failures).toMatchObject([{ phase: "health", fix: expect.stringContaining("replace 'web[a]'") }]);
    expect(find(sim, "web[b] 2")).toBeUndefined();
  });

  test("a canary that dies after its last trial is not promoted", async () => {
    const sim = await releasing(fleet({ update: "canary" }));
    const { exit } = await sim.up(newest("record confirm", 2));
    expect(exit.exitCode).toBe(1);
    expect(serving(sim)).toBe("web[a] 1, web[b] 1, web[c] 1");
  });

  test.each([
    ["one that stays is dead", ["a"], {}, 1],
    ["one of two that stay is dead", ["a", "b"], {}, 1],
    ["nothing answers", ["b"], { cutOff: true }, 1],
    ["only the dead one goes", ["b", "c"], {}, 0],
  ])("a shrink when %s", async (_, members, faults, exitCode) => {
    const sim = await deployed(fleet());
    setDead(sim.cloud, find(sim, "web[a] 1"), true);
    sim.edit("web", { members });
    expect((await sim.up(faults)).exit.exitCode).toBe(exitCode);
    expect(running(sim).split(", ")).toHaveLength(exitCode === 0 ? 2 : 3);
  });

  test.each([fleet({ members: ["a"], update: "deleteFirst" }), cluster({ role: "web" })])(
    "a watcher that is cut off from one member deletes nothing: %j",
    async (part) => {
      const sim = await deployed({ ...part, heal: true });
      await sim.up({ cutOff: true, only: "web[a]" });
      expect(find(sim, "web[a] 1")).toMatchObject({ exists: true, inCluster: part.cluster === true });
      expect(serving(sim)).toContain("web[a] 1");
    },
  );

  test("a cluster heals by building first, and the dead member leaves before its successor joins", async () => {
    const sim = await deployed(cluster({ heal: true }));
    setDead(sim.cloud, find(sim, "kv[b] 1"), true);
    expect((await sim.up()).exit.exitCode).toBe(0);
    expect(sim.transcript()).toMatch(/provision kv\[b\] 2.*leave kv\[b\] 1.*join kv\[b\] 2.*delete kv\[b\] 1/s);
  });

  test.each([
    ["healed", { heal: true }, 2],
    ["replaced by a release", {}, 3],
  ])("a dead server that is %s does not displace the kept one", async (_, options, release) => {
    const sim = await releasing(bare("web", { keepPrevious: 60_000, ...options }));
    await sim.up();
    setDead(sim.cloud, find(sim, "web 2"), true);
    sim.edit("web", { release });
    await sim.up();
    expect(running(sim)).toBe("web 1, web 3");
    await sim.run({ verb: "rollback", unit: "web" });
    expect(serving(sim)).toBe("web 1");
  });

  test("a kept server does not expire while the live one is dead", async () => {
    const sim = await releasing(unit("web", { keepPrevious: 60_000 }));
    await sim.up();
    setDead(sim.cloud, find(sim, "web 2"), true);
    sim.drift({ kind: "wait", pick: 0 });
    const { exit } = await sim.up();
    expect(exit.failures).toMatchObject([{ message: "web 1 was not deleted, because web 2 is not healthy." }]);
    await sim.run({ verb: "rollback", unit: "web", skipDead: true });
    expect(serving(sim)).toBe("web 1");
  });
});

test.each(["Volume", "Association", "Attachment"])(
  "a rollback makes anew the %s that went with a lost server",
  async (kind) => {
    const sim = await releasing(unit("web", { keepPrevious: 60_000, readers: [{ kind }] }));
    await sim.up();
    lose(sim.cloud, find(sim, "web 2"));
    const { exit, run } = await sim.run({ verb: "rollback", unit: "web" });
    expect([exit.exitCode, serving(sim)]).toEqual([0, "web 1"]);
    expect(run.plans[0].resources).toMatchObject([{ action: "create" }]);
  },
);
