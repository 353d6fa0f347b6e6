// What a run does in the cases that users ask about. The referee watches these too.
import { expect, test } from "vitest";
import { load } from "./bundled";
import { namesOf } from "./model/things";
import { programOf } from "./sketch";

const { lose, move, newStack, setDead } = await load();

/** A stack that serves release 1, with release 2 of its first unit in the program. */
async function releasing(...parts) {
  const sim = newStack();
  sim.write(programOf(...parts));
  await sim.up();
  sim.edit(parts[0].role, { release: 2 });
  sim.transcript();
  return sim;
}

const unit = (role, options = {}) => ({ role, ...options });
const bare = (role, options = {}) => unit(role, { hooks: false, ...options });
const find = ({ cloud }, name) => cloud.servers.find((server) => server.name === name);
const running = ({ cloud }) => namesOf(cloud.servers.filter(({ exists }) => exists));
const serving = ({ cloud }) => namesOf([...cloud.doors.values()].flatMap(({ servers }) => servers));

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
      verify web[a] 1
      verify web[b] 1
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
      verify web[a] 1
      verify web[b] 1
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
