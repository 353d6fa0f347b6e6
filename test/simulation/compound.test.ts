// Two or three misfortunes at once: drift, a run that was cut short, and an edit. The referee watches these too.
import { describe, expect, test } from "vitest";
import { load } from "./bundled";
import { reader, withReader } from "./model/program";
import { find, programOf, releasingOn, running, serving } from "./sketch";

const { lose, move, newStack } = await load();
const releasing = releasingOn(newStack);

const hour = 3_600_000;
const at = (label: string, nth = 1) => ({ at: label, nth });
const rollback = (sim, options = {}) => sim.run({ verb: "rollback", unit: "web", ...options });
const adding = (sim, spec) => sim.write({ ...sim.program, readers: [...sim.program.readers, spec] });
const dropping = (sim, door: string) =>
  sim.write({ ...sim.program, readers: sim.program.readers.filter((spec) => spec.door !== door) });
const fleet = (options = {}) => ({ role: "web", members: ["a", "b"], keepPrevious: hour, ...options });
const perMember = { kind: "Attachment", each: "member" };

describe("a rollback", () => {
  test("attaches the kept member anew when the live one has been lost", async () => {
    const sim = await releasing(fleet({ readers: [perMember] }));
    await sim.up();
    lose(sim.cloud, find(sim, "web[a] 2"));
    expect((await rollback(sim)).exit.exitCode).toBe(0);
    expect(serving(sim)).toBe("web[a] 1, web[b] 1");
  });

  test("moves a reader whose source went with the lost server", async () => {
    const sim = await releasing({ role: "web", keepPrevious: hour, readers: [{ kind: "Volume" }] });
    adding(sim, reader("behind", "web's volume"));
    await sim.up();
    lose(sim.cloud, find(sim, "web 2"));
    expect((await rollback(sim, { refresh: true })).exit.exitCode).toBe(0);
    expect(serving(sim)).toBe("web 1, web 1");
  });

  test("is refused if an apply no longer declares one of two balancers' attachments", async () => {
    const sim = await releasing(fleet({ readers: [perMember] }));
    adding(sim, reader("second", "web", perMember));
    await sim.up();
    dropping(sim, "second");
    const { exit, run } = await rollback(sim);
    expect([exit.exitCode, run.changes]).toEqual([2, 0]);
  });

  test("does not give it a reader that an unapplied edit takes from another unit", async () => {
    const sim = await releasing({ role: "web", keepPrevious: hour }, { role: "db" });
    await sim.up();
    sim.write(withReader(sim.program, "db's address", { source: "web" }));
    expect((await rollback(sim)).exit.exitCode).toBe(0);
    expect(serving(sim)).toBe("db 1, web 1");
  });

  test("puts back a member that a killed run had drained", async () => {
    const sim = await releasing(fleet({ update: "inPlace" }));
    await sim.up({ kill: at("record switch") });
    expect((await rollback(sim)).exit.exitCode).toBe(0);
    expect(serving(sim)).toBe("web[a] 1, web[b] 1");
  });
});

describe("an up", () => {
  test("finishes a killed switch though build has since gained the field that readers use", async () => {
    const sim = await releasing({ role: "web", readers: [{ kind: "Record" }] });
    await sim.up({ kill: at("record switch") });
    sim.edit("web", { release: 3, fields: ["id", "newer"] });
    expect((await sim.up()).exit.exitCode).toBe(0);
    expect([running(sim), serving(sim)]).toEqual(["web 3", "web 3"]);
  });

  test("warns of a reader whose update was cut short on its way to a server that has since been lost", async () => {
    const sim = await releasing({ role: "web", readers: [{ kind: "Record" }] });
    await sim.up({ kill: at("record switch") });
    lose(sim.cloud, find(sim, "web 2"));
    const { run } = await sim.up();
    expect(run.warnings).toEqual([expect.stringMatching(/killed while updating .*web's record/)]);
  });

  test("keeps an adopted server live when its confirm step fails", async () => {
    const sim = newStack();
    const program = programOf({ role: "web", adopt: true });
    const readers = [...program.readers, reader("dropped", "web")];
    sim.write({ ...program, plain: [{ role: "web", name: "vm" }], units: [], readers });
    await sim.up();
    sim.write(program);
    const { exit } = await sim.up({ fail: { confirm: 1 } });
    expect(exit.status.units[0].generations).toMatchObject([{ number: 1, state: "live" }]);
    expect(running(sim)).toBe("web 1");
  });

  test("leaves a failed server alone that an association was moved to by hand", async () => {
    const sim = await releasing({ role: "web", readers: [{ kind: "Association" }] });
    await sim.up({ fail: { confirm: 1 }, keepFailed: true });
    move(sim.cloud, "web's association", find(sim, "web 2"));
    sim.edit("web", { release: 1 });
    await sim.up({ refresh: true, fail: { switch: 1 } });
    expect([running(sim), serving(sim)]).toEqual(["web 1, web 2", "web 2"]);
  });

  test("with --no-promote makes a lost member anew, and lets the release wait", async () => {
    const sim = newStack();
    sim.write(programOf(fleet({ keyed: true })));
    await sim.up();
    lose(sim.cloud, find(sim, "web[a] 1"));
    sim.write({ ...sim.program, key: { name: "key", version: 2 } });
    expect((await sim.up({ refresh: true, defers: true })).exit.exitCode).toBe(0);
    expect([running(sim), serving(sim)]).toEqual(["web[b] 1, web[a] 2, web[b] 2", "web[a] 2, web[b] 1"]);
  });

  test("is quiet once a unit with data has been removed, though a kept generation still holds it", async () => {
    const sim = newStack();
    const program = programOf(
      { role: "db", store: true, readers: [] },
      { role: "web", reads: "db", keepPrevious: hour },
    );
    sim.write(program);
    await sim.up();
    sim.write({ ...program, units: program.units.slice(1) });
    await sim.up({ deleteData: true });
    expect([(await sim.up()).exit.exitCode, running(sim)]).toEqual([0, "db 1, web 1, web 2"]);
    sim.drift({ kind: "wait", pick: 0 });
    expect([(await sim.up()).exit.exitCode, running(sim)]).toEqual([2, "db 1, web 1, web 2"]);
  });

  test("lets a cluster's new members join though another unit has failed", async () => {
    const sim = newStack();
    sim.write(programOf({ role: "kv", members: ["a", "b"], cluster: true, minHealthy: 1 }, { role: "web" }));
    await sim.up({ fail: { verify: 1 }, only: "web" });
    expect(serving(sim)).toBe("kv[a] 1, kv[b] 1");
  });

  test("moves the readers to a unit that is named *", async () => {
    const sim = await releasing({ role: "old" }, { role: "lb", members: ["a"], reads: "old" });
    const program = programOf({ role: "web", name: "*", readers: [] }, { role: "lb", members: ["a"], reads: "web" });
    sim.write({ ...program, readers: [reader("old's address", "web"), ...program.readers] });
    expect((await sim.up()).exit.exitCode).toBe(0);
    expect([running(sim), serving(sim)]).toEqual(["web 1, lb[a] 2", "web 1, lb[a] 2"]);
  });
});
