// Commands on a stack that drift, a failure or an unapplied edit has left untidy. The referee watches these too.
import { describe, expect, test } from "vitest";
import { load } from "./bundled";
import { reader, withReader } from "./model/program";
import { find, programOf, releasingOn, running, serving } from "./sketch";

const { lose, move, newStack, setDead } = await load();
const releasing = releasingOn(newStack);

const hour = 3_600_000;
const rollback = (sim, options = {}) => sim.run({ verb: "rollback", unit: "web", ...options });
const perMember = { kind: "Attachment", each: "member" };
const inPlace = (options = {}) => ({ role: "web", members: ["a", "b"], update: "inPlace", ...options });

test("an adoption goes on with the same server when another unit's failure cuts its update short", async () => {
  for (let seed = 1; seed <= 10; seed++) {
    const sim = newStack(seed);
    const program = programOf({ role: "web", adopt: true }, { role: "db" });
    sim.write({ ...program, plain: [{ role: "web", name: "vm" }], units: [], readers: program.readers.slice(0, 1) });
    await sim.up();
    sim.write(program);
    await sim.up({ fail: { create: 1 }, only: "db" });
    await sim.up();
    expect(running(sim)).toMatch(/^web 1, db \d$/);
  }
});

test("an adoption that is killed at any point keeps its server", async () => {
  for (let nth = 1; nth <= 25; nth++) {
    const sim = newStack();
    const program = programOf({ role: "web", adopt: true });
    sim.write({ ...program, plain: [{ role: "web", name: "vm" }], units: [] });
    await sim.up();
    sim.write(program);
    await sim.up({ kill: { at: "", nth } });
    await sim.up();
    expect([running(sim), serving(sim)]).toEqual(["web 1", "web 1"]);
  }
});

test("while a candidate waits, a kept server that an address was moved to by hand stays", async () => {
  const sim = await releasing({ role: "web", keepPrevious: hour });
  await sim.up();
  move(sim.cloud, "web's address", find(sim, "web 1"));
  await sim.run({ verb: "rollback", unit: "web", fail: { verify: 1 } });
  sim.drift({ kind: "wait", pick: 0 });
  sim.edit("web", { release: 3 });
  expect((await sim.up({ defers: true })).exit.exitCode).toBe(0);
  expect([running(sim), serving(sim)]).toEqual(["web 1, web 2, web 3", "web 1"]);
});

test("a cluster that gets a new name and all new members at once is the same cluster", async () => {
  const sim = newStack();
  sim.write(programOf({ role: "kv", members: ["a", "b"], cluster: true, minHealthy: 1 }));
  await sim.up();
  sim.transcript();
  sim.edit("kv", { name: "store", alias: "kv", members: ["c", "d"] });
  expect((await sim.up({ deleteData: true })).exit.exitCode).toBe(0);
  expect(sim.transcript()).toMatch(/join kv\[c\] 1.*leave kv\[a\] 1/s);
});

test("a server whose delete was cut short stays if its successor has died", async () => {
  const sim = await releasing({ role: "web", hooks: false });
  await sim.up({ kill: { at: "delete", nth: 1 } });
  setDead(sim.cloud, find(sim, "web 2"), true);
  await sim.up();
  expect(running(sim)).toBe("web 1, web 2");
});

test("a fleet's members are probed at the addresses that they have now", async () => {
  const sim = newStack();
  sim.write(programOf({ role: "web", members: ["a"] }));
  await sim.up();
  sim.cloud.readdress(find(sim, "web[a] 1"), undefined);
  sim.edit("web", { members: ["b"] });
  expect((await sim.up()).exit.exitCode).toBe(0);
  expect(running(sim)).toBe("web[b] 1");
});

test("a unit keeps its new name when the run finds its server lost, and plans again", async () => {
  const sim = await releasing({ role: "web", handsOver: true });
  lose(sim.cloud, find(sim, "web 1"));
  sim.edit("web", { name: "site", alias: "web" });
  const { exit } = await sim.up();
  expect(exit.status.units).toMatchObject([{ unit: "site", generations: [{ number: 2, state: "live" }] }]);
});

