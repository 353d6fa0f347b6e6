// What the core does in the cases that users ask about. The referee watches these too.
import { expect, test } from "vitest";
import { rollbackTargets } from "../../src/core/next";
import { unit } from "./program";
import { Simulation } from "./simulation";

/** A stack that serves release 1, with release 2 of its first unit in the program. */
async function releasing(...program) {
  const sim = new Simulation(1);
  sim.write(...program);
  await sim.up();
  sim.edit(program[0].role, { release: 2 });
  sim.transcript();
  return sim;
}

const bare = (role, options = {}) => unit(role, { hooks: false, ...options });

test("a replacement is one pass", async () => {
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
    # program: web v1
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
    pass: back
      activate web 1
      db's address -> db 1
      web's address -> web 1
      retire web 2
      delete web 2
    failed: confirm web
    $ up
    pass: apply
      verify db 2
      db's address -> db 2
      create web 3, on db 2
      provision web 3
      verify web 3
      activate web 3
      web's address -> web 3
      confirm db
      confirm web
      retire web 1
      delete web 1
      delete db 1
    done"
  `);
});

test("a switch is tried three times, and its readers are built once", async () => {
  const sim = await releasing(bare("db", { readers: [] }), bare("web", { reads: "db", readers: ["dns"] }));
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
      switch web's dns: FAILS
    refresh
    pass: apply
      switch web's dns: FAILS
    refresh
    pass: apply
      switch web's dns: FAILS
    refresh
    pass: back
      delete web 2
      delete db 2
    failed: switch web's dns"
  `);
});

test("a switch that the state cannot show is finished before it is undone", async () => {
  const sim = await releasing(bare("web", { readers: ["dns"] }));
  await sim.up({ kill: "record" });
  sim.edit("web", { release: 1 });
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"kill":"record"}
    pass: apply
      create web 2
      provision web 2
      verify web 2
      web's dns -> web 2
    killed before: record web's dns
    # program: web v1 hooks=false readers=dns
    $ up
    refresh, with doubt
    pass: finish
      web's dns -> web 2
    pass: apply
      verify web 1
      web's dns -> web 1
      delete web 2
    done"
  `);
});

test("readers leave a candidate that died while nothing ran, before it is built again", async () => {
  const sim = await releasing(bare("web"));
  await sim.up({ kill: "confirm" });
  sim.setDead(sim.stack.find("web 2"), true);
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"kill":"confirm"}
    pass: apply
      create web 2
      provision web 2
      verify web 2
      web's address -> web 2
    killed before: confirm web
    # web 2 dies
    $ up
    refresh
    pass: finish
      verify web 2: FAILS
    pass: back
      verify web 1
      web's address -> web 1
    pass: tidy
      delete web 2
    pass: apply
      create web 3
      provision web 3
      verify web 3
      web's address -> web 3
      confirm web
      delete web 1
    done"
  `);
});

test("a rollback needs no build, and the next up builds the program again", async () => {
  const sim = await releasing(bare("web", { keepPrevious: 60_000 }));
  await sim.up();
  sim.transcript();
  await sim.rollback("web");
  await sim.up();
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ rollback web
    pass: rollback
      verify web 1
      web's address -> web 1
      delete web 2
    done
    $ up
    pass: apply
      create web 3
      provision web 3
      verify web 3
      web's address -> web 3
      confirm web
    done"
  `);
});

test("a generation that is only there because another uses it is not offered for a rollback", async () => {
  const sim = await releasing(bare("db"), bare("web", { reads: "db", keepPrevious: 60_000 }));
  await sim.up();
  expect(sim.stack.find("db 1")).toBeDefined();
  expect(rollbackTargets(sim.stack.read(), "db")).toEqual({});
  expect(rollbackTargets(sim.stack.read(), "web")).toEqual({ web: 1 });
});

test("a failed retire step keeps its generation, and halts a roll", async () => {
  const sim = await releasing(unit("web", { members: ["a", "b"] }));
  await sim.up({ fail: { retire: 1 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"retire":1}}
    pass: apply
      create web[a] 2
      provision web[a] 2
      verify web[a] 2
      activate web[a] 2
      web's address -> web[a] 2, web[b] 1
      confirm web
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
  expect(sim.stack.names(sim.stack.servers)).toBe("web 1, web 3");
  expect(sim.stack.names(sim.stack.readers[0].cloud.servers)).toBe("web 3");
});

test.each([
  [{}, {}, "web 1", "web 1"],
  [{}, { keepFailed: true }, "web 1", "web 1, web 2"],
  [{ onFailure: "stop" }, {}, "web 2", "web 1, web 2"],
])("with %j and %j, a failed confirmation leaves readers on %s", async (declared, flags, serving, left) => {
  const sim = await releasing(unit("web", declared));
  await sim.up({ fail: { confirm: 1 }, ...flags });
  expect(sim.stack.names(sim.stack.readers[0].cloud.servers)).toBe(serving);
  expect(sim.stack.names(sim.stack.servers)).toBe(left);
});

test("a run that cannot go back says so, and deletes nothing", async () => {
  const sim = await releasing(unit("web"));
  sim.setDead(sim.stack.find("web 1"), true);
  const { ending } = await sim.up({ fail: { confirm: 1 } });
  expect(ending.stranded).toBe(true);
  expect(sim.stack.names(sim.stack.servers)).toBe("web 1, web 2");
});

test("a dead server is replaced though it cannot retire, even after a kill", async () => {
  const sim = await releasing(unit("web", { heal: true }));
  sim.setDead(sim.stack.find("web 1"), true);
  await sim.up({ kill: "retire" });
  const { ending } = await sim.up();
  expect(ending.failures).toEqual([]);
  expect(sim.stack.names(sim.stack.servers)).toBe("web 2");
});

test("a failed canary is removed", async () => {
  const sim = await releasing(bare("web", { members: ["a", "b"], update: "canary" }));
  await sim.up({ fail: { trial: 1 } });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "$ up {"fail":{"trial":1}}
    pass: apply
      create web[a] 2
      provision web[a] 2
      verify web[a] 2
      web's address -> web[a] 1, web[a] 2, web[b] 1 (10% on trial)
      trial web: FAILS
    pass: back
      web's address -> web[a] 1, web[b] 1
      delete web[a] 2
    failed: trial web"
  `);
});

test("a cluster's dead member goes first, and leaves before its successor joins", async () => {
  const sim = await releasing(bare("etcd", { members: ["a", "b", "c"], cluster: true, minHealthy: 2, readers: [] }));
  sim.setDead(sim.stack.find("etcd[c] 1"), true);
  await sim.up({ kill: "create etcd[b]" });
  expect(sim.transcript()).toMatchInlineSnapshot(`
    "# etcd[c] 1 dies
    $ up {"kill":"create etcd[b]"}
    pass: apply
      confirm etcd
      leave etcd[c] 1
      delete etcd[c] 1
    pass: apply
      create etcd[c] 2
      provision etcd[c] 2
      join etcd[c] 2
      verify etcd[c] 2
      confirm etcd
    pass: apply
      create etcd[a] 2
      provision etcd[a] 2
      join etcd[a] 2
      verify etcd[a] 2
      confirm etcd
      leave etcd[a] 1
      delete etcd[a] 1
    pass: apply
    killed before: create etcd[b] 2"
  `);
});