test("a unit in mid-switch cannot leave its readers to another", async () => {
  const sim = await releasing({ role: "web" });
  await sim.up({ kill: { at: "confirm", nth: 1 } });
  sim.write({ ...programOf({ role: "site" }), readers: [reader("web's address", "site")] });
  expect((await sim.up()).exit).toMatchObject({ exitCode: 2, message: expect.stringContaining("not settled") });
});

test("a run that leaves a candidate is stuck if it could not start the work that an earlier run stopped", async () => {
  const sim = await releasing({ role: "web", handsOver: true });
  await sim.up({ kill: { at: "record handOver", nth: 1 } });
  sim.edit("web", { release: 3 });
  expect((await sim.up({ defers: true, fail: { takeOver: 1 } })).exit.exitCode).toBe(4);
});

describe("a member is drained before its update in place", () => {
  test("when an apply declares the fleet's first readers in the same run", async () => {
    const sim = await releasing(inPlace({ readers: [] }));
    sim.write({ ...sim.program, readers: [reader("door", "web", perMember)] });
    lose(sim.cloud, find(sim, "web[a] 1"));
    await sim.up({ refresh: true });
    expect(sim.transcript()).toMatch(/door -> web\[a\] 1\n[^>]*update web\[b\] 1/);
  });

  test("when the other member was out of service, and has just been replaced", async () => {
    const sim = await releasing(inPlace({ heal: true, scratch: true }));
    await sim.up({ fail: { provision: 1 } });
    setDead(sim.cloud, find(sim, "web[a] 1"), true);
    await sim.up();
    expect(sim.transcript()).toMatch(/address -> web\[a\] 2\n[^>]*update web\[b\] 1/);
  });
});

describe("a rollback", () => {
  const kept = async (options, ...others) => {
    const sim = await releasing({ role: "web", keepPrevious: hour, ...options }, ...others);
    await sim.up();
    return sim;
  };

  test("takes a fleet back in its strategy's batches, and each retires before the next moves", async () => {
    const sim = await kept({ members: ["a", "b", "c"], batch: 2 });
    sim.transcript();
    expect((await rollback(sim)).exit.exitCode).toBe(0);
    expect(sim.transcript().match(/-> .*|retire .*/g)).toEqual([
      "-> web[a] 1, web[b] 1, web[c] 2",
      "retire web[a] 2",
      "retire web[b] 2",
      "-> web[a] 1, web[b] 1, web[c] 1",
      "retire web[c] 2",
    ]);
  });

  test("applies no edit that is made inside an apply", async () => {
    const sim = await kept({ members: ["a"], readers: [perMember] });
    const edited = withReader(sim.program, "web's attachment", { setting: 2 });
    sim.write({ ...edited, readers: [...edited.readers, reader("added", "web", perMember)] });
    expect((await rollback(sim)).exit.exitCode).toBe(0);
    expect(serving(sim)).toBe("web[a] 1");
    expect([...sim.cloud.doors.values()].map(({ settings }) => settings.at(-1))).toEqual([1]);
  });

  test("is refused if the program has dropped the apply that attaches each server", async () => {
    const sim = await kept({ readers: [{ kind: "Attachment", each: "server" }] });
    sim.write({ ...sim.program, readers: [] });
    expect((await rollback(sim)).exit).toMatchObject({ exitCode: 2, message: expect.stringContaining("declare") });
    expect(serving(sim)).toBe("web 2");
  });

  test("that is tried again does not take a reader which an edit gives it", async () => {
    const sim = await kept({}, { role: "db" });
    sim.write(withReader(sim.program, "db's address", { source: "web" }));
    await rollback(sim, { fail: { switch: 1 }, only: "web's address" });
    expect(sim.cloud.doors.get("db's address").servers).toEqual([find(sim, "db 1")]);
  });

  test("does not build a lost server that reads the unit", async () => {
    const sim = await kept({}, { role: "lb", reads: "web", update: "inPlace" });
    lose(sim.cloud, find(sim, "lb 1"));
    await rollback(sim, { refresh: true });
    expect(running(sim)).not.toContain("lb");
    expect(serving(sim)).toBe("web 1");
  });
});
